"""Which of the faults planted in a series' lines its tests do not notice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result
from patchbed.reviews.testing import gcov, mutants
from patchbed.reviews.testing.mutants import Fate, Mutant


class Mutation(Check[Submission]):
    name = "mutation"
    scope = Scope.SERIES
    stage = Stage.MUTATION

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "--mutate asks for it" if plan.mutate else None

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        if context.tests_failed():
            yield Result.moot("a test fails with no planted fault")
            return
        if not context.passing():
            yield Result.warned("no test has passed, so none could notice a planted fault")
            return
        try:
            runs = context.coverage().total
        except gcov.NotMeasurable as why:
            yield Result.warned(f"no fault was planted: {why}")
            return

        kernel = context.booting_kernel()
        by_patch = {
            patch: mutants.find(kernel.tree, list(gcov.added_lines(submission, patch)), runs)
            for patch in submission.patches
        }
        fates = mutants.try_out(
            [mutant for own in by_patch.values() for mutant in own],
            kernel,
            context.builder,
            context.runner(),
            context.passing(),
            own_tests=context.plan.own_tests,
            seconds=context.plan.budget,
        )
        for patch, own in by_patch.items():
            yield replace(_judge(own, fates), patch=patch.number)
        if any(by_patch.values()):
            yield Result.moot("each patch has its own result")
        else:
            yield Result.warned("the tests run no added line in which a fault can be planted")


def _judge(planted: Sequence[Mutant], fates: Mapping[Mutant, Fate]) -> Result:
    if not (own := [mutant for mutant in planted if fates.get(mutant) != Fate.UNBUILDABLE]):
        return Result.moot("no fault can be planted in it")
    if not (tried := [mutant for mutant in own if mutant in fates]):
        return Result.warned("the time ran out before any of its faults was tried")
    survivors = [
        Finding(f"no test notices {mutant.fault.description}", mutant.line.file, mutant.line.number)
        for mutant in tried
        if fates[mutant] == Fate.SURVIVED
    ]
    reason = f"the tests noticed {len(tried) - len(survivors)} of {len(tried)} planted faults"
    if untried := len(own) - len(tried):
        reason += f"; the time ran out before {untried} more"
    return Result.warned(reason, survivors) if survivors else Result.passed(reason)


CHECK = Mutation()
