"""The one runner: run(suite, kernel) -> Report."""

import contextlib
import math
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed import process, steps
from patchbed.errors import BadInput, Error, GuestLost
from patchbed.guest import checkers
from patchbed.guest.machine import Machine
from patchbed.kbuild import symbols
from patchbed.kbuild.kernel import Kernel
from patchbed.progress import SILENT, Progress
from patchbed.runs import guest_options, junit, parallel, provenance, results
from patchbed.runs.journal import Journal
from patchbed.runs.judge import Judge
from patchbed.runs.report import Case, Outcome, Report
from patchbed.runs.session import Session
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Prepared, Suite
from patchbed.settings import VmSettings

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

BATCH = 40  # Tests are built and uploaded so many at a time, which any guest has room for.


@dataclass(frozen=True)
class Runner:
    state: Path  # Its first guest is in vm/ under this, and is left running.
    settings: VmSettings
    results: Path | None = None  # for junit.xml, the console and reproduce.json
    progress: Progress = SILENT
    guests: int = 1
    exitfirst: bool = False
    on_case: Callable[[Case], object] = lambda _: None  # called as each test ends
    on_finish: Callable[["Guest"], object] = lambda _: None  # called after a guest's last test
    budget: float = math.inf  # seconds of a suite's tests, after which no further one is begun

    def boot(self, kernel: Kernel) -> Report:
        """Judge the boot alone. A running guest is kept, unless it has had trouble."""
        with self.judge(kernel, fresh_guest=False) as judge:
            with contextlib.suppress(GuestLost):
                self._first_guest(judge)
            judge.finish()
        # With no test before it, whatever comes late is still the boot's.
        return self._written(Report(kernel, None, judge.boot.merged(judge.after)))

    def run(
        self,
        suite: Suite,
        kernel: Kernel,
        *,
        only: Sequence[str] | None = None,
        strict: bool = True,
        journal: Journal | None = None,
    ) -> Report:
        """Run a suite's tests, or `only` those of them that have these names.

        With `strict`, it is an error if the user named a test that the kernel does not have.
        A `journal` records each case as it ends. The tests that it has already are not run again.
        """
        strict = strict and only is None
        if strict:
            suite.check(kernel)
        if self.results:
            results.clear(self.results)
        settings = checkers.allowing_for(kernel, self.settings)
        runner = replace(self, settings=suite.guest_settings(kernel, settings))
        journal = journal or Journal()
        for case in journal.tests.values():
            self.on_case(case)
        session = Session(kernel, only, strict, journal, self.budget, self.exitfirst, self.on_case)
        try:
            suite.run_all(runner, session)
        except _DidNotBoot:
            session.choose(only or ())
        return self._written(session.report(suite.name))

    def run_each(self, suite: Suite, session: Session) -> None:
        """Run a suite's tests one at a time, and share them among the guests."""
        kernel = session.kernel
        tests = session.choose(suite.tests(kernel))
        judges = [self.judge(kernel, n, fresh_guest=suite.fresh_guest) for n in range(self.guests)]
        size = max(1, min(BATCH, -(-len(tests) // self.guests)))
        batches = deque[Sequence[str]](tests[n : n + size] for n in range(0, len(tests), size))

        def work(judge: Judge) -> None:
            worker = _Worker(suite, judge)
            with judge:
                with contextlib.suppress(GuestLost):  # It did not boot, as judge.boot says.
                    if judge is judges[0]:
                        self._first_guest(judge, for_test=True)
                    for case in worker.run(_drained(batches), session.journal):
                        process.raise_if_cancelled()
                        session.record(case)
                        if session.over:
                            batches.clear()
                            break
                judge.finish()
            judge.after = worker.with_lines(judge.after)

        parallel.run(work, judges)
        for judge in judges:
            session.note(judge.boot, judge.after)

    def start_guest(self, session: Session) -> Machine:
        """Boot and judge a first guest, for a suite with a loop of its own.

        If the kernel does not boot, this ends the suite's run_all().
        """
        with self.judge(session.kernel) as judge, contextlib.suppress(GuestLost):
            self._first_guest(judge)
        session.note(judge.boot)
        if judge.boot.outcome.lost:
            raise _DidNotBoot
        if self.results and not judge.boot.outcome.bad:
            # The next judge takes this guest over, and copies all of its console.
            (self.results / results.CONSOLE).unlink(missing_ok=True)
        return judge.machine

    def appending(self, parameters: str) -> "Runner":
        """Return this runner, with more words on its guests' kernel command line."""
        append = f"{self.settings.append} {parameters}".strip()
        return replace(self, settings=replace(self.settings, append=append))

    def judge(self, kernel: Kernel, number: int = 0, *, fresh_guest: bool = True) -> Judge:
        guest_options.require(kernel, self.settings)
        return Judge(
            kernel,
            checkers.allowing_for(kernel, self.settings),
            self.state,
            results=self.results,
            progress=self.progress,
            number=number,
            fresh_guest=fresh_guest,
            on_finish=self.on_finish,
        )

    def journal(self, suite: Suite, kernel: Kernel, *, resume: bool) -> Journal:
        """With `resume`, it begins with the cases of the last such run on this kernel."""
        if resume and self.settings.leaks:
            raise BadInput("--leaks must see every test run, so leave out --resume")
        settings = self.settings.allow_report, self.settings.packages
        key = steps.key(kernel, suite.choice, settings)
        return Journal(self.state / f"selftests/{key}.jsonl", resume=resume)

    def labelled(self, label: str) -> "Runner":
        """This runner, with an empty subfolder for its results."""
        if self.results:
            shutil.rmtree(self.results / label, ignore_errors=True)
        return replace(self, results=self.results and self.results / label)

    @property
    def machine(self) -> Machine:
        return Machine(self.state / "vm")

    def stop(self) -> None:
        self.machine.stop_unless_in_use()

    def _first_guest(self, judge: Judge, *, for_test: bool = False) -> None:
        guest = judge.guest(for_test=for_test)
        self.progress.say(guest.description)
        if self.results:
            provenance.write(guest, self.results)

    def _written(self, report: Report) -> Report:
        if self.results:
            junit.write(report, self.results / results.JUNIT)
        return report


class _DidNotBoot(Exception):
    pass


class _Worker:
    """Runs tests one at a time, so that each gets its own share of the kernel's log."""

    def __init__(self, suite: Suite, judge: Judge) -> None:
        self._suite, self._judge = suite, judge
        self._uploaded_to: object = None  # the guest that has the current batch's files
        self._folder = "/"
        self._modules: Mapping[Path, Path] = {}

    def run(self, batches: Iterator[Sequence[str]], journal: Journal) -> Iterator[Case]:
        for batch in batches:
            if pending := [test for test in batch if test not in journal.tests]:
                # The whole batch, whose files the cache has from the run that is being resumed.
                prepared = self._suite.prepare(self._judge.kernel, batch)
                self._uploaded_to, self._modules = None, prepared.modules
                for test in pending:
                    yield self.with_lines(self._run_one(test, prepared))

    def with_lines(self, case: Case) -> Case:
        """The judge knows the kernel's own modules, but not those that the suite has built."""
        trouble = symbols.annotate_outside(case.trouble, self._judge.kernel, self._modules)
        return replace(case, trouble=trouble)

    def _run_one(self, test: str, prepared: Prepared) -> Case:
        if error := prepared.errors.get(test):
            return Case(test, Outcome.UNBUILT, "it does not compile", error)
        judge, refusal = self._judge, None
        guest, started = judge.guest(), time.monotonic()
        try:
            if prepared.files and self._uploaded_to is not guest:
                if self._folder != "/":
                    guest.tool(f"rm -rf {self._folder}")
                self._folder, self._uploaded_to = guest.upload(prepared.files), guest
            seconds = self._suite.timeout(judge.kernel, test, judge.settings)
            with guest.ssh.deadline(seconds, test) if seconds else contextlib.nullcontext():
                shell = Shell(guest, self._folder, test, judge.results)
                case = self._suite.run(test, shell).with_distinct_subtests()
        except GuestLost:
            case = Case(test)  # The judge knows what became of the guest.
        except Error as error:
            case, refusal = Case(test, Outcome.FAILED, log=f"{error}\n"), error

        case = replace(case, name=test, seconds=time.monotonic() - started)
        case = case.merged(judge.check(test))
        if refusal and not case.outcome.trouble:  # Trouble in the kernel is the bigger news.
            raise refusal
        if case.outcome.trouble:
            judge.spoil()
        return case.merged(judge.end_test(test))


def _drained(batches: deque[Sequence[str]]) -> Iterator[Sequence[str]]:
    """Several threads can take from one deque in this way."""
    with contextlib.suppress(IndexError):
        while True:
            yield batches.popleft()
