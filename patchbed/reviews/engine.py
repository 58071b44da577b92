"""Running the tasks of a plan. Whatever happens to a check, its task gets a result that says so."""

import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from patchbed.reviews import obstacles
from patchbed.reviews.check import AnyCheck, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.journal import Journal
from patchbed.reviews.plan import Task
from patchbed.reviews.results import SERIES, Result, Status

ANNOUNCED = 3  # findings of each result, while the review runs


class DeadlinePassed(KeyboardInterrupt):
    """It ends whatever is running just as Ctrl-C does."""


def run(
    context: Context,
    checks: Mapping[str, AnyCheck],
    journal: Journal,
    *,
    until: float,
) -> None:
    """Add each task's results to the context. `until` is the deadline, by time.monotonic()."""
    try:
        for task in context.plan.tasks:
            if (results := journal.results_of(task)) is None:
                with _deadline(until):
                    results = _results(task, checks[task.check], context)
                journal.add(task, results)
            context.results += results
            for result in results:
                _announce(result, context)
    finally:
        context.stop()
    journal.discard()


def _announce(result: Result, context: Context) -> None:
    if result.status in (Status.PASSED, Status.MOOT) or result.blocked_by:
        return
    about = context.submission.patches[result.patch - 1].label if result.patch else "series"
    lines = [str(finding).partition("\n")[0] for finding in result.findings[:ANNOUNCED]]
    headline = f"{about}, {result.check}: {result.status} ({result.reason})"
    context.progress.say("\n  ".join([headline, *lines]))


def _results(task: Task, check: AnyCheck, context: Context) -> list[Result]:
    submission = context.submission
    subject = submission if task.patch == SERIES else submission.patches[task.patch - 1]

    def run_check() -> Result | Iterable[Result]:
        for tool in check.tools:
            context.require_tool(tool)
        return check.run(subject, context)  # type: ignore[arg-type]

    results = obstacles.attempt(run_check)
    compiles = task.stage >= Stage.BASE and any(result.ok or result.findings for result in results)
    return [
        replace(
            result,
            check=task.check,
            patch=task.patch if result.patch is None else result.patch,
            target=result.target or (context.target_name if compiles else ""),
        )
        for result in results
    ]


@contextmanager
def _deadline(until: float) -> Iterator[None]:
    """Only the main thread can be interrupted. Any other notices between two tasks."""

    def interrupt(*_: object) -> None:
        raise DeadlinePassed

    if (left := until - time.monotonic()) <= 0:
        raise DeadlinePassed
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, min(left, 10**8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
