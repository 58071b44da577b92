"""Asking a user's clone about its commits."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput, HostError
from patchbed.process import CommandFailed
from patchbed.source import origin
from patchbed.source.patch import FILE_HEADER
from patchbed.source.repo import ask

LINUX_ROOT = "1da177e4c3f41524e886b7f1b8a0c1fc7321cac2"  # Linux 2.6.12-rc2, the first commit
MOST_CANDIDATES = 100  # for a base: of the branches, and of the changes to its files
MOST_COMMITS = 500  # in a range
OLD_BLOB = re.compile(
    rb"^diff --git a/(\S+) .*\n(?:(?!diff )[a-z].*\n)*?index ([0-9a-f]{7,})\.\.", re.M
)
BACKPORT_NOTES = (
    "^commit {}[0-9a-f]* upstream",
    r"^\[ ?upstream commit {}",
    r"^\(cherry picked from commit {}",
)
# Whatever the user's own format.* and diff.* say.
PLAIN_PATCHES = (
    *("--no-cover-letter", "--no-signature", "--no-signoff", "--no-attach", "--no-notes"),
    *("--no-base", "--no-from", "--no-relative", "--no-ext-diff", "--no-textconv", "--binary"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--unified=3", "--suffix=.patch", "--quiet"),
)


@dataclass(frozen=True)
class History:
    clone: Path
    tip: str

    @classmethod
    def of(cls, source: str, ref: str) -> "History | None":
        """None for a tarball, a URL or a plain folder. Without a ref, the tip is HEAD."""
        clone = Path(source).expanduser()
        return cls(clone, ref or "HEAD") if source and (clone / ".git").exists() else None

    @property
    def whole(self) -> bool:
        """Not if the clone is shallow, or was made from a tarball."""
        return self.subject(LINUX_ROOT) is not None

    def subject(self, commit: str) -> str | None:
        """None if there is no such commit, or several."""
        with _unless_git_refuses():
            options = "--no-patch", "--no-show-signature", "--format=%s", "--end-of-options"
            if not (line := ask(self.clone, "show", *options, f"{commit}^{{commit}}")):
                raise HostError(f"git show printed nothing for {commit}")
            return line.strip()
        return None

    def blob(self, name: str) -> bytes:
        """Return a file by the id of its content, or nothing if the clone lacks it."""
        with _unless_git_refuses():
            return os.fsencode(ask(self.clone, "cat-file", "blob", name))
        return b""

    def commit_and_tree(self) -> tuple[str, str]:
        """Return the ids of the tip and of its files. A clone with no commit has neither."""
        with contextlib.suppress(BadInput):
            commit = origin.resolve(self.clone, self.tip)
            return commit, ask(self.clone, "rev-parse", f"{commit}^{{tree}}").strip()
        return "", ""

    def parent_of_patch(self, subject: str, diff: bytes) -> str | None:
        """Return the parent of the latest commit that has a patch's subject and its changes."""
        with _unless_git_refuses():
            options = f"-{MOST_COMMITS}", "--first-parent", "--no-show-signature", "--format=%H %s"
            for row in ask(self.clone, "log", *options, "--end-of-options", self.tip).split("\n"):
                commit, _, title = row.partition(" ")
                if title.endswith(subject):
                    own = ask(self.clone, "format-patch", *PLAIN_PATCHES, "--stdout", "-1", commit)
                    if _changed_lines(os.fsencode(own)) == _changed_lines(diff):
                        return origin.resolve(self.clone, f"{commit}^")
        return None

    def subject_of_backport(self, upstream: str) -> str | None:
        """Return the subject of the commit by which a stable tree carries one of mainline's."""
        said = "|".join(form.format(upstream) for form in BACKPORT_NOTES)
        options = "-1", "--no-show-signature", "--format=%s", "-E", "-i", f"--grep={said}"
        with _unless_git_refuses():
            return ask(self.clone, "log", *options, "--end-of-options", self.tip).strip() or None
        return None

    def has_ancestor(self, commit: str) -> bool:
        with _unless_git_refuses():
            ask(self.clone, "merge-base", "--is-ancestor", "--end-of-options", commit, self.tip)
            return True
        return False

    def base_of(self, mails: Iterable[bytes]) -> str | None:
        """A commit with the files that the patches' `index` lines name, unless the tip is one."""
        blobs: dict[str, str] = {}
        for name, blob in (pair for mail in mails for pair in OLD_BLOB.findall(mail)):
            blobs.setdefault(name.decode(errors="surrogateescape"), blob.decode())
        blobs = {name: blob for name, blob in blobs.items() if blob.strip("0")}
        with contextlib.suppress(CommandFailed, BadInput):  # The search has reached the root.
            if blobs and not self._has(self.tip, blobs):
                return next((one for one in self._candidates(blobs) if self._has(one, blobs)), None)
        return None

    def export(self, commits: str, folder: Path) -> str:
        """Write the patches of a range A..B into a folder. Return the commit that they are on."""
        first, dots, last = commits.partition("..")
        if not (dots and first) or last.startswith("."):
            raise BadInput(f"--range takes A..B, such as origin/master..HEAD, not {commits!r}")
        span = "..".join(origin.resolve(self.clone, ref) for ref in (first, last or "HEAD"))
        listing = ask(self.clone, "rev-list", "--parents", f"-{MOST_COMMITS + 1}", span)
        rows = [line.split() for line in listing.splitlines()]
        if not 0 < len(rows) <= MOST_COMMITS:
            raise BadInput(f"{commits} must have from 1 to {MOST_COMMITS} commits")
        if odd := next((row[0] for row in rows if len(row) != 2), None):
            raise BadInput(f"{commits} has {odd[:12]}, a merge or a root, which is no patch")
        ask(self.clone, "format-patch", *PLAIN_PATCHES, f"--output-directory={folder}", span)
        for file in folder.iterdir():
            if not FILE_HEADER.search(file.read_bytes()):  # such as the cover letter of `b4 prep`
                file.unlink()
        return rows[-1][1]

    def _candidates(self, files: Iterable[str]) -> list[str]:
        """The tips of the branches, and then the last commit before each change to the files."""
        newest = "--sort=-committerdate", f"--count={MOST_CANDIDATES}", "--format=%(objectname)"
        tips = ask(self.clone, "for-each-ref", *newest, "refs/heads", "refs/remotes").split()
        options = "--first-parent", f"-{MOST_CANDIDATES}", "--no-show-signature", "--format=%H^"
        changes = ask(self.clone, "log", *options, "--end-of-options", self.tip, *_paths(files))
        return [*tips, *changes.split()]

    def _has(self, commit: str, blobs: Mapping[str, str]) -> bool:
        listing = ask(
            self.clone, "ls-tree", "-z", origin.resolve(self.clone, commit), *_paths(blobs)
        )
        found = {name: id for id, name in re.findall(r"blob (\w+)\t([^\0]+)", listing)}
        return all(found.get(name, "").startswith(blob) for name, blob in blobs.items())


@contextlib.contextmanager
def _unless_git_refuses() -> Iterator[None]:
    """Leave the block if git's answer is no. A crash is no answer."""
    try:
        yield
    except CommandFailed as error:
        if error.returncode not in (1, 128):
            raise


def _changed_lines(mail: bytes) -> set[bytes]:
    diff = mail[header.start() :] if (header := FILE_HEADER.search(mail)) else b""
    return set(re.findall(rb"(?m)^[+-](?!- $|\+\+ |-- ).*", diff))


def _paths(files: Iterable[str]) -> list[str]:
    return ["--", *(f":(literal){name}" for name in files)]
