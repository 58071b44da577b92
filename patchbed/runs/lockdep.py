"""Noting, among a run's results, where lockdep turned itself off. It checks nothing after that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from patchbed import state
from patchbed.guest import checkers
from patchbed.guest.kernel_log import KernelReport
from patchbed.kbuild.kernel import Kernel

FILE = "lockdep-off.jsonl"


@dataclass(frozen=True)
class Stop:
    kernel: str  # its cache entry
    during: str  # the name of a test, or of the boot
    headline: str  # of the report
    signature: str


def note(folder: Path, kernel: Kernel, during: str, reports: Iterable[KernelReport]) -> None:
    """Record the first of these reports that turns lockdep off, even if it is an allowed one."""
    first = next((report for report in reports if report.stops_lockdep), None)
    if first and checkers.LOCKDEP in checkers.of(kernel):
        stop = Stop(str(kernel.path), during, first.headline, first.signature)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / FILE).open("a") as file:
            file.write(f"{state.dumps(stop)}\n")


def stops(folder: Path, kernel: Kernel) -> Iterator[tuple[str, Stop]]:
    """Yield what the runs in a folder's subfolders have noted of a kernel, with each run's name."""
    for path in sorted(folder.rglob(FILE)):
        for stop in (state.loads(line, Stop) for line in path.read_text().splitlines()):
            if stop and stop.kernel == str(kernel.path):
                yield path.relative_to(folder).parts[0], stop
