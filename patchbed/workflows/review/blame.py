"""Finding the patch with which a failure of the whole series begins."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from patchbed.errors import Error
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.targets import Target
from patchbed.run import comparison
from patchbed.run.comparison import Comparison
from patchbed.run.report import Case, Report
from patchbed.workflows.review.model import Check, Culprit, Finding, Status
from patchbed.workflows.review.step import Step

PLACE = re.compile(r"([\w./+-]+\.[chS]):(\d+)")


@dataclass(frozen=True)
class Blame:
    steps: Sequence[Step]  # those that build, ending with the series' last
    builder: Builder
    target: Target

    def assign(self, name: str, whole: Comparison, run: Callable[[Build], Report]) -> None:
        """Fail a check of each such patch. `run` repeats the failed run on another kernel."""

        @functools.cache
        def failures(index: int) -> dict[str, Case]:
            step, compared = self.steps[index], whole
            if step is not self.steps[-1]:
                self.builder.progress.say(f"trying that up to patch {step.review.number}")
                report = run(self.builder.quiet().build(self.target.lenient(), step.after))
                compared = comparison.compare([whole.before], [report])
            return {r.name: r.after for r in compared.rows if r.change.blames_series and r.after}

        def first_with(case: str) -> int:
            return bisect.bisect_left(range(last), True, key=lambda index: case in failures(index))

        last, begun = len(self.steps) - 1, defaultdict(list)
        try:
            for case in failures(last):
                first = first_with(case)
                begun[self.steps[first]].append(failures(first)[case])
        except Error as error:  # The series has failed all the same.
            self.builder.progress.say(f"cannot tell with which patch that begins: {error.summary}")
        for step, cases in begun.items():
            reason = "the series' failure begins with this patch"
            findings = tuple(_finding(case, step) for case in cases)
            step.review.add(Check(name, Status.FAILED, reason, findings, Culprit.SERIES))


def _finding(case: Case, step: Step) -> Finding:
    """At the first place in the evidence that is in one of the patch's files."""
    text = f"{case.name}: {case.reason}"
    files = step.after.repo.changed_files(step.before.id, step.after.id, deleted=False)
    for path, line in PLACE.findall(f"{case.trouble}\n{case.reason}"):
        for file in files:
            if f"/{path}".endswith(f"/{file}"):
                return Finding(text, file, int(line))
    return Finding(text)
