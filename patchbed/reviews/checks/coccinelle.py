"""Which reports of the base's Coccinelle rules are new in the C files that a patch touches."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from patchbed import gate, state, steps
from patchbed.kbuild.builder import Builder
from patchbed.kconfig.conditionals import without_comments
from patchbed.reviews import linters
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.files import cocci, toolbox
from patchbed.reviews.files.cocci import Rule, Spatch
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source.hunks import FileChange
from patchbed.source.tree import Tree

MOST_FILES = 16  # With cocci.SECONDS for each, a rule ends within the limit on any script.


@dataclass(frozen=True)
class Reports:
    new: list[Finding]
    unfinished: list[str]  # the rules that failed, or took too long


class Coccinelle(Check[Patch]):
    name = "coccinelle"
    stage = Stage.FILES
    rank = 1

    def command(self, patch: Patch, result: Result) -> list[str]:
        folders = [str(PurePosixPath(file).parent) for file in result.files]
        return ["make", "coccicheck", "MODE=report", f"M={os.path.commonpath(folders or ['.'])}"]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        applies = patch.kernel_files(".c", ".h") and toolbox.has(plan.submission.base, cocci.FOLDER)
        return "it changes C code" if applies and _changes(patch) else None

    def run(self, patch: Patch, context: Context) -> Result:
        spatch, rules = context.once(_tools)
        if not (usable := [rule for rule in rules if rule.usable]):
            return Result.not_run("spatch can load none of the base's rules")
        arguments = spatch, usable, patch, context.builder
        known = _reports.find(*arguments)
        reports = state.read((known or _reports(*arguments)) / "reports", Reports)
        if known and reports.unfinished:  # The host may have been busy.
            reports = state.read(_reports.fresh(*arguments) / "reports", Reports)
        left_out = [*(rule.name for rule in rules if not rule.usable), *reports.unfinished]
        note = f" from {counted(len(rules) - len(left_out), 'rule')}"
        note += f" (spatch could not run {', '.join(left_out)})" if left_out else ""
        return linters.outcome(reports.new, note)


def _tools(context: Context) -> tuple[Spatch, list[Rule]]:
    base = context.submission.base
    spatch = Spatch.of(context.builder, base)
    return spatch, cocci.rules(spatch, context.builder, base)


def _changes(patch: Patch) -> list[FileChange]:
    files = patch.kernel_files(".c", ".h")
    own = (change for change in patch.changes if change.path in files and change.hunks)
    return [change for change in own if not patch.only_comments(change)]


@steps.cached("checks")
def _reports(
    entry: Path, spatch: Spatch, rules: Sequence[Rule], patch: Patch, builder: Builder
) -> None:
    """Try each rule on the changed functions alone. Few report anything, and those read it all."""
    trust, changes = patch.after.trust, _changes(patch)
    excerpts = {change.path: _excerpt(patch, change) for change in changes}
    words = {file: {*re.findall(r"\w+", without_comments(text))} for file, text in excerpts.items()}
    deleted = [change.old_path for change in patch.changes if not change.path]

    def ask(rule: Rule, files: Sequence[str], folder: Path) -> list[Finding] | None:
        found: list[Finding] = []
        for start in range(0, len(files), MOST_FILES):
            some = spatch.reports(rule, files[start : start + MOST_FILES], folder, trust)
            if some is None:
                return None
            found += some
        return found

    def in_tree(rule: Rule, tree: Tree, names: Sequence[str]) -> list[Finding] | None:
        with linters.extracted(tree, files := linters.regular(tree, names)) as folder:
            return ask(rule, files, folder)

    def new_reports(rule: Rule) -> list[Finding] | None:
        files = [file for file in excerpts if rule.may_match(words[file])]
        if not (suspected := ask(rule, files, scratch.root)):
            return suspected
        if not (now := in_tree(rule, patch.after, sorted({one.file for one in suspected}))):
            return now
        sources = [*linters.old_names(patch, [*excerpts]), *deleted]  # Code may have moved.
        old = in_tree(rule, patch.before, [name for name in sources if name.endswith((".c", ".h"))])
        return None if old is None else linters.not_before(patch, old, now)

    with gate.scratch() as scratch:
        for file, text in excerpts.items():
            scratch.write(file, text)
        answers = toolbox.on_all_cores(new_reports, rules, builder)
    unfinished = [rule.name for rule, found in zip(rules, answers, strict=True) if found is None]
    new = [one for found in answers for one in found or ()]
    state.save(entry / "reports", Reports(new, unfinished))


def _excerpt(patch: Patch, change: FileChange) -> str:
    lines = {line for hunk in change.hunks for line in (hunk.new.start, *hunk.new)}
    return cocci.changed_functions(patch.read(change.path), lines)


CHECK = Coccinelle()
