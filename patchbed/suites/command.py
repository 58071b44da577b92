"""One command line of the user's, as a suite."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbed.errors import GuestLost
from patchbed.kbuild.kernel import Kernel
from patchbed.runs import long_log, results
from patchbed.runs.report import Case, Outcome
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Prepared, Suite

TEST = "the command"

Sink = Callable[[bytes], object]


@dataclass
class Command(Suite):
    line: str
    stdout: Sink | None = None  # Without these, the output goes into the case's log.
    stderr: Sink | None = None
    stdin: Iterable[bytes] | None = None
    copy: Sequence[Path] = ()
    fetch: Sequence[str] = ()
    skip_status: int | None = None  # with which the command says that it cannot tell
    fresh_guest: bool = False
    name: str = "command"
    build: Callable[[Kernel], Prepared] = lambda _: Prepared()  # makes more files to copy
    _built: dict[Kernel, list[Path]] = field(default_factory=dict)

    def tests(self, kernel: Kernel) -> list[str]:
        return [TEST]

    def prepare(self, kernel: Kernel, tests: Sequence[str]) -> Prepared:
        built = self.build(kernel)
        self._built[kernel] = list(built.files.values())
        return Prepared(modules=built.modules)

    def run(self, test: str, shell: Shell) -> Case:
        if self.stdout and self.stderr:
            return self._run(test, shell, self.stdout, self.stderr)
        path = shell.results and shell.results / results.COMMAND_LOG
        with long_log.opened(path) as log:
            try:
                case = self._run(test, shell, log.write, log.write)
            except GuestLost:  # The judge knows of that. What it printed until then is kept.
                case = Case(test)
            return long_log.attached(case, log, path)

    def _run(self, test: str, shell: Shell, stdout: Sink, stderr: Sink) -> Case:
        copy = [*self.copy, *self._built[shell.guest.kernel]]
        status = shell.guest.stream(
            self.line, stdout, stderr, stdin=self.stdin, copy=copy, fetch=self.fetch
        )
        case = of_status(test, status)
        return replace(case, outcome=Outcome.SKIPPED) if status == self.skip_status else case


def of_status(test: str, status: int) -> Case:
    if status:
        return Case(test, Outcome.FAILED, f"the command exits with {status}", exit_status=status)
    return Case(test)
