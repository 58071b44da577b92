"""What `make dt_binding_check` newly says of the bindings that a patch concerns."""

import functools
import re
from collections.abc import Iterator, Mapping

from patchbed.reviews import linters
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.files import bindings, boards, dtc, schemas, toolbox
from patchbed.reviews.files.boards import Board, Part
from patchbed.reviews.linters import Remarks
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source import search
from patchbed.source.tree import Tree

RULES = f"{schemas.FOLDER}/.yamllint", "scripts/dtc/dt-check-style"
MOST_OTHERS = 12  # of the bindings that the patch leaves alone


class DtBindingCheck(Check[Patch]):
    name = "dt_binding_check"
    stage = Stage.FILES
    rank = 2

    def command(self, patch: Patch, result: Result) -> list[str]:
        files = ":".join(filter(schemas.is_binding, result.files))
        return ["make", self.name, *([f"DT_SCHEMA_FILES={files}"] if files else [])]

    def reads(self, patch: Patch, file: str) -> bool:
        return schemas.is_binding(file) and _has_tools(patch.before)

    def why(self, patch: Patch, plan: Plan) -> str | None:
        if not (bindings.changed(patch) or _headers(patch)) or not _has_tools(plan.submission.base):
            return None
        return "it changes bindings" if bindings.changed(patch) else "examples may use its headers"

    def run(self, patch: Patch, context: Context) -> Result:
        own = list(filter(schemas.is_binding, patch.files))
        others = [file for file in _others(patch) if file not in own]
        if not (files := [*own, *others[:MOST_OTHERS]]) and not bindings.changed(patch):
            return Result.moot("no example includes its headers")
        examples = dict[str, dict[str, str]]()  # for each tree's id, the blob of each binding
        read = functools.partial(_remarks, context, examples)
        result = linters.judge(self.name, read, patch, files, context)
        if not result.ok:
            return result

        now = examples.get(patch.after.id, {})
        new = [*result.findings, *_in_examples(patch, context, now, examples)]
        new += _conflicts(patch, context) if own else []
        note = f" in {counted(len(files), 'binding')}"
        if len(others) > MOST_OTHERS:
            note += f", of {len(own) + len(others)} that it may affect"
        return linters.outcome(new, note).having_read(own)


def _has_tools(tree: Tree) -> bool:
    return len(tree.repo.entries(tree.id, [schemas.MAKEFILE, dtc.PARSER])) == 2


def _headers(patch: Patch) -> list[str]:
    """Return the old headers from which a patch takes a line. A new macro breaks no example."""
    changes = (one for one in patch.changes if one.removed or one.old_path != one.path)
    return [one.old_path for one in changes if one.old_path.startswith(f"{boards.HEADERS}/")]


def _others(patch: Patch) -> list[str]:
    """Return the bindings that refer to a changed one, or whose examples use what is changed."""
    names = [f"<{header.removeprefix('include/')}>" for header in _headers(patch)]
    includers = [line.file for line in search.containing(patch.after, names, bindings.GLOB)]
    change = bindings.Change.of(patch)
    groups = change.referrers, change.users(patch.after, bindings.GLOB), includers
    return list(filter(schemas.is_binding, boards.in_turn(groups)))


def _remarks(
    context: Context, examples: dict[str, dict[str, str]], tree: Tree, files: list[str]
) -> Remarks:
    """Check each binding alone, and compile its examples. Their blobs are added to `examples`."""
    builder, base = context.builder, context.submission.base
    driver = toolbox.Driver.of("dt_bindings", toolbox.DTSCHEMA, builder)
    with toolbox.checked_out(builder, tree, base, RULES) as top:
        said, texts = driver.ask(files, tuple[Remarks, dict[str, str]], cwd=top, trust=tree.trust)

    flags = tuple(re.findall(r"-W[\w-]+", base.repo.read(base.id, schemas.MAKEFILE)))
    sources = {file: file.removesuffix(".yaml") + ".example.dts" for file in texts}
    wanted = [Board(file, (Part(source, flags),)) for file, source in sources.items()]
    compiled = dtc.compile_boards(
        wanted, tree, base, builder, {sources[f]: texts[f] for f in texts}
    )
    examples[tree.id] = {file: one.blob for file, one in compiled.items() if one.blob}

    def placed(file: str, found: Finding) -> Finding:
        is_own = found.file == sources[file]
        line = _line(tree.repo.read(tree.id, file), texts[file], found.line) if is_own else 0
        return Finding(f"example: {found.text if is_own else found}", file, line)

    errors = [placed(file, found) for file, one in compiled.items() for found in one.errors]
    warnings = [placed(file, found) for file, one in compiled.items() for found in one.warnings]
    return Remarks((*said.errors, *errors), (*said.complaints, *warnings))


def _line(binding: str, example: str, number: int) -> int:
    """Return the line of a binding that became a line of its examples' source, or 0."""
    before = [line.strip() for line in example.split("\n")[:number]]
    lines = [line.strip() for line in binding.split("\n")]

    def agreement(end: int) -> int:
        pairs = enumerate(zip(reversed(lines[:end]), reversed(before), strict=False))
        return next((count for count, (ours, theirs) in pairs if ours != theirs), end)

    best = max(range(1, len(lines) + 1), key=agreement)
    return best if agreement(best) else 0


def _in_examples(
    patch: Patch, context: Context, now: Mapping[str, str], examples: dict[str, dict[str, str]]
) -> Iterator[Finding]:
    def validate(tree: Tree, blobs: Mapping[str, str]) -> dict[str, list[schemas.Complaint]]:
        names = {file: file.removesuffix(".yaml") + ".example.dtb" for file in blobs}
        jobs = [schemas.Job(names[file], blob) for file, blob in blobs.items()]
        found = schemas.validate(jobs, tree, context.submission.base, context.builder)
        return dict(zip(blobs, found, strict=True))

    after = {file: found for file, found in validate(patch.after, now).items() if found}
    old_files = linters.regular(patch.before, linters.old_names(patch, [*after]))
    if old_files and patch.before.id not in examples:
        _remarks(context, examples, patch.before, old_files)
    blobs = examples.get(patch.before.id, {})
    before = validate(patch.before, {file: blobs[file] for file in old_files if file in blobs})
    for file, found in after.items():
        old = (one for name in linters.old_names(patch, [file]) for one in before.get(name, ()))
        yield from (Finding(one.text, file) for one in schemas.not_before(old, found))


def _conflicts(patch: Patch, context: Context) -> list[Finding]:
    def of(tree: Tree) -> list[Finding]:
        messages = schemas.conflicts(tree, context.submission.base, context.builder)
        parts = (message.partition(": ") for message in messages)
        return [Finding(b, a) if schemas.is_binding(a) else Finding(a + x + b) for a, x, b in parts]

    now = of(patch.after)
    return now and linters.not_before(patch, of(patch.before), now)


CHECK = DtBindingCheck()
