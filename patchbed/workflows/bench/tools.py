"""The two tools that are timed, patchbed and plain virtme-ng, each run as a user would."""

import dataclasses
import json
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchbed import python, state
from patchbed.errors import HostError
from patchbed.guest.machine import Machine, State
from patchbed.kbuild import selection
from patchbed.kbuild.kernel import Build
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.tree import Tree
from patchbed.workflows.bench import edits
from patchbed.workflows.bench.stopwatch import Measurement, Running, Stopwatch
from patchbed.workspace import Workspace

# COMMAND does not contain OUTPUT, so a tool that only echoes its command line does not match.
COMMAND, OUTPUT = "echo answer $((6 * 7))", "answer 42"
TYPING_SECONDS = 3  # between a verdict of `watch` and the next save

# What our tests need beyond virtme-ng's default config.
OPTIONS = (
    "PERF_EVENTS BPF_SYSCALL BPF_JIT KPROBES FTRACE KPROBE_EVENTS UPROBE_EVENTS BPF_EVENTS "
    "FTRACE_SYSCALLS FUNCTION_TRACER DYNAMIC_FTRACE FPROBE DEBUG_KERNEL DEBUG_INFO_DWARF5 "
    "DEBUG_INFO_BTF"
)


@dataclass(frozen=True)
class Patchbed:
    workspace: Workspace
    stopwatch: Stopwatch

    def set_up(self, build: BuildSettings, vm: VmSettings) -> None:
        settings = {"build": dataclasses.asdict(build), "vm": dataclasses.asdict(vm)}
        self.workspace.root.mkdir(parents=True, exist_ok=True)
        (self.workspace.root / "invoke.yaml").write_text(json.dumps(settings, indent=2))

    def run(self, *words: str, until: str = "") -> Measurement:
        command = [*python.module("patchbed"), *words]
        return self.stopwatch.time(command, self.workspace.root, until=until)

    def start(self, *words: str) -> AbstractContextManager[Running]:
        return self.stopwatch.start([*python.module("patchbed"), *words], self.workspace.root)

    def time_under_watch(
        self, edit: AbstractContextManager[None], command: str, shows: str
    ) -> float:
        """Time `watch` from a save to its verdict on a command, which must print a pattern."""
        with ExitStack() as saved, self.start("watch", "--do", shlex.join(["run", command])) as it:
            it.read_to("Waiting for a save")
            time.sleep(TYPING_SECONDS)
            began = time.monotonic()
            saved.enter_context(edit)
            it.read_to(shows)
            ended = it.read_to("Waiting for a save")
            if "status 0." not in it.lines[-1]:
                raise HostError(f"the edit failed under watch. Log: {self.stopwatch.log}")
            return ended - began

    def time_to_output(self, *before: str) -> Measurement:
        """Run the tasks in `before`, and then COMMAND in the guest."""
        return self.run(*before, "run", COMMAND, until=OUTPUT)

    @property
    def machine(self) -> Machine:
        return Machine(self.workspace.vm)

    @property
    def accel(self) -> str:
        """The accelerator that the last guest used."""
        return state.read(self.machine.folder / "state.json", State).accel

    @property
    def kernel(self) -> Build:
        return selection.selected_build(self.workspace, needed_by="bench")

    def review(self, diffs: Sequence[str]) -> Measurement:
        return self.run(*self._review_of(diffs), until="^patchbed: report: ")

    @contextmanager
    def reviewing(self, diffs: Sequence[str]) -> Iterator[None]:
        """Have a review under way, and at its first build."""
        with self.start(*self._review_of(diffs)) as review:
            review.read_to("^patchbed: building ")
            yield

    def drop_snapshots(self) -> None:
        self.machine.stop()
        shutil.rmtree(self.machine.folder / "snapshots", ignore_errors=True)

    def _review_of(self, diffs: Sequence[str]) -> list[str]:
        (mail := self.workspace.root / "series.mbox").write_text(edits.mbox(diffs))
        return ["review", "--mail", str(mail)]


@dataclass(frozen=True)
class VirtmeNg:
    linux: Path  # built in place
    stopwatch: Stopwatch
    settings: VmSettings

    def check_out(self, tree: Tree) -> None:
        """As `git checkout` would: only the files that differ are written."""
        self.linux.mkdir(parents=True, exist_ok=True)
        tree.repo.check_out_elsewhere(tree.id, self.linux, index=self.linux.with_name("index"))

    def build(self) -> float:
        options = (f"--configitem=CONFIG_{name}=y" for name in OPTIONS.split())
        return self._run("--build", *options, seconds=4 * 3600)

    def time_to_output(
        self, accel: str, kernel: Path | None = None, command: str = COMMAND, until: str = OUTPUT
    ) -> float:
        """Boot and run a command. Without udev on the host, only --verbose shows its output.

        That goes to the kernel's log, since what a script prints just before the end may be lost.
        """
        return self._run(
            "--verbose",
            "--force-9p",  # Or it may wait 3 s for a virtiofsd that does not work.
            *([] if accel == "kvm" else ["--disable-kvm"]),
            *(f"--cpus={self.settings.cpus}", f"--memory={self.settings.memory}M"),
            *([f"--run={kernel}"] if kernel else []),
            f"--exec={{ {command}; }} >/dev/kmsg",
            seconds=self.settings.run_timeout,
            until=until,
        )

    def _run(self, *words: str, seconds: int, until: str = "") -> float:
        # timeout(1) ends the whole process group, QEMU included.
        command = ["timeout", str(seconds), *python.module("virtme_ng.run"), *words]
        return self.stopwatch.time(command, self.linux, until=until).seconds
