"""Running the tasks of a plan. Whatever happens to a check, its task gets a result that says so."""

import itertools
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from patchbed import background, process, state
from patchbed.reviews import evidence, obstacles, verdict
from patchbed.reviews.check import AnyCheck, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.journal import Journal
from patchbed.reviews.obstacles import Blocked, Unavailable
from patchbed.reviews.plan import Task
from patchbed.reviews.results import SERIES, Finding, Result, Status

ANNOUNCED = 3  # findings of each result, while the review runs


class DeadlinePassed(KeyboardInterrupt):
    """It ends whatever is running just as Ctrl-C does."""


@dataclass(frozen=True)
class Deadline:
    seconds: float
    began: float = field(default_factory=time.monotonic)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Raise DeadlinePassed when it passes. Only the main thread notices that in the block."""

        def interrupt(*_: object) -> None:
            raise DeadlinePassed(f"the deadline of {self.seconds} s has passed")

        if (left := self.began + self.seconds - time.monotonic()) <= 0:
            interrupt()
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


def run(
    context: Context, checks: Mapping[str, AnyCheck], journal: Journal, deadline: Deadline
) -> None:
    """Add each task's results to the context, and announce each one as it comes.

    The other configs are compiled while the guests run. Neither needs the other's results.
    """
    tasks = context.plan.tasks
    work = _Work(context, checks, journal, deadline, dict.fromkeys(tasks, ()))
    in_guests = [task for task in tasks if task.stage >= Stage.BOOT]
    aside = [task for task in tasks if in_guests and task.stage is Stage.VARIANTS]
    later = {*aside, *in_guests}
    try:
        work.do([task for task in tasks if task not in later])
        with background.doing(lambda: work.do(aside)) as wait:
            work.do(in_guests)
            with deadline.enforced():
                wait()
    except BaseException as error:
        work.give_up(ending(error))
        raise
    finally:
        context.stop()
    journal.discard()


@dataclass
class _Work:
    context: Context
    checks: Mapping[str, AnyCheck]
    journal: Journal
    deadline: Deadline
    _final: dict[Task, Sequence[Result]]  # in the plan's order, whichever task ends first
    _under_way: dict[Task, list[Result]] = field(default_factory=dict)
    _publishing: threading.Lock = field(default_factory=threading.Lock)

    def do(self, tasks: Sequence[Task]) -> None:
        context = self.context
        for task in tasks:
            process.raise_if_cancelled()
            results = self._under_way[task] = []
            step = context.progress.step(f"the check {task.check}", often_quick=True)
            with step, self.deadline.enforced():
                for result in self.journal.results_of(task) or _results(task, self.checks, context):
                    results.append(result)
                    _announce(result, context)
            self._end(task)
            self.journal.add(task, results)

    def give_up(self, why: str) -> None:
        for task, results in self._under_way.copy().items():
            results.append(verdict.unfinished(task, why))
            self._end(task)

    def _end(self, task: Task) -> None:
        with self._publishing:
            self._final[task] = self._under_way.pop(task)
            self.context.results = list(itertools.chain(*self._final.values()))


def ending(error: BaseException) -> str:
    """Say why an exception has cut a review short."""
    if isinstance(error, DeadlinePassed):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "the review was interrupted"
    return "an error ended the review"


def _announce(result: Result, context: Context) -> None:
    if result.status in (Status.PASSED, Status.MOOT) or result.blocked_by:
        return
    about = context.submission.patches[result.patch - 1].label if result.patch else "series"
    lines = [str(finding).partition("\n")[0] for finding in result.findings[:ANNOUNCED]]
    headline = f"{about}, {result.check}: {result.status} ({result.reason})"
    context.progress.say("\n  ".join([headline, *lines]))


def _results(task: Task, checks: Mapping[str, AnyCheck], context: Context) -> Iterator[Result]:
    submission, check = context.submission, checks[task.check]
    subject = submission if task.patch == SERIES else submission.patches[task.patch - 1]

    def run_check() -> Iterator[Result]:
        for tool in check.tools:
            context.require_tool(tool)
        try:
            found = check.run(subject, context)  # type: ignore[arg-type]
            for result in found if isinstance(found, Iterator | list | tuple) else [found]:
                yield _valid(result, len(submission.patches))
        except Blocked as blocked:
            raise _explained(blocked, context) from None

    consoles = evidence.consoles(context) if task.stage >= Stage.BOOT else []
    for result in obstacles.attempt(run_check):
        compiles = task.stage >= Stage.BASE and (result.ok or result.findings)
        result = replace(
            result,
            check=task.check,
            patch=task.patch if result.patch is None else result.patch,
            target=result.target or (context.target_name if compiles else ""),
        )
        yield evidence.added_to(result, check, context, old_consoles=consoles)


def _valid(result: object, patches: int) -> Result:
    """Raise Unavailable for anything that the reports could not show. The check may be a user's."""
    if not isinstance(result, Result):
        raise Unavailable(f"the check returned {result!r:.60}, and not a Result")
    try:
        result = state.typed(state.plain(result), Result)
    except (ValueError, TypeError) as error:
        raise Unavailable("the check's Result has a wrong field", [Finding(str(error))]) from None
    if result.patch not in (None, *range(patches + 1)):
        raise Unavailable(f"the check's Result is for patch {result.patch}, of only {patches}")
    return result


def _explained(blocked: Blocked, context: Context) -> Unavailable:
    """If the check "build" is skipped, the first check that needs a broken build tells of it."""
    reason = f"patch {blocked.by.label} does not build"
    is_told = "build" not in context.plan.skipped or reason in (r.reason for r in context.results)
    if is_told or not blocked.errors:
        return blocked
    return Unavailable(reason, blocked.errors[:1], at_fault=blocked.result.at_fault)
