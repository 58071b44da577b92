"""Whether each patch builds without the later ones, and whether that build read all its changes."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from patchbed.reviews import kinds
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics, evidence, option_off
from patchbed.reviews.compiling.gaps import Gap
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import judging, reading, showing
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.obstacles import Blocked
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted


class Build(Check[Patch]):
    name = "build"
    stage = Stage.BUILD

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "each patch must build with no later one" if plan.building else None

    def run(self, patch: Patch, context: Context) -> Result:
        try:
            context.compiled(patch)
        except Blocked as blocked:
            if blocked.by is not patch:
                raise
            failure = Result.failed("it does not build", blocked.errors[:1])
            return showing.in_booted_config(context, patch, failure, blocked.log)
        ways = context.configuration().ways
        deleted = (change.old_path for change in patch.changes if not change.path)
        unbuilt = [
            Gap(file, [0], never_built=True)
            for file in deleted
            if ways.get(file, {}) is None and not reading.is_forgotten(patch, file)
        ]
        read = [file for file in patch.files if self.name in kinds.readers(patch, file)]
        others = {file for one in context.results if one.patch == patch.number for file in one.read}
        gaps = [
            one for one in _open_gaps(patch, context) if one.condition or one.file not in others
        ]
        if not gaps or any(gap.error and not gap.error_is_old for gap in gaps):
            return _judge([*gaps, *unbuilt], "it builds and links").having_read(read)
        return _judge_in_other_configs(patch, context, gaps, unbuilt).having_read(read)


def _judge_in_other_configs(
    patch: Patch, context: Context, gaps: list[Gap], unbuilt: Sequence[Gap]
) -> Result:
    matrix = Matrix.of(patch, context)
    gaps = [gap for gap in gaps if not _is_foreign_kconfig(matrix, gap)]
    for row in reading.rows(matrix) if gaps else ():
        if matrix.after(row).output.error and not (result := judging.judge(matrix, row)).ok:
            return result
        if not (gaps := reading.left_by(matrix, row, gaps)):
            break
    left = [*_not_wired_in(patch, context, gaps), *unbuilt]
    return _judge(left, "it builds and links, and other configs read the rest")


def _is_foreign_kconfig(matrix: Matrix, gap: Gap) -> bool:
    return kinds.KCONFIG.matches(gap.file) and reading.is_read_by_kconfig(matrix, gap.file)


def _not_wired_in(patch: Patch, context: Context, gaps: list[Gap]) -> list[Gap]:
    """Leave out the lines that the matrix of the whole series compiles."""
    submission = context.submission
    if not gaps or patch is submission.applied[-1] or submission.conflict:
        return gaps
    matrix = Matrix.of(submission.whole, context)

    def is_read(file: str, line: int) -> bool:
        end = submission.follow(patch, file, line)
        reads = (matrix.after(row).read for row in matrix.homes)
        return bool(end and any(end[1] in read.get(end[0], ()) for read in reads))

    left = (
        dataclasses.replace(gap, lines=[n for n in gap.lines if not is_read(gap.file, n)])
        for gap in gaps
    )
    return [gap for gap in left if gap.lines]


def _open_gaps(patch: Patch, context: Context) -> Iterator[Gap]:
    """Yield the gaps that the whole series leaves open: a later patch may wire a file in."""
    submission, gaps = context.submission, context.compiled(patch).gaps
    if (
        not gaps
        or patch is submission.applied[-1]
        or submission.applied[-1] not in context.building()
    ):
        yield from gaps
        return

    # One build serves the gaps of all the patches.
    wanted, last = defaultdict(list), submission.applied[-1]
    gapped = [one for one in context.building() if one is not last and context.compiled(one).gaps]
    for one in gapped:
        for gap in context.compiled(one).gaps:
            for file, line in filter(
                None, (submission.follow(one, gap.file, n) for n in gap.lines)
            ):
                wanted[file].append(line)
    left = evidence.gaps_in(
        context.builder, context.target(last), gapped[0].before, last.after, wanted
    )
    at_the_end = {(gap.file, line): gap for gap in left for line in gap.lines}

    for gap in gaps:
        ends = {line: submission.follow(patch, gap.file, line) for line in gap.lines}
        if gap.error or (gap.condition and not any(ends.values())):
            yield gap  # It has failed already, or none of its lines reaches the end.
            continue
        still = {line: at_the_end[end] for line, end in ends.items() if end in at_the_end}
        for final, lines in itertools.groupby(still, key=still.__getitem__):
            yield dataclasses.replace(final, file=gap.file, lines=list(lines))


def _judge(gaps: Sequence[Gap], success: str) -> Result:
    if not gaps:
        return Result.passed(success)
    findings = [finding for gap in gaps for finding in _describe(gap)]
    if any(gap.error and not gap.error_is_old for gap in gaps):
        return Result.failed("it does not build with an option off", findings)
    lines = counted(sum(len(gap.lines) for gap in gaps), "changed line")
    options = dict.fromkeys(name for gap in gaps for name in gap.turn_on)
    flags = " ".join(f"--config CONFIG_{name}=y" for name in options)
    return Result.not_run(
        f"it builds, but that build leaves out {lines}",
        findings,
        at_fault=Culprit.BASE if all(gap.error for gap in gaps) else Culprit.HOST,
        advice=f"Add {flags}" if flags else "If some config builds them, use --config or --arch.",
    )


def _describe(gap: Gap) -> Iterator[Finding]:
    if gap.never_built:
        yield Finding("no config was found that builds this deleted file", gap.file)
        return
    if gap.error:
        why = f"with {option_off.describe(gap.turn_off[0])}, the build fails"
        why += " even without the patch" if gap.error_is_old else ""
    elif gap.turn_on:
        why = "this needs " + " and ".join(f"CONFIG_{name}=y" for name in gap.turn_on)
    elif gap.turn_off:
        why = (
            f"this needs {option_off.describe(gap.turn_off[0])}, but Kconfig does not turn that "
            "off, or then nothing uses the file"
        )
    elif gap.condition:
        why = f"the preprocessor drops the code under #if {gap.condition}"
    else:
        why = "nothing in this build uses the file"
    yield Finding(f"{_ranges(gap.lines)} not compiled: {why}", gap.file, gap.lines[0])
    if gap.error:
        yield diagnostics.first_error(gap.error)


def _ranges(lines: Sequence[int]) -> str:
    """Write line numbers as "line 4" or "lines 4-6, 9"."""
    groups = itertools.groupby(enumerate(lines), key=lambda pair: pair[1] - pair[0])
    runs = [[line for _, line in group] for _, group in groups]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    if len(texts) > 6:
        return f"{len(lines)} lines from {lines[0]} to {lines[-1]}"
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(texts)}"


CHECK = Build()
