"""patchbed and plain virtme-ng, each set up as its user would have it."""

import dataclasses
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from patchbed import files
from patchbed.build import selection
from patchbed.guest.machine import Machine, State
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.tree import Tree
from patchbed.workflows.bench.stopwatch import Lap, Stopwatch
from patchbed.workspace import Workspace

# Only a shell in the guest can turn the one into the other.
QUESTION, ANSWER = "echo answer $((6 * 7))", "answer 42"

# What our tests need beyond virtme-ng's default config.
OPTIONS = (
    "PERF_EVENTS BPF_SYSCALL BPF_JIT KPROBES FTRACE KPROBE_EVENTS UPROBE_EVENTS BPF_EVENTS "
    "FTRACE_SYSCALLS FUNCTION_TRACER DYNAMIC_FTRACE FPROBE DEBUG_KERNEL DEBUG_INFO_DWARF5 "
    "DEBUG_INFO_BTF"
)


@dataclass(frozen=True)
class Ours:
    workspace: Workspace
    stopwatch: Stopwatch

    def set_up(self, build: BuildSettings, vm: VmSettings) -> None:
        settings = {"build": dataclasses.asdict(build), "vm": dataclasses.asdict(vm)}
        self.workspace.root.mkdir(parents=True, exist_ok=True)
        (self.workspace.root / "invoke.yaml").write_text(json.dumps(settings, indent=2))

    def type(self, *words: str, until: str = "") -> Lap:
        command = [sys.executable, "-m", "patchbed", *words]
        return self.stopwatch.time(command, self.workspace.root, until=until)

    def ask(self, *before: str) -> Lap:
        return self.type(*before, "run", QUESTION, until=ANSWER)

    @property
    def machine(self) -> Machine:
        return Machine(self.workspace.vm)

    @property
    def accel(self) -> str:
        """That of its last guest."""
        return State(**files.load(self.machine.folder / "state.json")).accel

    @property
    def kernel(self) -> Path:
        return selection.selected(self.workspace).image

    def forget_guests(self) -> None:
        self.machine.stop()
        shutil.rmtree(self.machine.folder / "snapshots", ignore_errors=True)


@dataclass(frozen=True)
class Theirs:
    linux: Path  # built in place
    stopwatch: Stopwatch
    settings: VmSettings

    def check_out(self, tree: Tree) -> None:
        """As `git checkout` would: only the files that differ are written."""
        self.linux.mkdir(parents=True, exist_ok=True)
        tree.repo.check_out_elsewhere(tree.id, self.linux, index=self.linux.with_name("index"))

    def build(self) -> float:
        options = (f"--configitem=CONFIG_{name}=y" for name in OPTIONS.split())
        return self._vng("--build", *options, seconds=4 * 3600)

    def ask(self, accel: str, kernel: Path | None = None) -> float:
        """--verbose, since on a host without udev the answer comes on the console."""
        return self._vng(
            "--verbose",
            *["--disable-kvm"] * (accel != "kvm"),
            *(f"--cpus={self.settings.cpus}", f"--memory={self.settings.memory}M"),
            *[f"--run={kernel}"] * bool(kernel),
            f"--exec={QUESTION}",
            seconds=self.settings.run_timeout,
            until=ANSWER,
        )

    def _vng(self, *words: str, seconds: int, until: str = "") -> float:
        # timeout(1) ends the whole process group, QEMU included.
        command = ["timeout", str(seconds), sys.executable, "-m", "virtme_ng.run", *words]
        return self.stopwatch.time(command, self.linux, until=until).seconds
