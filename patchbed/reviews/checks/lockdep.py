"""Whether lockdep stayed on. It turns itself off at its first report, even one of the base."""

from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result
from patchbed.runs import lockdep


class Lockdep(Check[Submission]):
    name = "lockdep"
    scope = Scope.SERIES
    stage = Stage.EXERCISE
    rank = 1

    def why(self, submission: Submission, plan: Plan) -> str | None:
        if submission.whole.kernel_files(".c", ".h", ".S", ".rs"):
            return "lockdep checks nothing after it has turned itself off"
        return None

    def run(self, submission: Submission, context: Context) -> Result:
        if context.tests_failed() or not context.has_run_guests():
            return Result.moot("no result rests on lockdep")
        kernel, findings = context.kernel(submission.patches[-1]), dict[str, Finding]()
        for run, stop in lockdep.stops(context.results_folder, kernel):
            where = " in ".join(dict.fromkeys([stop.during, run]))
            findings.setdefault(stop.signature, Finding(f"{where}: {stop.headline}"))
        if not findings:
            return Result.moot("lockdep stayed on")
        reason = "lockdep turned itself off, and has not checked what that guest ran afterwards"
        return Result.warned(reason, findings.values())


CHECK = Lockdep()
