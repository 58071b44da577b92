"""Building and testing every base on every architecture."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from patchbed.errors import Error
from patchbed.guest import boot_flags
from patchbed.kbuild import request
from patchbed.runs import verdict
from patchbed.runs.report import Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.runs.verdict import Verdict
from patchbed.settings import BuildSettings
from patchbed.workspace import Workspace

USUAL_ARCHES = "x86_64", "arm64"


@dataclass(frozen=True)
class Cell:
    base: str
    arch: str
    report: Report | None  # None if the kernel could not be built or the tests not run
    verdict: Verdict
    seconds: float


def run(
    workspace: Workspace,
    wanted: BuildSettings,
    runner: Runner,
    suite: Suite,
    bases: Sequence[str] = (),
    arches: Sequence[str] = (),
) -> Iterator[Cell]:
    """Without `bases`, take those that some series has patches for."""
    for base in bases or request.bases(workspace):
        for arch in arches or USUAL_ARCHES:
            started, report = time.monotonic(), None
            choice = dataclasses.replace(wanted, base=base, arch=arch, source="", ref="")
            try:
                kernel = request.select(workspace, choice, runner.progress)
                settings = boot_flags.apply(workspace, runner.settings, arch, kernel.trust)
                cell = dataclasses.replace(runner.labelled(f"{base}-{arch}"), settings=settings)
                report = cell.run(suite, kernel)
                result = verdict.of(report)
            except Error as error:
                runner.progress.say(f"error: {error}")
                result = Verdict(error.status, error.summary)
            finally:
                runner.stop()
            yield Cell(base, arch, report, result, time.monotonic() - started)
