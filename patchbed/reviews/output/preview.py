"""What --plan shows: all that a review would build and run, and why."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass

from patchbed import json_output
from patchbed.files import printable
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.estimate import Estimator
from patchbed.render import render
from patchbed.reviews import configuring
from patchbed.reviews.check import Stage
from patchbed.reviews.patches import NOT_THE_KERNEL
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import SERIES


@dataclass(frozen=True)
class Part:
    """A patch, or the series as a whole."""

    number: int
    label: str
    subject: str
    applies: bool
    objects: int | None  # about how many it compiles, if known. The base's are the series'.
    checks: dict[str, str]  # each with its reason
    unread: list[str]  # the files that no check can read, so the review would be incomplete


@dataclass(frozen=True)
class Preview:
    series: str
    base: str
    arch: str
    options: list[str]  # that are added to the config, to reach the code and its tests
    objects: int
    parts: list[Part]
    unplanned_tests: list[str]
    unchecked: list[str]
    skipped: list[str]
    deadline: int

    @classmethod
    def of(cls, plan: Plan, builder: Builder, deadline: int) -> "Preview":
        """Only Kconfig is run for this, in an object tree of its own."""
        submission, builder = plan.submission, dataclasses.replace(builder, only_configures=True)
        target, objects = plan.targets[0], dict[int, int | None]()
        if any(task.stage >= Stage.BASE for task in plan.tasks) and submission.applied:
            target = configuring.find(plan, builder).target
            base, lenient = submission.base, target.lenient()
            estimator = Estimator.of(target, base)
            if not builder.has_built(lenient, base):
                objects[SERIES] = estimator.to_reach(base, builder.values(lenient, base))
            for patch in submission.applied:
                files = [file for file in patch.files if not file.startswith(NOT_THE_KERNEL)]
                is_known = estimator.records or not patch.kernel_files(".h")
                objects[patch.number] = estimator.users(files) if is_known else None

        parts = list(_parts(plan, objects))
        return cls(
            series=submission.series.name,
            base=submission.base_name,
            arch=target.arch.name,
            options=[str(o) for o in target.config.extra if o not in plan.targets[0].config.extra],
            objects=sum(filter(None, objects.values())),
            parts=parts,
            unplanned_tests=[test for chosen in plan.suites for test in chosen.unplanned],
            unchecked=list(plan.unchecked),
            skipped=list(plan.skipped),
            deadline=deadline,
        )

    def as_json(self) -> str:
        return json.dumps(json_output.head(None, None) | dataclasses.asdict(self), indent=2) + "\n"

    def __str__(self) -> str:
        return printable(render("review/plan.txt.j2", plan=self))


def _parts(plan: Plan, objects: dict[int, int | None]) -> Iterator[Part]:
    titles = {patch.number: (patch.label, patch.subject) for patch in plan.submission.patches}
    for number, (label, subject) in (
        titles | {SERIES: ("series", plan.submission.subject)}
    ).items():
        checks = {task.check: task.why for task in plan.tasks if task.patch == number}
        unread = [one.file for one in plan.readings if one.patch == number and not one.readers]
        applies = number <= len(plan.submission.applied) if number else not plan.submission.conflict
        yield Part(number, label, subject, applies, objects.get(number, 0), checks, unread)
