"""Programs from a newer Debian than the host, unpacked into the cache. This needs no root.

Each runs on the C library of its own suite, through that library's loader.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from patchbed import steps
from patchbed.debian import launcher
from patchbed.debian.archive import Archive
from patchbed.progress import Progress


@dataclass(frozen=True)
class Program:
    path: str  # in its package
    package: str
    suite: str
    libc_only: bool = False  # It needs none of the package's other dependencies.

    # For one that looks for its data in the host's /usr. Its launcher has $root and $libraries.
    setup: ClassVar[str] = ""
    arguments: ClassVar[str] = ""

    @property
    def name(self) -> str:
        return Path(self.path).name


def fetch(program: Program, archive: Archive, progress: Progress, *, for_: object = None) -> Path:
    """Return the script that runs the program. It lies alone in a folder that can go on PATH.

    A suite changes over time, so it is asked again for each new value of `for_`.
    """
    return _unpacked(program, archive, progress, for_) / "bin" / program.name


@steps.cached("tools", version=2)
def _unpacked(
    entry: Path, program: Program, archive: Archive, progress: Progress, for_: object
) -> None:
    with progress.step(f"fetching {program.name} from Debian {program.suite}"):
        if program.libc_only:
            archive.unpack(program.suite, ["libc6"], entry / "root", alone=[program.package])
        else:
            archive.unpack(program.suite, [program.package], entry / "root")
    launcher.write(
        entry, program.name, program.path, setup=program.setup, arguments=program.arguments
    )
