"""What a patch makes worse in some rows of its matrix."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from patchbed.reviews import kinds
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import showing
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row
from patchbed.reviews.obstacles import Blocked, Unavailable
from patchbed.reviews.patches import NOT_THE_KERNEL, Patch, in_kernel, is_of_device_trees
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, Status, counted, worst

# What one of these has found is not reported again.
COMPILERS = "build", "warnings", "module", "options", "clang", "32-bit", "architectures"


class RowCheck(Check[Patch]):
    """A warning that a plain make gives stops any build with CONFIG_WERROR, so a new one fails."""

    stage = Stage.VARIANTS

    @abstractmethod
    def rows(self, matrix: Matrix) -> Iterable[Row]: ...

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it changes the kernel's code or its build files" if applies_to(patch) else None

    def run(self, patch: Patch, context: Context) -> Result:
        matrix = Matrix.of(patch, context)
        return merged([judge(matrix, row) for row in self.rows(matrix)])


def applies_to(patch: Patch) -> bool:
    return any(
        in_kernel([name], ".c", ".h", ".S")
        or kinds.KCONFIG.matches(name)
        or kinds.MAKEFILE.matches(name)
        for change in patch.changes
        if not (name := change.path or change.old_path).startswith(NOT_THE_KERNEL)
        if not (is_of_device_trees(name) or patch.only_comments(change))
    )


def judge(matrix: Matrix, row: Row) -> Result:
    return replace(_judge(matrix, row), target=row.name)


def require_compiled(matrix: Matrix, row: Row) -> None:
    """Raise Unavailable if the patch keeps a row from compiling."""
    if not matrix.after(row).output.error or (result := judge(matrix, row)).ok:
        return
    context, patch = matrix.context, matrix.patch
    context.require_no_failure(*COMPILERS, up_to=patch)
    if result.status is Status.FAILED and "build" in context.plan.skipped:
        raise Blocked(patch, errors=result.findings)
    raise Unavailable(result.reason, result.findings, at_fault=result.at_fault)


def merged(results: Sequence[Result]) -> Result:
    """Return the worst, with what only the others of its status have found."""
    if not results:
        return Result.moot("there is nothing to compile in this way")
    first = worst(results)
    alike = [result for result in results if result.status is first.status]
    if first.status is Status.PASSED:
        names = dict.fromkeys(" ".join(result.target.split()[:3]) for result in alike)
        where = ", ".join(names) + (f", in {len(alike)} configs" if len(alike) > len(names) else "")
        return replace(first, reason=f"{first.reason}: {where}", target=", ".join(names))
    findings, others = list(first.findings), list[str]()
    for result in alike:
        places = {(found.file, found.line or found.text) for found in findings}
        if more := [
            f for f in result.findings if f.file and (f.file, f.line or f.text) not in places
        ]:
            findings += more
            others.append(result.target)
            first = replace(first, command=f"{first.command}\n{result.command}".strip())
    reason = f"{first.reason}, and more for {', '.join(others)}" if others else first.reason
    return replace(first, reason=reason, findings=tuple(findings))


def _judge(matrix: Matrix, row: Row) -> Result:
    if _may_be_of_prepare(matrix, row):
        matrix.settle(row)
    patch, context, after = matrix.patch, matrix.context, matrix.after(row)
    if not (found := after.findings) and not after.output.error:
        if not after.objects:
            return Result.moot("this config has none of its objects")
        return Result.passed("no new warning")

    before = matrix.before(row)
    new = diagnostics.not_among(before.findings, found)
    goals = _goals(matrix, row, new)

    def shown(result: Result) -> Result:
        return showing.in_row(matrix, row, result, *goals, log=after.output.lines)

    if errors := diagnostics.errors(new):
        if not context.unreported(patch, errors, *COMPILERS):
            context.require_no_failure(*COMPILERS, up_to=patch)
        return shown(Result.failed(f"it does not compile for {row.name}", new))
    if after.output.error and not diagnostics.errors(found):
        details = [Finding(after.output.error)]
        if not before.output.error:
            return shown(Result.failed(f"make fails for {row.name}", details))
        if row.port.srcarch != matrix.usual.srcarch:  # The tree may be too old for this compiler.
            reason = f"make fails for {row.name}, without the patch too"
            return Result.warned(reason, details).for_reviewer()
        return Result.not_run(f"make failed for {row.name}", details, at_fault=Culprit.HOST)
    if new := context.unreported(patch, new, *COMPILERS):
        unbuilt = {matrix.sources[name] for name in after.objects.keys() - before.objects.keys()}
        if any(
            (one.file, one.line) in patch.added or (before.objects and one.file not in unbuilt)
            for one in new
        ):
            return shown(Result.failed(f"{counted(len(new), 'new warning')} for {row.name}", new))
        reason = f"warnings in old code, which {row.name} did not compile before"
        return shown(Result.warned(reason, new))
    if not after.output.error:
        return Result.passed("no new warning")
    context.require_no_failure(*COMPILERS, up_to=patch)
    reason = f"it does not compile for {row.name}, nor without the patch"
    return shown(Result.warned(reason, diagnostics.errors(found)[:1]))


def _may_be_of_prepare(matrix: Matrix, row: Row) -> bool:
    """An old warning of `prepare` looks new if only the first of two makes has run its step."""
    after, own = matrix.after(row), {*matrix.patch.files, *matrix.sources.values()}
    if all(found.file in own for found in after.findings):
        return False
    new = diagnostics.not_among(matrix.before(row).findings, after.findings)
    return any(found.file not in own for found in new)


def _goals(matrix: Matrix, row: Row, findings: Sequence[Finding]) -> list[str]:
    listed, files = matrix.after(row).objects, {found.file for found in findings}
    return [name for name in listed if matrix.sources[name] in files] or list(listed or row.objects)
