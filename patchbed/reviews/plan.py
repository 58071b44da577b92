"""What a review must show, and why. A Plan is only data: making one builds nothing."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from patchbed.errors import BadInput, Error, unknown
from patchbed.kbuild.targets import Target
from patchbed.reviews import kinds
from patchbed.reviews.check import QUICK, READ, AnyCheck, Scope, Stage, plain
from patchbed.reviews.patches import Patch, Submission, in_kernel, is_of_device_trees
from patchbed.reviews.results import SERIES
from patchbed.reviews.testing import kunit, selftests
from patchbed.reviews.testing.chosen import Chosen, Given
from patchbed.reviews.testing.touched import Touched

PROFILE = "review"  # of the kernel that boots, unless the user names another
EXERCISE = "exercise"
KERNEL_CODE = ".c", ".h", ".S", ".rs", ".dts", ".dtsi", ".dtso"
APART = re.compile(
    r"(Documentation|LICENSES|samples)/.*|tools/(?!arch/|build/|include/|lib/|objtool/|bpf/resolve_|scripts/).*"
    r"|[A-Z]+|\.[\w.-]+|.*\.(rst|md)"
)
TOOL = re.compile(r"(?!tools/testing/)(samples|scripts|tools)/.*\.(c|S|rs|sh|py|pl|awk)")

# Seconds that the default deadline allows for one task, on a slow host. Any other gets a minute.
ALLOWANCES = {
    Stage.FILES: 600,
    Stage.BASE: 5400,
    Stage.BUILD: 1800,
    Stage.VARIANTS: 1800,
    Stage.BOOT: 900,
    Stage.GUEST_TESTS: 1800,
    Stage.COVERAGE: 1800,
    Stage.EXERCISE: 2400,
}
SUITE_ALLOWANCE = 1800  # beside the budget, for building its tests and comparing them


@dataclass(frozen=True)
class Task:
    check: str
    patch: int  # or SERIES
    why: str
    stage: Stage


@dataclass(frozen=True)
class Reading:
    """A changed file that some tool must read."""

    patch: int
    file: str
    kind: str
    readers: tuple[str, ...]  # the checks that can


@dataclass(frozen=True)
class Plan:
    submission: Submission
    targets: Sequence[Target]  # one for each architecture that may be taken, the usual one first
    budget: int  # seconds for each collection's nearest tests, and for mutation
    mutate: bool
    suites: Sequence[Chosen] = ()
    own_tests: str = ""  # a digest of the files outside the tree that any of those suites may run
    tasks: Sequence[Task] = ()  # in the order in which they run
    readings: Sequence[Reading] = ()
    unchecked: Sequence[str] = ()  # changed files of kinds that have no syntax, such as plain text
    skipped: Sequence[str] = ()  # the checks of --skip, and those that apply but --checks lacks
    changing_code: Sequence[int] = ()  # the patches that a test must run, for a Tested-by
    building: Sequence[int] = ()  # the patches that can change what the kernel's build makes
    style: Sequence[str] = ()  # the checks whose findings come last

    @property
    def builds(self) -> bool:
        """Whether the review needs a kernel at all."""
        has_tests = any(chosen.expected for chosen in self.suites)
        return bool(self.building or has_tests or self.submission.conflict)

    @property
    def has_own_tests(self) -> bool:
        """Whether the series or the user brings tests, beside those that patchbed has found."""
        return any(one.own or (isinstance(one, Given) and one.expected) for one in self.suites)

    @property
    def deadline(self) -> int:
        """The default for the whole review, in seconds."""
        per_task = sum(ALLOWANCES.get(task.stage, 60) for task in self.tasks)
        rounds = len(self.suites) + self.mutate
        return per_task + rounds * (SUITE_ALLOWANCE + 4 * self.budget)

    def suites_of(self, check: str) -> list[Chosen]:
        return [chosen for chosen in self.suites if chosen.check == check]


def make(
    outline: Plan,
    checks: Mapping[str, AnyCheck],
    *,
    only: Collection[str] = (),
    skip: Collection[str] = (),
    last_only: bool = False,
) -> Plan:
    """Complete a plan that has only what the user asked for. `only` and `skip` name checks.

    With `last_only`, the patches before the last are only applied.
    """
    submission, chosen = outline.submission, {*(only or [*checks, READ]), "applies"} - {*skip}
    touched = Touched.by(submission.whole)

    near = [*kunit.choose(touched), *selftests.choose(touched, outline.budget)]
    plan = replace(
        outline,
        suites=() if submission.conflict else [*near, *outline.suites],
        building=[patch.number for patch in submission.applied if _reaches_kernel(patch)],
        changing_code=[one.number for one in submission.applied if _changes_code(one, touched)],
    )
    if not plan.builds:
        plan = replace(plan, suites=())
    tasks = _in_order(_tasks(plan, checks), plan)
    readings = [one for patch in submission.applied for one in _readings(patch, checks)]
    if last_only:
        last = submission.patches[-1].number
        tasks = [task for task in tasks if task.patch == last or task.stage is Stage.APPLY]
        readings = [one for one in readings if one.patch == last]
    applying = [*(task.check for task in tasks), *([READ] if readings else [])]
    to_read = {*(one.file for one in readings), *in_kernel(touched.files, *KERNEL_CODE)}
    return replace(
        plan,
        suites=[one for one in plan.suites if one.check in chosen],
        tasks=[task for task in tasks if task.check in chosen],
        readings=[one for one in readings if {READ, *one.readers} <= chosen],
        unchecked=[file for file in touched.files if file not in to_read],
        skipped=[name for name in dict.fromkeys([*applying, *sorted(skip)]) if name not in chosen],
        style=[name for name, check in checks.items() if check.is_style],
    )


def named(words: Collection[str], checks: Mapping[str, AnyCheck]) -> set[str]:
    """Return the checks that the user named, in any letter case, and with - or _ for a space."""
    known, names = [*checks, READ], [n for word in words for n in word.split(",") if n.strip()]
    by_plain_name = {plain(name): [name] for name in known}
    by_plain_name[QUICK] = [name for name, check in checks.items() if check.is_quick]
    if wrong := [name for name in names if plain(name) not in by_plain_name]:
        raise unknown("check", wrong[0], known)
    return {check for name in names for check in by_plain_name[plain(name)]}


def _tasks(plan: Plan, checks: Mapping[str, AnyCheck]) -> Iterator[Task]:
    submission = plan.submission
    for check in checks.values():
        subjects: Sequence[tuple[int, object]] = [(SERIES, submission)]
        if check.scope == Scope.PATCH:
            patches = submission.applied if check.needs_tree else submission.patches
            subjects = [(patch.number, patch) for patch in patches]
        elif submission.conflict and check.stage > Stage.BOOT:
            continue  # The boot is blocked, which says all.
        for number, subject in subjects:
            try:
                why = check.why(subject, plan)  # type: ignore[arg-type]
            except (Error, OSError):
                raise
            except (Exception, SystemExit) as error:
                raise BadInput(f"the check {check.name!r} crashed in why(): {error!r}") from None
            if why:
                yield Task(check.name, number, str(why), check.stage)


def _in_order(tasks: Iterable[Task], plan: Plan) -> list[Task]:
    """The exercise is quicker than the nearest selftests. If it may spare them, it goes first."""
    ordered = sorted(tasks, key=lambda task: (task.stage, task.patch))
    names = [task.check for task in ordered]
    may_spare = len(plan.changing_code) == 1 and not plan.has_own_tests
    if may_spare and {EXERCISE, selftests.NAME} <= {*names}:
        ordered.insert(names.index(selftests.NAME), ordered.pop(names.index(EXERCISE)))
    return ordered


def _readings(patch: Patch, checks: Mapping[str, AnyCheck]) -> Iterator[Reading]:
    for change in patch.changes:
        if not (file := change.path) or patch.only_comments(change):
            continue
        others = (name for name, check in checks.items() if check.reads(patch, file))
        readers = tuple(dict.fromkeys([*kinds.readers(patch, file), *others]))
        if (kind := kinds.of(patch, file)) or readers:
            yield Reading(patch.number, file, kind.name if kind else "file", readers)


def _reaches_kernel(patch: Patch) -> bool:
    """A script or a table may generate code, so a file of any kind counts, unless it cannot."""
    return any(
        not is_of_device_trees(name)
        and (not APART.fullmatch(name) or "build" in kinds.readers(patch, name))
        for change in patch.changes
        for name in filter(None, {change.path, change.old_path})
        if not patch.only_comments(change)
    )


def _changes_code(patch: Patch, touched: Touched) -> bool:
    """Tell whether a patch changes the kernel or a tool, and not only tests or comments."""
    return any(
        name not in touched.tests and not patch.only_comments(change)
        for change in patch.changes
        if in_kernel([name := change.path or change.old_path], *KERNEL_CODE) or TOOL.fullmatch(name)
    )
