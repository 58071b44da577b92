"""Installing the host's packages with apt, without ever removing one."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from patchbed import doctor, process
from patchbed.progress import Progress

# A new machine is often busy with its automatic upgrades. apt names the process that it waits for.
WAIT_FOR_LOCK = "-oDPkg::Lock::Timeout=600"


@dataclass(frozen=True)
class Obstacle:
    """Why apt cannot install a package without removing another."""

    reason: str
    is_conflict: bool  # If not, `apt-get update` may be all that it takes.

    def note(self, package: str) -> str:
        return f"left out {package}: {self.reason}"


def obstacles(packages: Sequence[str]) -> dict[str, Obstacle]:
    """The packages to leave out, found by simulation. Of two that conflict, the first is kept."""
    accepted: list[str] = []
    found: dict[str, Obstacle] = {}

    def add(group: Sequence[str]) -> None:
        if not (obstacle := _simulate([*accepted, *group])):
            accepted.extend(group)
        elif len(group) == 1:
            found[group[0]] = obstacle
        else:  # Each simulation takes a second, so halve the group to find the cause.
            add(group[: len(group) // 2])
            add(group[len(group) // 2 :])

    if packages:
        add(list(dict.fromkeys(packages)))
    return found


def update(progress: Progress) -> None:
    _run(doctor.as_root(["apt-get", "update"]), progress)


def install(packages: Sequence[str], progress: Progress) -> None:
    """Install all that can be installed, and say why the others cannot."""
    left_out = obstacles(packages)
    if wanted := sorted(set(packages) - set(left_out)):
        _run(doctor.as_root([*doctor.INSTALLERS["debian"], WAIT_FOR_LOCK, *wanted]), progress)
    for package, obstacle in left_out.items():
        progress.say(obstacle.note(package))


def _simulate(packages: Sequence[str]) -> Obstacle | None:
    command = ["apt-get", "install", "--simulate", "--no-install-recommends", *packages]
    status, output = process.attempt(command)
    if removed := re.findall(r"^Remv (\S+)", output, re.MULTILINE):
        return Obstacle(f"to install it, apt would remove {', '.join(removed)}", is_conflict=True)
    if not status:
        return None
    if conflicts := re.findall(r" (?:Conflicts|Breaks): (\S+)", output):
        return Obstacle(f"it conflicts with {', '.join(conflicts)}", is_conflict=True)
    details = output.partition("unmet dependencies:")[2].split()
    error = " ".join(details or re.findall(r"^E: (.*)", output, re.MULTILINE))
    return Obstacle(f"apt cannot install it: {error}", is_conflict=False)


def _run(command: list[str], progress: Progress) -> None:
    progress.say(shlex.join(command))
    with process.spawn(command, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}) as apt:
        if apt.wait():
            progress.say(f"apt-get failed with status {apt.returncode}")
