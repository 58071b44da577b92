"""The names that --base takes, and the versions of Linux that they stand for."""

import re
from dataclasses import dataclass

from patchbed.errors import BadInput

KERNEL_ORG, DEBIAN = "kernel.org", "debian"
CHANNELS = MAINLINE, STABLE, NEXT = "mainline", "stable", "next"
BRANCH = re.compile(r"\d+\.\d+", re.ASCII)
VERSION = re.compile(r"(\d+)\.(\d+)(?:\.(\d+)|-rc(\d+))", re.ASCII)
SNAPSHOT = re.compile(r"next-\d{8}", re.ASCII)
DEBIAN_VERSION = re.compile(r"(\d+\.\d+)(?:(\.\d+)|(?:\.0)?~(rc\d+))?-(\d+)[\w.+~]*", re.ASCII)
FORMS = "X.Y, X.Y.Z, X.Y-rcN, mainline, stable, next or next-YYYYMMDD"


@dataclass(frozen=True)
class Name:
    """What the user asked for, such as 7.3, stable or debian:7.3.8-1."""

    wanted: str  # a channel, a branch, a version, or the version of a Debian package
    archive: str = ""  # the only place to look, if any

    def __str__(self) -> str:
        return f"{self.archive}:{self.wanted}" if self.archive else self.wanted

    @property
    def moves(self) -> bool:
        """Whether a later release changes what it means."""
        return self.wanted in CHANNELS or bool(BRANCH.fullmatch(self.wanted))

    @property
    def is_pinned(self) -> bool:
        """Whether it can only ever mean one tarball."""
        if self.archive == DEBIAN:
            return bool(DEBIAN_VERSION.fullmatch(self.wanted))
        return bool(self.archive) and not self.moves

    @property
    def version(self) -> str:
        """The version of Linux, for a name that does not move."""
        if not (found := DEBIAN_VERSION.fullmatch(self.wanted)):
            return self.wanted
        branch, point, candidate, _ = found.groups()
        return f"{branch}-{candidate}" if candidate else branch + (point or ".0")

    def accepts(self, version: str) -> bool:
        """Whether this version will do. Of several that will, the name means the newest."""
        if SNAPSHOT.fullmatch(version):
            return self.wanted in (NEXT, version)
        if self.wanted in (STABLE, branch(version)):
            return not is_candidate(version)
        return self.wanted in (MAINLINE, version)


def parse(text: str) -> Name:
    """Also take a name as a git tag has it (v7.3-rc2), or as uname does (7.3.0-rc2)."""
    archive, _, wanted = text.strip().lower().rpartition(":")
    wanted = re.sub(r"^v(?=\d)", "", wanted)
    wanted = re.sub(r"^(\d+\.\d+)\.0-rc", r"\1-rc", wanted)
    forms = [BRANCH, VERSION, SNAPSHOT, *([DEBIAN_VERSION] if archive == DEBIAN else [])]
    known = wanted in CHANNELS or any(form.fullmatch(wanted) for form in forms)
    if not known or archive not in ("", KERNEL_ORG, DEBIAN):
        raise BadInput(
            f"unknown base {text!r}. A base is {FORMS}, "
            f"with {KERNEL_ORG}: or {DEBIAN}: before it to look only there."
        )
    return Name(wanted, archive)


def branch(text: str) -> str:
    """The X.Y in a name or a version, or "" if it has none."""
    found = BRANCH.search(text)
    return found[0] if found else ""


def is_candidate(version: str) -> bool:
    return "-rc" in version


def order(version: str) -> tuple[int, ...]:
    """A sort key: 7.3-rc7, then 7.3.0, then 7.3.1. Snapshots of linux-next go by their date."""
    if not (found := VERSION.fullmatch(version)):
        return (int(version.removeprefix("next-")),)
    major, minor, point, candidate = found.groups()
    return int(major), int(minor), -1 if candidate else int(point), int(candidate or 0)


def version_of(makefile: str, localversion_next: str = "") -> str:
    """The version of a tree, from the text of those two files. "" if it is not a kernel."""
    if snapshot := SNAPSHOT.search(localversion_next):
        return snapshot[0]
    if not (found := re.search(r"(?m)^VERSION *= *(\d+)\s+PATCHLEVEL *= *(\d+)", makefile)):
        return ""
    sublevel = re.search(r"(?m)^SUBLEVEL *= *(\d+)", makefile)
    point = f".{sublevel[1] if sublevel else 0}"
    if candidate := re.search(r"(?m)^EXTRAVERSION *= *(-rc\d+)", makefile):
        point = point.removesuffix(".0") + candidate[1]
    return f"{found[1]}.{found[2]}{point}"
