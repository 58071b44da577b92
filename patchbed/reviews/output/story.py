"""What the summary, the page and the reply all tell: a few answers, and then the findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.output.review import SERIES_LABEL, CheckRow, PatchReview, Review
from patchbed.reviews.results import Status, counted

BUILDS = (
    *("build", "warnings", "module", "options", "clang", "32-bit", "architectures", "Kconfig"),
    *("link", "tools", "scripts", "samples", "rust"),
)
TESTS = {
    "kunit": "KUnit",
    "selftests": "selftests",
    "suite": "the given suite",
    "reproducer": "the reproducer",
    "tests": "its guest tests",
}
GUESS = "The series names no base that I have, so it may need patches that this tree lacks."
OWN_STATUSES = Status.FAILED, Status.NOT_RUN, Status.WARNED


@dataclass(frozen=True)
class Answer:
    question: str
    status: Status
    text: str


@dataclass
class Entry:
    """One cause, with the patches and the checks that have met it."""

    row: CheckRow
    patch: PatchReview | None  # the first of them, unless it is the series'
    labels: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    caveat: str = ""

    @property
    def where(self) -> str:
        return ", ".join(self.labels)

    @property
    def what(self) -> str:
        return ", ".join(self.names)


def entries(review: Review) -> list[Entry]:
    """Return all that did not pass for a reason of its own: the worst first, and style last."""
    found: dict[object, Entry] = {}
    for patch, row in review.rows():
        if review.word(row) not in OWN_STATUSES:
            continue
        label = patch.label if patch else SERIES_LABEL
        is_shared = row.status is Status.NOT_RUN or not any(one.line for one in row.findings)
        whose = None if row.status is Status.NOT_RUN else row.name
        cause = (whose, row.status, row.reason, row.findings) if is_shared else (label, row.name)
        entry = found.setdefault(cause, Entry(row, patch, caveat=_caveat(review, row)))
        entry.labels += {label} - {*entry.labels}
        entry.names += {row.name} - {*entry.names}
    return sorted(found.values(), key=lambda e: (e.row.is_style, OWN_STATUSES.index(e.row.status)))


def answers(review: Review) -> list[Answer]:
    """Nothing here may name the reviewer's machine, since the reply has it too."""
    if not review.patches:
        return []
    rows = defaultdict(list)
    for patch, row in review.rows():
        rows[row.name].append((patch.label if patch else "", row))
    builds = [pair for name in BUILDS for pair in rows[name]]
    tests = [pair for name in TESTS for pair in rows[name]]
    return [
        Answer("Applies", *_applies(review, rows["applies"])),
        Answer("Builds", *_builds(review, builds)),
        Answer("Boots", *_boots(review, rows["boot"])),
        Answer("Tests", *_tests(review, tests, rows["exercise"])),
        Answer("Not checked", *_gaps(review)),
    ]


def passed(review: Review) -> list[str]:
    """Return the names of the checks that passed wherever they ran."""
    others = {row.name for _, row in review.rows() if row.status is not Status.PASSED}
    return list(dict.fromkeys(row.name for _, row in review.rows() if row.name not in others))


def also_passed(review: Review) -> list[str]:
    """Return those of them that none of the answers tells of."""
    told = "applies", *BUILDS, "boot", *TESTS, "coverage", "exercise"
    return [name for name in passed(review) if name not in told]


def listed(words: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    *first, last = list(dict.fromkeys(words)) or [""]
    return f"{', '.join(first)} and {last}" if first else last


Rows = Sequence[tuple[str, CheckRow]]  # each after its patch's label, if it has a patch


def _caveat(review: Review, row: CheckRow) -> str:
    is_fault = row.status is Status.FAILED and row.name in ("applies", *BUILDS)
    return GUESS if is_fault and review.base_tree and review.base_tree.guessed else ""


def _having(rows: Rows, status: Status) -> Rows:
    return [(label, row) for label, row in rows if row.status is status and not row.blocked_by]


def _patches(review: Review, rows: Rows) -> str:
    labels = list(dict.fromkeys(label for label, _ in rows if label))
    if not labels or labels == ["1/1"]:
        return "the patch" if len(review.patches) == 1 else "the series"
    return f"{'patch' if len(labels) == 1 else 'patches'} {listed(labels)}"


def _applies(review: Review, rows: Rows) -> tuple[Status, str]:
    if bad := _having(rows, Status.FAILED) or _having(rows, Status.NOT_RUN):
        row, which = bad[0][1], _patches(review, bad[:1])
        if row.reason.startswith("it does not apply"):
            return row.status, f"no, {which} does not apply to {review.base_tree}"
        return row.status, f"not known for {which}: {row.reason}"
    if moved := _having(rows, Status.WARNED):
        return (
            Status.WARNED,
            f"yes, to {review.base_tree}, but not cleanly: {_patches(review, moved)}",
        )
    return Status.PASSED, f"yes, to {review.base_tree}"


def _builds(review: Review, rows: Rows) -> tuple[Status, str]:
    failed = _having(rows, Status.FAILED)
    if broken := [(label, row) for label, row in failed if diagnostics.errors(row.findings)]:
        where = "" if any(row.name == "build" for _, row in broken) else " in every config"
        return Status.FAILED, f"no, not{where} with {_patches(review, broken)}"
    if failed:
        return Status.FAILED, f"yes, but with new warnings from {_patches(review, failed)}"
    if not (good := [row for _, row in rows if row.status in (Status.PASSED, Status.WARNED)]):
        if rows or {*BUILDS} & {*review.skipped} or _is_stuck(review):
            return Status.NOT_RUN, "not known" if _having(rows, Status.NOT_RUN) else "not tried"
        return Status.MOOT, "no need, since it changes no code of the kernel or its tools"
    compilers = defaultdict(list)
    for words in (target.split() for row in good for target in row.target.split(", ") if target):
        compilers[words[1] if words[1:] else ""].append(words[0])
    where = "; ".join(f"with {name} for {listed(ports)}" for name, ports in compilers.items())
    if any(row.status is Status.NOT_RUN for _, row in rows) or _is_stuck(review):
        return Status.NOT_RUN, f"as far as it was tried, {where}".rstrip(", ")
    return Status.PASSED, f"yes, {where}".rstrip(", ")


def _boots(review: Review, rows: Rows) -> tuple[Status, str]:
    if failed := _having(rows, Status.FAILED):
        return Status.FAILED, f"not cleanly, from {_patches(review, failed[:1])} on"
    if review.checkers is None or any(row.status is Status.NOT_RUN for _, row in rows):
        if rows or "boot" in review.skipped:
            return Status.NOT_RUN, "not known" if review.checkers is not None else "not tried"
        return Status.MOOT, "no need"
    checkers = listed(review.checkers) or "no checker such as KASAN or lockdep"
    status = Status.WARNED if _having(rows, Status.WARNED) else Status.PASSED
    return status, f"yes, in QEMU on {review.arch}, with {checkers}"


def _tests(review: Review, rows: Rows, exercise: Rows) -> tuple[Status, str]:
    if failed := _having(rows, Status.FAILED):
        kinds = listed(TESTS[row.name] for _, row in failed)
        return Status.FAILED, f"a failure in {kinds}, with {_patches(review, failed)}"
    if failed := _having(exercise, Status.FAILED):
        return Status.FAILED, f"the kernel reports a fault when {_patches(review, failed)} is used"
    told = [f"{TESTS[row.name]} ({row.outcomes})" for _, row in rows if row.outcomes]
    runs = [
        n for patch in review.patches for lines in patch.coverage.values() for n in lines.values()
    ]
    if not told:
        sentences = ["none ran"]
    elif runs:
        lines = f"{sum(map(bool, runs))} of {counted(len(runs), 'added line')} of code"
        sentences = [listed(told), f"They ran {lines}"]
    else:
        saw = "were seen" if review.tests_ran_added_code else "were not seen"
        sentences = [listed(told), f"They {saw} to run the changed code"]
    if any(row.status in (Status.PASSED, Status.WARNED) for _, row in exercise):
        sentences.append(
            "Using it without a test, which may miss the changed lines, gave no new kernel warning"
        )
    status = Status.PASSED if review.tests_ran_added_code else Status.WARNED
    return status if rows or exercise else Status.MOOT, ". ".join(sentences)


def _gaps(review: Review) -> tuple[Status, str]:
    gaps = list(_each_gap(review))
    return (
        (Status.NOT_RUN, "; ".join(gaps)) if gaps else (Status.PASSED, "nothing that was planned")
    )


def _each_gap(review: Review) -> Iterator[str]:
    groups = defaultdict(list)
    for _, row in review.rows():
        if row.status is Status.NOT_RUN:
            why = "could not be completed" if review.word(row) == row.status else review.word(row)
            groups[f"blocked by {row.blocked_by}" if row.blocked_by else why].append(row.name)
    groups |= {"skipped": review.skipped, "no tool reads such a file": review.unchecked}
    for why, names in groups.items():
        if names:
            yield f"{listed(names)} ({why})"
    if left := review.left_out:
        yield f"{left} other {'patch' if left == 1 else 'patches'} of the series"


def _is_stuck(review: Review) -> bool:
    return any(row.name == "applies" and row.status in OWN_STATUSES[:2] for _, row in review.rows())
