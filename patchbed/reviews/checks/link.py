"""Whether the code that a patch affects links and passes modpost, in configs that do not boot."""

import re
from collections.abc import Iterator
from dataclasses import replace

from patchbed.reviews.check import Check, Stage
from patchbed.reviews.compiling import diagnostics
from patchbed.reviews.context import Context
from patchbed.reviews.matrix import definitions, doubts, judging, linking, ports, showing
from patchbed.reviews.matrix.doubts import Doubt
from patchbed.reviews.matrix.matrix import Matrix
from patchbed.reviews.matrix.rows import Row
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result

MOST_LINKS = 3
# The compiler's helpers for wide division and for floating point, and functions that a header
# leaves undefined on purpose, so that a wrong use of its macros cannot be linked.
NOT_PROVIDED = re.compile(
    r"__u?(div|mod|divmod)[dt]i[34]|__aeabi_(u?ldivmod|[df]\w+|u?[il]2[df])"
    r"|__(add|sub|mul|div)[sd]f3|__(fix|float)\w+|__bad_\w+|__\w+_bad(_pointer)?"
)


class Link(Check[Patch]):
    name = "link"
    stage = Stage.VARIANTS
    rank = 6

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return (
            "its code may need a symbol that a config lacks" if judging.applies_to(patch) else None
        )

    def run(self, patch: Patch, context: Context) -> Result:
        matrix = Matrix.of(patch, context)
        near = [*matrix.homes, *matrix.least, *matrix.toggled]
        rows = dict.fromkeys([*near, *matrix.with_32_bits, *matrix.for_other_ports])
        for row in near:
            judging.require_compiled(matrix, row)
        if not any(matrix.after(row).objects for row in rows):
            return Result.moot("no config has any of its objects")
        for row in rows:
            if found := [*_unprovided(matrix, row), *_mismatches(matrix, row)]:
                failure = Result.failed(f"it does not link cleanly for {row.name}", found)
                return showing.in_row(matrix, row, failure, "vmlinux", *_modules(row))

        linked, results = list[Row](), list[Result]()
        for doubt in (doubt for row in near for doubt in doubts.about(matrix, row)):
            if doubt.row.target in (row.target for row in linked):
                continue
            if len(linked) == MOST_LINKS:
                reason = f"only {MOST_LINKS} configs were linked, and a doubt remains"
                results.append(Result.warned(reason, [Finding(doubt.text)]))
                break
            linked.append(doubt.row)
            results.append(replace(_linked(matrix, doubt), target=doubt.row.name))
            if not results[-1].ok:
                break
        if results:
            return judging.merged(results)
        return Result.passed(
            "each symbol that it newly needs is provided, and no section mismatches"
        )


def _modules(row: Row) -> list[str]:
    return ["modules"] if not row.is_least or row.options.get("MODULES") == "y" else []


def _unprovided(matrix: Matrix, row: Row) -> Iterator[Finding]:
    for name, found in matrix.after(row).objects.items():
        for symbol in filter(NOT_PROVIDED.fullmatch, found.undefined):
            if (old := matrix.before(row).objects.get(name)) and symbol in old.undefined:
                continue
            _, known = definitions.around(matrix.patch, matrix.context.builder, [symbol])
            folders = {ports.srcarch_of(one.file) for one in known.get(symbol, ())}
            if folders.isdisjoint(["", row.port.srcarch]):
                text = f"undefined reference to {symbol}, which no {row.port.name} kernel provides"
                yield Finding(text, matrix.sources[name])


def _mismatches(matrix: Matrix, row: Row) -> Iterator[Finding]:
    def gist(found: Finding) -> str:
        return found.text.split(": ", 3)[-1]

    for name, found in matrix.after(row).objects.items():
        if now := linking.complaints(found.modpost):
            old = matrix.before(row).objects.get(name)
            known = {*map(gist, linking.complaints(old.modpost if old else ()))}
            yield from (
                replace(one, file=matrix.sources[name]) for one in now if gist(one) not in known
            )


def _linked(matrix: Matrix, doubt: Doubt) -> Result:
    row, builder = doubt.row, matrix.context.builder
    with builder.progress.step(f"linking {row.name}, since {doubt.text}"):
        after = linking.link(builder, row.target, matrix.patch.after)
        if not (found := linking.findings(after)):
            return Result.passed("it links")
        before = linking.link(builder, row.target, matrix.tree_before)
    if new := diagnostics.not_among(linking.findings(before), found):
        reason = f"it does not link{'' if after.error else ' cleanly'} for {row.name}"
        failure = Result.failed(reason, new)
        return showing.in_row(matrix, row, failure, "vmlinux", *_modules(row), log=after.lines)
    if after.error:
        matrix.context.require_no_failure(Link.name, *judging.COMPILERS, up_to=matrix.patch)
        return Result.warned(f"it does not link for {row.name}, nor without the patch", found[:1])
    return Result.passed("it links")


CHECK = Link()
