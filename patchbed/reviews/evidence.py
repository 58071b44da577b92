"""What every finding comes with, whichever check has made it: a command, a config and a log."""

import contextlib
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from patchbed import toolchain
from patchbed.errors import Error
from patchbed.reviews import configuring, recipes
from patchbed.reviews.check import AnyCheck, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.results import Culprit, Result, Status
from patchbed.runs.results import CONSOLE


def consoles(context: Context) -> list[Path]:
    """Return the logs of the guests so far, oldest first."""
    return sorted(context.results_folder.glob(f"*/{CONSOLE}"), key=os.path.getmtime)


def added_to(
    result: Result, check: AnyCheck, context: Context, *, old_consoles: Collection[Path]
) -> Result:
    """Fill in what the check has left empty. `old_consoles` were there before it began."""
    is_fine = result.status in (Status.PASSED, Status.MOOT)
    if is_fine or result.blocked_by or result.is_local or result.at_fault is Culprit.HOST:
        return result
    needs_command = result.at_fault is not Culprit.BASE and check.stage > Stage.APPLY
    if needs_command and result.findings and not result.command:
        result = replace(result, command=_command(result, check, context))
    logs = consoles(context) if check.stage >= Stage.BOOT else []
    if (own := [path for path in logs if path not in old_consoles]) and not result.log:
        with contextlib.suppress(Error, Unavailable):
            kernel = context.kernel(context.submission.patches[-1])
            config = context.keep("config", kernel.dot_config.read_text(errors="replace"))
            log = str(_telling(own, result).relative_to(context.results_folder))
            compiler = toolchain.version(kernel.toolchain.cc)
            result = replace(result, config=config, log=log, compiler=compiler)
    return result


def _command(result: Result, check: AnyCheck, context: Context) -> str:
    submission, plan = context.submission, context.plan
    patch = submission.patches[result.patch - 1] if result.patch else submission.whole
    if words := check.command(patch, result):
        return recipes.wrapped(words)
    flags = [word for chosen in plan.suites_of(check.name) for word in chosen.flags]
    return recipes.review(check.name, patch.number, configuring.usual(plan), *flags)


def _telling(logs: list[Path], result: Result) -> Path:
    """Return the first log that has the report which a finding quotes, or else the first of all."""
    quoted = [line for found in result.findings for line in found.text.split("\n")[1:3] if line]
    texts = ((log, log.read_text(errors="replace")) for log in logs)
    return next((log for log, text in texts if any(line in text for line in quoted)), logs[0])
