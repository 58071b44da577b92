"""Installing the host's packages with apt, without ever removing one."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from patchbed import doctor, process
from patchbed.progress import Progress


@dataclass
class Plan:
    """Packages, sorted by whether apt can install them."""

    installable: list[str] = field(default_factory=list)
    conflicts: dict[str, list[str]] = field(default_factory=dict)  # with what apt would remove
    unavailable: dict[str, str] = field(default_factory=dict)  # with apt's error

    def conflict_notes(self) -> list[str]:
        return [
            f"left out {package}: to install it, apt would remove {', '.join(removed)}"
            for package, removed in self.conflicts.items()
        ]


def plan(packages: Sequence[str]) -> Plan:
    """Simulate the installation. Of two packages that exclude each other, the first is taken."""
    result = Plan()

    def add(group: Sequence[str]) -> None:
        removed, error = _simulate([*result.installable, *group])
        if not removed and not error:
            result.installable += group
        elif len(group) > 1:  # Each simulation takes a second, so halve to find the culprits.
            add(group[: len(group) // 2])
            add(group[len(group) // 2 :])
        elif removed:
            result.conflicts[group[0]] = removed
        else:
            result.unavailable[group[0]] = error

    if packages:
        add(list(dict.fromkeys(packages)))
    return result


def update(progress: Progress) -> None:
    _run(doctor.as_root(["apt-get", "update"]), progress)


def install(packages: Sequence[str], progress: Progress) -> None:
    """Install all that can be installed, and say why the others cannot."""
    found = plan(packages)
    if found.installable:
        _run(doctor.as_root([*doctor.INSTALLERS["debian"], *found.installable]), progress)
    for note in found.conflict_notes():
        progress.say(note)
    for package, error in found.unavailable.items():
        progress.say(f"left out {package}: apt cannot install it: {error}")


def _simulate(packages: Sequence[str]) -> tuple[list[str], str]:
    """The packages that apt would remove, and its error, if any."""
    command = ["apt-get", "install", "--simulate", "--no-install-recommends", *packages]
    try:
        output = process.run(command, env=os.environ | {"LC_ALL": "C"})
    except process.CommandFailed as failure:
        return [], failure.stderr.rpartition("\n")[2].removeprefix("E: ") or str(failure)
    return re.findall(r"^Remv (\S+)", output, re.MULTILINE), ""


def _run(command: list[str], progress: Progress) -> None:
    progress.say(shlex.join(command))
    with process.spawn(command, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}) as apt:
        if apt.wait():
            progress.say(f"apt-get failed with status {apt.returncode}")
