"""Whether a patch's Rust parses and stays formatted. rustfmt also sees what #[cfg] leaves out."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from patchbed import gate, mounts, process, sandbox
from patchbed.kbuild.tree_tools import Tool
from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.programs import crates
from patchbed.reviews.results import Culprit, Finding, Result, counted

SETTINGS = ".rustfmt.toml"
ERROR = re.compile(r"^(error.*)\n *--> <stdin>:(\d+)", re.MULTILINE)
TRIAL, ANSWER = "fn  a( ){}", "fn a() {}\n"


@dataclass(frozen=True)
class Complaint:
    finding: Finding
    is_error: bool


class Rustfmt(Check[Patch]):
    name = "rustfmt"
    rank = 7
    is_style = True

    def command(self, patch: Patch, result: Result) -> list[str]:
        return ["rustfmt", "--check", *result.files]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it changes Rust" if any(file.endswith(".rs") for file in patch.files) else None

    def run(self, patch: Patch, context: Context) -> Result:
        tool: Tool = context.once(_working_rustfmt)
        new, old_errors = list[Complaint](), list[Finding]()
        for change in (change for change in patch.changes if change.path.endswith(".rs")):
            if now := _complaint(tool, change.path, patch.read(change.path), context):
                old = _complaint(tool, change.path, patch.read_old(change), context)
                if not old or old.is_error < now.is_error:
                    new.append(now)
                elif now.is_error:
                    old_errors.append(now.finding)
        if errors := [one.finding for one in new if one.is_error]:
            return Result.failed("a file of Rust has a syntax error", errors)
        if old_errors:
            context.require_no_failure(self.name)
            reason = "rustfmt cannot parse a file, nor without the patch"
            return Result.not_run(reason, old_errors, at_fault=Culprit.BASE)
        if new:
            reason = f"rustfmt would change {counted(len(new), 'file')}"
            return Result.warned(reason, [one.finding for one in new], advice="Run: make rustfmt")
        return Result.passed("its Rust parses, and is formatted as well as before")


def _working_rustfmt(context: Context) -> Tool:
    """rustup puts a rustfmt on PATH even where that component is not installed."""
    if process.which("rustfmt") and _format(Tool("rustfmt"), TRIAL, context) == (0, ANSWER):
        return Tool("rustfmt")
    tool = crates.debians(context, "rustfmt")
    if (answer := _format(tool, TRIAL, context)) != (0, ANSWER):
        raise Unavailable("rustfmt does not work", [Finding(answer[1])])
    return tool


def _complaint(tool: Tool, file: str, text: str, context: Context) -> Complaint | None:
    if not text.strip():
        return None
    status, printed = _format(tool, text, context)
    if status:
        if not (error := ERROR.search(printed)):
            raise Unavailable("rustfmt failed", [Finding(f"status {status}\n{printed}".strip())])
        return Complaint(Finding(error[1], file, int(error[2])), is_error=True)
    pairs = itertools.zip_longest(text.split("\n"), printed.split("\n"), fillvalue="")
    for number, (line, wanted) in enumerate(pairs, start=1):
        if line != wanted:
            finding = Finding(f"rustfmt would write here: {wanted.strip()}", file, number)
            return Complaint(finding, is_error=False)
    return None


def _format(tool: Tool, text: str, context: Context) -> tuple[int, str]:
    base, trust = context.submission.base, context.submission.whole.after.trust
    program = Path(process.which(tool.program) or tool.program)
    with gate.scratch() as scratch:
        scratch.write(SETTINGS, base.repo.read(base.id, SETTINGS))
        read = [program, tool.folder or mounts.rustup_home()]
        return sandbox.attempt([program], cwd=scratch.root, trust=trust, stdin=text, read=read)


CHECK = Rustfmt()
