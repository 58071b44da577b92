"""Whether the boards that a patch concerns compile, and what `make dtbs_check` newly says."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from patchbed import sandbox
from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.reviews import linters
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.files import bindings, boards, dtc, schemas, toolbox
from patchbed.reviews.files.boards import Board, Boards
from patchbed.reviews.files.dtc import Compiled
from patchbed.reviews.obstacles import Blocked
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Culprit, Finding, Result, counted
from patchbed.source.tree import Tree

MOST_COMPILED = 40  # unless it takes more to compile each changed file once
MOST_FOR_BINDINGS = 8
MOST_VALIDATED = 8


@dataclass(frozen=True)
class Pair:
    """A board with the patch, and what it is compared with."""

    board: Board
    now: Compiled
    old: Compiled | None  # For a new board, that is its nearest relative, if it has one.
    is_new: bool


class DtbsCheck(Check[Patch]):
    name = "dtbs_check"
    stage = Stage.FILES
    rank = 3

    def command(self, patch: Patch, result: Result) -> list[str]:
        places = [file.split("/", 4) for file in result.files if "/boot/dts/" in file]
        if not places:
            return []
        own = (name for _, arch, _, _, name in places if arch == places[0][1])
        blobs = [f"{name[:-1]}b" for name in own if name.endswith(".dts")] or ["dtbs"]
        config = f"ARCH={places[0][1]}", "KCONFIG_CONFIG=repro.config", "allmodconfig"
        return ["make", *config, "CHECK_DTBS=y", *blobs]

    def reads(self, patch: Patch, file: str) -> bool:
        is_source = boards.SOURCE.fullmatch(file) and PLAIN_PATH.fullmatch(file)
        return bool(
            (is_source or boards.is_makefile(file)) and toolbox.has(patch.before, dtc.PARSER)
        )

    def why(self, patch: Patch, plan: Plan) -> str | None:
        if _inputs(patch) or _makefiles(patch):
            reason = "it changes device trees"
        elif bindings.changed(patch):
            reason = "boards may use its bindings"
        else:
            return None
        return reason if toolbox.has(plan.submission.base, dtc.PARSER) else None

    def run(self, patch: Patch, context: Context) -> Result:
        before, after, last = (
            context.once(_boards, tree)
            for tree in (patch.before, patch.after, context.submission.whole.after)
        )
        makefiles = _makefiles(patch)
        if not (parsed := linters.judge(self.name, _parse_makefiles, patch, makefiles, context)).ok:
            return parsed
        if missing := _without_source(patch, before, after):
            return Result.failed("a Makefile lists a device tree that has no source", missing)
        change = bindings.Change.of(patch)
        if any(one.patch == patch.number for one in context.failures("dt_binding_check")):
            raise Blocked(patch)  # Each board would only lack the binding.
        chosen, total = _chosen(patch, change, before, after)
        pairs = _compiled(chosen, patch, before, after, context)
        if problem := _errors(pairs, patch, after, context):
            return problem

        # Without a blob from before the patch, old complaints cannot be told from new ones.
        sound = [
            one for one in pairs if one.now.blob and (one.is_new or (one.old and one.old.blob))
        ]
        old = dict.fromkeys(found for one in sound if one.old for found in one.old.warnings)
        now = dict.fromkeys(found for one in sound for found in one.now.warnings)
        new = [*linters.not_before(patch, [*old], [*now]), *_unlisted(patch, last)]
        differing = _differing(sound, change, context.submission.base)
        new += _complaints(differing[:MOST_VALIDATED], patch, change, context)

        compiled = {file for one in pairs if one.now.blob for file in after.sources(one.board)}
        # A SoC's file often comes a patch before its first board.
        later = (file for file in _inputs(patch) if not any(after.using(file)))
        read = {*patch.files} & {*compiled, *makefiles, *(f for f in later if any(last.using(f)))}
        if not (pairs or new):
            return Result.moot("no board uses its files yet").having_read(sorted(read))
        note = f" in {counted(len(pairs), 'board')}"
        note += f", of {total} that it may affect" if total > len(pairs) else ""
        if len(differing) > MOST_VALIDATED:
            note += f"; only {MOST_VALIDATED} of them were validated against the bindings"
        return linters.outcome(new, note).having_read(sorted(read))


def _boards(context: Context, tree: Tree) -> Boards:
    return Boards(tree)


def _names(patch: Patch) -> list[str]:
    return list(dict.fromkeys(n for one in patch.changes for n in (one.path, one.old_path) if n))


def _inputs(patch: Patch) -> list[str]:
    return list(filter(boards.is_input, _names(patch)))


def _makefiles(patch: Patch) -> list[str]:
    return list(filter(boards.is_makefile, patch.files))


def _parse_makefiles(tree: Tree, files: list[str]) -> linters.Remarks:
    errors = []
    with linters.extracted(tree, files) as top:
        for file in files:
            command = "make", "--dry-run", f"--file={file}", "--eval=parsed:;it parses", "parsed"
            status, output = sandbox.attempt(command, cwd=top, trust=tree.trust)
            if error := re.search(r"^\S+:(\d+): \*\*\* (.*)", output, re.MULTILINE):
                errors.append(Finding(error[2], file, int(error[1])))
            elif status or "it parses" not in output:
                raise linters.failure("make", status, output)
    return linters.Remarks(tuple(errors))


def _without_source(patch: Patch, before: Boards, after: Boards) -> list[Finding]:
    def missing(tree: Boards, folder: str) -> set[str]:
        makefile = tree.makefile(folder)
        blobs = (blob for target in makefile.targets for blob in makefile.primitives(target))
        return {blob for blob in blobs if not tree.has(boards.source_of(blob))}

    folders = {posixpath.dirname(name) for name in _names(patch) if boards.IN_ARCH.match(name)}
    return [
        Finding(f"No rule to make target '{blob}'", f"{folder}/Makefile")
        for folder in sorted(folders)
        for blob in sorted(missing(after, folder) - missing(before, folder))
    ]


def _unlisted(patch: Patch, last: Boards) -> Iterator[Finding]:
    for file in (one.path for one in patch.changes if one.path != one.old_path):
        if file.endswith((".dts", ".dtso")) and boards.IN_ARCH.match(file) and last.has(file):
            makefile = last.makefile(posixpath.dirname(file))
            if makefile.names_all and makefile.targets.keys().isdisjoint(last.using(file)):
                yield Finding("no Makefile lists this device tree, so it is never built", file)


def _chosen(
    patch: Patch, change: bindings.Change, before: Boards, after: Boards
) -> tuple[list[Board], int]:
    """Return the boards to compile, the likeliest to show a fault first, and how many there are."""
    groups = [list(after.using(file)) for file in _inputs(patch)]
    for folder in map(posixpath.dirname, _makefiles(patch)):
        listed = after.makefile(folder).targets
        was_listed = before.makefile(folder).targets
        groups.append(
            [n for n in listed if n not in was_listed or before.board(n) != after.board(n)]
        )
    direct = boards.in_turn(groups)
    users = change.users(patch.after, "arch/*/boot/dts/**")
    indirect = boards.in_turn(
        (name for name in after.using(file) if name.endswith(".dtb")) for file in users
    )
    names = [*direct[: max(MOST_COMPILED, len(groups))], *indirect[:MOST_FOR_BINDINGS]]
    return [*filter(None, map(after.board, dict.fromkeys(names)))], len({*direct, *indirect})


def _compiled(
    chosen: Sequence[Board], patch: Patch, before: Boards, after: Boards, context: Context
) -> list[Pair]:
    renamed = {boards.blob_of(one.path): boards.blob_of(one.old_path) for one in patch.changes}
    same = {one: before.board(renamed.get(one.name) or one.name) for one in chosen}
    # A new board is not to blame for what is wrong with the files that it shares with others.
    olds = {one: same[one] or before.nearest(after.sources(one)) for one in chosen}
    base, builder = context.submission.base, context.builder
    old = dtc.compile_boards(
        [*filter(None, dict.fromkeys(olds.values()))], patch.before, base, builder
    )
    now = dtc.compile_boards(chosen, patch.after, base, builder)
    return [
        Pair(board, now[board.name], old[other.name] if other else None, not same[board])
        for board, other in olds.items()
    ]


def _errors(pairs: Sequence[Pair], patch: Patch, after: Boards, context: Context) -> Result | None:
    def errors(some: Sequence[Pair]) -> list[Finding]:
        found = ((one.board.parts[-1].source, error) for one in some for error in one.now.errors)
        return [*dict.fromkeys(e if e.file else Finding(e.text, source) for source, e in found)]

    def was_broken(one: Pair) -> bool:
        if not one.old or one.old.blob:
            return False
        return not one.is_new or {*one.old.errors} == {*one.now.errors}

    broken = [one for one in pairs if not one.now.blob]
    if new := [one for one in broken if not was_broken(one)]:
        return Result.failed(f"dtc cannot compile {counted(len(new), 'board')}", errors(new))
    read = {file for one in pairs if one.now.blob for file in after.sources(one.board)}
    if needed := [one for one in broken if after.sources(one.board) & {*patch.files} - read]:
        context.require_no_failure(CHECK.name)
        reason = "a board does not compile, nor without the patch"
        return Result.not_run(reason, errors(needed), at_fault=Culprit.BASE)
    return None


def _differing(pairs: Sequence[Pair], change: bindings.Change, base: Tree) -> list[Pair]:
    """Return the boards of which the bindings may say something new."""
    if not toolbox.has(base, schemas.MAKEFILE):
        return []
    real = (one for one in pairs if one.board.has_bindings)
    return [one for one in real if change.files or not one.old or one.old.blob != one.now.blob]


def _complaints(
    pairs: Sequence[Pair], patch: Patch, change: bindings.Change, context: Context
) -> list[Finding]:
    def validate(
        tree: Tree, blobs: Mapping[Pair, tuple[str, str]]
    ) -> dict[Pair, list[schemas.Complaint]]:
        jobs = [_job(one.board.name, *two, change) for one, two in blobs.items()]
        found = schemas.validate(jobs, tree, context.submission.base, context.builder)
        return dict(zip(blobs, found, strict=True))

    blobs = {one: (one.now.blob, one.old.blob if one.old else "") for one in pairs}
    now = validate(patch.after, blobs)
    old = validate(patch.before, {p: (b, a) for p, (a, b) in blobs.items() if b and now[p]})
    findings, told = [], set[tuple[str, str, str]]()
    for pair in pairs:
        for one in schemas.not_before(old.get(pair, ()), now[pair]):
            if not one.faults <= told:  # Boards that share a file share its faults.
                findings.append(Finding(one.text, pair.board.parts[-1].source))
            told |= one.faults
    return findings


def _job(name: str, blob: str, other: str, change: bindings.Change) -> schemas.Job:
    """Validating a whole board is slow, so leave out what must be the same for the other blob."""
    if not change.files:
        return schemas.Job(name, blob, unlike=other)
    return schemas.Job(name, blob, limit=change.schema_ids if blob == other else ())


CHECK = DtbsCheck()
