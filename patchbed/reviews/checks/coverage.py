"""Which of a series' lines its passing tests have run."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from patchbed.kconfig.conditionals import without_comments
from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch, Submission, in_kernel
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result
from patchbed.reviews.testing import gcov, touched
from patchbed.reviews.testing.gcov import Coverage

WIDEST_GAP = 8  # lines that are no code, within one block


class CoverageCheck(Check[Submission]):
    name = "coverage"
    scope = Scope.SERIES
    stage = Stage.COVERAGE

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "it changes C files" if submission.whole.kernel_files(".c", ".h") else None

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        if context.tests_failed() or not (context.passing() and context.plan.changing_code):
            yield Result.moot("no passing test has code to run")
            return
        try:
            coverage = context.coverage()
        except gcov.NotMeasurable as why:
            yield Result.warned(str(why)).for_reviewer()
            return
        except gcov.FailsInstrumented as why:
            yield Result.failed(str(why), [Finding(why.case.trouble)] if why.case.trouble else [])
            return

        untested = []
        for patch in (
            one for one in submission.patches if one.number in context.plan.changing_code
        ):
            result = _judge(submission, patch, coverage)
            untested += (
                [] if result.ran_code else [Finding(f"patch {patch.label}: {patch.subject}")]
            )
            yield replace(result, patch=patch.number)
        if untested:
            yield Result.warned(
                "in some patches, no test was seen to run the changed code", untested
            ).for_reviewer()
        else:
            yield Result.moot("a test has run each patch")


def _judge(submission: Submission, patch: Patch, coverage: Coverage) -> Result:
    added = list(gcov.added_lines(submission, patch))
    code = {line: coverage.total[line.final] for line in added if line.final in coverage.total}
    counts: dict[str, dict[int, int]] = {}
    for line, count in code.items():
        counts.setdefault(line.file, {})[line.number] = count

    measured = {file for file, _ in coverage.total}
    unseen = {at.file for at in added if at.file.endswith(".c") and at.final[0] not in measured}
    findings = [found for file, runs in counts.items() for found in _blocks_not_run(file, runs)]
    reason = f"{sum(map(bool, code.values()))} of {len(code)} added lines of code ran"
    findings += [Finding("this file was not measured", file) for file in sorted(unseen)]
    ran = any(coverage.run_by_tests(line.final) for line in added)

    # What is gone cannot run, so the functions that had it must.
    functions = dict(_functions_with_losses(submission, patch, coverage, replaced_too=not code))
    findings += [found for found, has_run in functions.items() if not has_run]
    ran = (ran if code else bool(functions)) and all(functions.values())
    if not code:
        reason = f"it adds no measured code, and {sum(functions.values())} of the {len(functions)} "
        reason += "functions that lose lines ran"
        if not (functions or findings):
            return Result.moot("none of its lines is code in a measured file")
    result = Result.warned(reason, findings) if findings else Result.passed(reason)
    return replace(result, coverage=counts, ran_code=ran)


def _blocks_not_run(file: str, runs: Mapping[int, int]) -> Iterator[Finding]:
    """Yield one finding for each run of lines, with little between them, that no test ran."""
    blocks: list[list[int]] = []
    for previous, line in itertools.pairwise([0, *sorted(runs)]):
        if runs[line]:
            continue
        if blocks and blocks[-1][-1] == previous and line - previous <= WIDEST_GAP:
            blocks[-1].append(line)
        else:
            blocks.append([line])
    for first, *rest in blocks:
        yield Finding(
            f"no test runs {f'lines {first}-{rest[-1]}' if rest else 'this'}", file, first
        )


def _functions_with_losses(
    submission: Submission, patch: Patch, coverage: Coverage, *, replaced_too: bool
) -> Iterator[tuple[Finding, bool]]:
    """Yield a finding for each function from which the patch removes code, and whether it ran."""
    for change in patch.changes:
        if not (change.removed and in_kernel([change.path], ".c", ".h")):
            continue
        if touched.is_test(patch.after, change.path):
            continue
        old = without_comments(patch.read_old(change))
        code = {number for number, line in enumerate(old.split("\n"), start=1) if line.strip()}
        losses = [
            hunk.new.start
            for hunk in change.hunks
            if code.intersection(hunk.old) and (replaced_too or not hunk.new)
        ]
        for name, lines in touched.function_lines(patch.read(change.path)):
            if any(line in lines[1:] for line in losses):
                places = filter(None, (submission.follow(patch, change.path, n) for n in lines))
                finding = Finding(f"no test runs {name}()", change.path, lines.start)
                yield finding, any(map(coverage.run_by_tests, places))


CHECK = CoverageCheck()
