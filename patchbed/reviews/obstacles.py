"""Why a check cannot be run, and the one place where that becomes its result."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from patchbed import gate
from patchbed.errors import BadInput, Error, GuestLost
from patchbed.kbuild.make import BuildFailed
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Culprit, Finding, Result


class Unavailable(Exception):
    """Something that a check needs cannot be had. `result` is reported in its place."""

    def __init__(
        self,
        reason: str,
        findings: Iterable[Finding] = (),
        *,
        at_fault: Culprit | None = Culprit.HOST,
        advice: str = "",
    ) -> None:
        super().__init__(reason)
        self.result = Result.not_run(reason, findings, at_fault=at_fault, advice=advice)


class Blocked(Unavailable):
    """A patch has a fault that is reported on that patch, and nowhere else."""

    def __init__(
        self,
        by: Patch,
        *,
        errors: Sequence[Finding] = (),
        log: Sequence[str] = (),
        at_fault: Culprit = Culprit.SERIES,
    ) -> None:
        super().__init__(f"blocked by {by.label}", at_fault=at_fault)
        self.by, self.errors, self.log = by, errors, log
        self.result = replace(self.result, blocked_by=by.label)


class UsersMistake(BadInput):
    """A flag or a setting is wrong. This ends the review, and is no finding on the series."""


def attempt(check: Callable[[], Iterable[Result]]) -> Iterator[Result]:
    """Yield the results of a check. If it ends with an exception, the last one is "not run"."""
    try:
        yield from check()
    except UsersMistake:
        raise
    except (Exception, SystemExit) as error:
        yield _not_run(error)


def _not_run(error: BaseException) -> Result:
    match error:
        case Unavailable():
            return error.result
        case BuildFailed():
            return Result.not_run(error.summary, [Finding(error.error)], at_fault=None)
        case GuestLost():
            return Result.not_run(error.summary, at_fault=None)
        case gate.Refused():
            return Result.not_run(error.summary, at_fault=Culprit.SERIES)
        case Error() | OSError():
            reason, _, details = str(error).partition("\n")
            return Result.not_run(reason, [Finding(details)] if details else [])
    trace = Finding("".join(traceback.format_exception(error, limit=-3)).strip())
    return Result.not_run(f"the check crashed: {type(error).__name__}", [trace])
