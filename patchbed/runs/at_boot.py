"""Running tests that the kernel itself runs as it boots, such as KUnit's."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from patchbed.errors import GuestLost
from patchbed.guest.console import Console
from patchbed.runs import parallel
from patchbed.runs.judge import Judge
from patchbed.runs.report import Case, Outcome
from patchbed.runs.runner import Runner
from patchbed.runs.session import Session


class BootTests(Protocol):
    def parameters(self, tests: Sequence[str], guests: int) -> Sequence[str]:
        """Return kernel parameters for each of up to `guests` boots that run just these tests.

        Return none if they cannot be named together. A single test always can.
        """

    def read(self, console: str, seen: Case, /) -> tuple[Sequence[Case], Case]:
        """Return a boot's tests, and the part of the trouble `seen` that is none of theirs."""


def run(runner: Runner, session: Session, tests: Sequence[str], reader: BootTests) -> None:
    """Run the tests together. Each that is left, as after a crash, gets a boot of its own."""
    pending = [test for test in session.choose(tests) if not session.has(test)]
    for group in (pending, *([test] for test in pending)):
        if all(map(session.has, group)):
            continue
        if session.over or session.after.outcome.lost:
            return
        if parameters := reader.parameters(group, runner.guests):
            _boot_each(runner, session, parameters, reader)
        if len(group) == 1 and not session.has(group[0]) and not session.after.outcome.lost:
            session.record(Case(group[0], Outcome.SKIPPED, "it is listed, but did not run"))


def _boot_each(
    runner: Runner, session: Session, parameters: Sequence[str], reader: BootTests
) -> None:
    settings = runner.settings
    slow = replace(
        settings, boot_timeout=settings.boot_timeout + settings.run_timeout, snapshots=False
    )
    judges = [
        replace(runner, settings=slow).appending(words).judge(session.kernel, number)
        for number, words in enumerate(parameters)
    ]
    found: dict[Judge, tuple[Sequence[Case], Case]] = {}

    def work(judge: Judge) -> None:
        started = time.monotonic()
        with judge:
            with contextlib.suppress(GuestLost):
                judge.guest()
            judge.finish()
        seconds, console = time.monotonic() - started, Console(judge.machine.console).unread()
        judge.machine.stop_unless_in_use()
        cases, rest = reader.read(console, judge.boot.merged(judge.after))
        found[judge] = [replace(case, seconds=seconds / len(cases)) for case in cases], rest

    runner.progress.say(f"running tests as the kernel boots: {' '.join(parameters) or 'all'}")
    parallel.run(work, judges)
    for cases, rest in map(found.__getitem__, judges):
        session.note(after=rest)
        for case in cases:
            if session.wants(case.name) and not session.has(case.name):
                session.record(case)
