"""A whole bisection in a workspace: its history, its own builds and guests, and its results."""

import dataclasses
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache
from patchbed.arch import Arch
from patchbed.guest import boot_flags
from patchbed.kbuild import request
from patchbed.kbuild.builder import Builder
from patchbed.progress import Progress
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.settings import BuildSettings, VmSettings
from patchbed.workflows.bisect import plan, search
from patchbed.workspace import Workspace


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    wanted: BuildSettings
    vm: VmSettings
    suite: Callable[[Workspace, Builder, Arch], Suite]  # makes the suite to judge by
    good: str = ""  # Without it, the patches of the wanted series are searched.
    bad: str = "HEAD"
    good_patch: int = 0
    skip_unbootable: bool = False
    allow_report: tuple[str, ...] = ()

    @property
    def results(self) -> Path:
        return self.workspace.results / "bisect"

    def run(self, progress: Progress) -> search.Found:
        """Search in a directory of its own, so that the selected kernel and its guest stay."""
        place, wanted = dataclasses.replace(self.workspace, state="build/bisect"), self.wanted
        with cache.locked(place.build, progress):
            if self.good:
                history, target = plan.for_range(place, wanted, self.good, self.bad, progress)
            else:
                history, target = plan.for_series(place, wanted, self.good_patch, progress)
            builder = request.builder_for(place, wanted, progress)
            suite = self.suite(place, builder, target.arch)
            vm = plan.guest_settings(self.workspace, self.vm, history, target)
            vm = boot_flags.override(vm, {"allow_report": list(self.allow_report)})
            runner = Runner(place.build, vm, self.results)
            shutil.rmtree(self.results, ignore_errors=True)
            return search.run(
                history, builder, target, runner, suite, skip_unbootable=self.skip_unbootable
            )
