"""A BPF script around a command, as a suite."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed.kbuild.kernel import Kernel
from patchbed.runs.report import Case
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Suite
from patchbed.settings import VmSettings
from patchbed.suites import command
from patchbed.suites.script import recording
from pbguest.record.plan import Options


@dataclass
class Script(Suite):
    source: Path
    options: Options
    on_record: Callable[[recording.Record], object]
    on_output: command.Sink
    stop: threading.Event
    copy: Sequence[Path] = ()
    fetch: Sequence[str] = ()

    name = "script"
    fresh_guest = False

    def tests(self, kernel: Kernel) -> list[str]:
        return ["the recording"]

    def timeout(self, kernel: Kernel, test: str, settings: VmSettings) -> float | None:
        return settings.run_timeout if self.options["command"] else None

    def run(self, test: str, shell: Shell) -> Case:
        emulated = shell.guest.state.pmu == "emulated"
        status = recording.record(
            shell.guest,
            self.source,
            self.options | {"emulated_pmu": emulated},
            on_record=self.on_record,
            on_output=self.on_output,
            stop=self.stop,
            copy=self.copy,
            fetch=self.fetch,
        )
        return command.of_status(test, status)
