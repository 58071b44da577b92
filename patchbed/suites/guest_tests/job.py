"""What the runner and pytest's process tell each other, through two JSON files."""

from dataclasses import dataclass, field
from pathlib import Path

from patchbed import configured
from patchbed.guest import boot_flags
from patchbed.kbuild import selection
from patchbed.kbuild.kernel import Build
from patchbed.runs.report import AFTER, BOOT, Case
from patchbed.settings import VmSettings
from patchbed.workspace import Workspace

JOB, FINDINGS = "job.json", "findings.json"  # in the folder that --patchbed-job names
BOOTING = "booting"  # also there: the runner holds its lock until the tests may begin


@dataclass(frozen=True)
class Job:
    kernel: Build
    settings: VmSettings
    state: Path
    results: Path | None
    only: list[str] | None = None  # node ids
    done: list[str] = field(default_factory=list)  # those that a resumed run has already
    budget: float | None = None  # seconds of tests, after which a process begins no further one

    @classmethod
    def of_workspace(cls, workspace: Workspace) -> "Job":
        """For plain `pytest`, which no task has started."""
        kernel = selection.selected_build(workspace, needed_by="a guest test")
        vm = configured.load_vm(workspace)
        vm = boot_flags.apply(workspace, vm, kernel.arch, kernel.trust)
        return cls(kernel, vm, workspace.build, workspace.results)


@dataclass
class Findings:
    """What one pytest process has learnt. Those of pytest-xdist's workers are added up."""

    boot: Case = field(default_factory=lambda: Case(BOOT))
    tests: dict[str, Case] = field(default_factory=dict)  # by node id
    after: Case = field(default_factory=lambda: Case(AFTER))
    collected: list[str] = field(default_factory=list)  # the node ids of the user's choice
    not_for_kernel: list[str] = field(default_factory=list)  # those that a mark leaves out
    left_out: dict[str, int] = field(default_factory=dict)  # how many tests, by the reason
    no_pmu: str = ""  # why tests that need one were skipped
    uncollected: list[str] = field(default_factory=list)  # files that pytest could not load
    finished: bool = False  # whether pytest ran all its tests, or stopped for --exitfirst
    error_status: int = 0  # of an error that says nothing about the kernel

    def add(self, other: "Findings") -> None:
        self.boot, self.after = self.boot.merged(other.boot), self.after.merged(other.after)
        self.left_out |= other.left_out  # Every worker collects all the tests.
        self.collected, self.not_for_kernel = other.collected, other.not_for_kernel
        self.no_pmu = self.no_pmu or other.no_pmu
        self.error_status = self.error_status or other.error_status
