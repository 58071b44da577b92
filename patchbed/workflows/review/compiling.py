"""Whether each patch builds without the later ones, and whether its code was all compiled."""

import contextlib
import dataclasses
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import state, steps
from patchbed.errors import BadInput, Error
from patchbed.kbuild import cmd_files, tree_tools
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kbuild.tree_tools import Tool
from patchbed.kconfig.fragments import Config
from patchbed.source import commits
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed
from patchbed.workflows.review import diagnostics, gaps, linting, modules, option_off
from patchbed.workflows.review.gaps import Gap
from patchbed.workflows.review.linting import Output
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workflows.review.step import NOT_THE_KERNEL, Step

BUILD = "build"
LINTERS = linting.W1, linting.SPARSE
FORMAT = 3  # Raise it when Evidence changes, so that older cache entries are not read.

# A program crashed, or is not on PATH. A missing script of the tree would have a slash.
BROKEN_TOOL = re.compile(
    r"^\S.*(internal compiler error|Segmentation fault|: [\w.+-]+: (command )?not found$)", re.M
)


@dataclass
class Evidence:
    """What the compilers made of a tree that builds."""

    gaps: list[Gap] = field(default_factory=list)
    lint_before: dict[str, Output] = field(default_factory=dict)  # by linter
    lint_after: dict[str, Output] = field(default_factory=dict)
    objects: list[str] = field(default_factory=list)  # through which its files were checked
    modules: list[str] = field(default_factory=list)  # that any of those is a part of
    tristates: list[str] = field(default_factory=list)  # options that could make modules of others

    @property
    def worth_caching(self) -> bool:
        """Not if a tool failed: the user may repair it and try again."""
        outputs = (*self.lint_before.values(), *self.lint_after.values())
        failed = any(output.error for output in outputs) or any(gap.error for gap in self.gaps)
        sparse = self.lint_after.get(linting.SPARSE)
        return not failed and (sparse is None or sparse.ran_sparse)


def examine(
    step: Step, builder: Builder, target: Target, *, earlier: Tree, keep: bool
) -> Evidence | Error:
    """Build the tree of one patch, and `keep` its kernel if that will boot. Or else return why.

    `earlier` is the tree before the patch, as leading() has it: no later patch has a say in it.
    """
    sparse = tree_tools.sparse(step.after, builder.debian, builder.progress)
    working = sparse if linting.sparse_version(sparse) else None
    try:
        return _loaded(lambda: _examined(builder, target, step, Unkeyed((earlier, keep)), working))
    except Error as error:
        return error


@steps.cached("checks", version=FORMAT)
def _examined(
    entry: Path,
    builder: Builder,
    target: Target,
    step: Step,
    how: Unkeyed[tuple[Tree, bool]],
    sparse: Tool | None,
) -> None:
    (earlier, keep), files = how.value, step.files(".c", ".h")
    old = _loaded(lambda: _linted(builder, target.lenient(), earlier, files, sparse))
    _save(entry, _gather(step, builder, target, old, sparse=sparse, keep=keep))


@steps.cached("checks", version=FORMAT)
def _linted(
    entry: Path, builder: Builder, target: Target, tree: Tree, files: list[str], sparse: Tool | None
) -> None:
    _save(entry, _lint(tree, builder, target, files, sparse=sparse))


@steps.cached("checks", version=FORMAT)
def _gaps_at_the_end(
    entry: Path, builder: Builder, target: Target, start: Tree, last: Tree, wanted: gaps.Lines
) -> None:
    _check_out(builder, start)
    with builder.configured(target, last) as kbuild:
        builder.compile(kbuild)
        found = gaps.find(kbuild, last, wanted)
    _save(entry, Evidence(option_off.compile_gaps(builder, target, start, last, found)))


def close_gaps(results: Mapping[Step, Evidence | Error], builder: Builder, target: Target) -> None:
    """Drop the gaps that the whole series compiles: a later patch may wire a file in."""
    *earlier, last = results
    gapped = {s: r for s in earlier if isinstance(r := results[s], Evidence) and r.gaps}
    if not gapped or isinstance(results[last], Error):
        return
    places = _places_at_the_end(gapped, last)
    wanted = defaultdict(list)
    for file, line in places.values():
        wanted[file].append(line)
    start = next(iter(gapped)).before
    ending = _loaded(lambda: _gaps_at_the_end(builder, target, start, last.after, wanted))
    at_the_end = {(gap.file, line): gap for gap in ending.gaps for line in gap.lines}
    for step, evidence in gapped.items():
        left = []
        for gap in evidence.gaps:
            ends = {line: places.get((step.commit, gap.file, line)) for line in gap.lines}
            still = {line: at_the_end[end] for line, end in ends.items() if end in at_the_end}
            if gap.error or (gap.condition and not any(ends.values())):
                left.append(gap)  # It has failed already, or none of its lines reaches the end.
                continue
            for final, lines in itertools.groupby(still, key=still.__getitem__):
                left.append(dataclasses.replace(final, file=gap.file, lines=list(lines)))
        evidence.gaps = left


def judge(
    step: Step, result: Evidence | Error, config: Config, base_builds: Callable[[], bool]
) -> list[Check]:
    if isinstance(result, Evidence):
        build = _judge_gaps(result.gaps, asked={option.name for option in config.extra})
        return [build, *linting.judge(result.lint_before, result.lint_after)]
    build = _judge_failure(result, base_builds)
    reason = "the kernel was not built"
    linters = LINTERS if step.files(".c", ".h") else ()
    return [build, *(Check(n, Status.NOT_RUN, reason, at_fault=build.at_fault) for n in linters)]


def _judge_failure(error: Error, base_builds: Callable[[], bool]) -> Check:
    text = error.error if isinstance(error, BuildFailed) else str(error)
    findings = (diagnostics.first_error(text),)
    if not isinstance(error, BuildFailed | BadInput) or BROKEN_TOOL.search(text):
        return Check(BUILD, Status.NOT_RUN, "a build tool failed", findings, Culprit.HOST)
    if not base_builds():
        reason = "it does not build, but neither does the base"
        return Check(BUILD, Status.NOT_RUN, reason, findings, Culprit.BASE)
    return Check(BUILD, Status.FAILED, "it does not build", findings, Culprit.SERIES)


def _judge_gaps(found: Sequence[Gap], asked: Set[str]) -> Check:
    """`asked` are the options that the user named, and those that the review found a way to."""
    if not found:
        return Check(BUILD, Status.PASSED, "it builds and links")
    findings = tuple(finding for gap in found for finding in _describe(gap))
    if any(gap.error and not gap.error_is_old for gap in found):
        reason = "it does not build with an option off"
        return Check(BUILD, Status.FAILED, reason, findings, Culprit.SERIES)
    lines = counted(sum(len(gap.lines) for gap in found), "added line")
    if not any(g.error or asked & {*g.turn_on} or g.file.startswith(NOT_THE_KERNEL) for g in found):
        reason = f"it builds, but no config was found that compiles {lines} of code"
        return Check(BUILD, Status.WARNED, reason, findings)
    reason = f"it builds, but this config does not compile {lines} of code"
    options = dict.fromkeys(name for gap in found for name in gap.turn_on)
    flags = " ".join(f"--config CONFIG_{name}=y" for name in options)
    advice = f"Add {flags}" if flags else "If some config compiles them, use --config or --arch."
    # A series names the options that its code needs, in its config fragment.
    at_fault = Culprit.BASE if all(gap.error for gap in found) else Culprit.SERIES
    return Check(BUILD, Status.NOT_RUN, reason, findings, at_fault, advice)


def _describe(gap: Gap) -> Iterator[Finding]:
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
    """Such as "line 4" or "lines 4-6, 9"."""
    groups = itertools.groupby(enumerate(lines), key=lambda pair: pair[1] - pair[0])
    runs = [[line for _, line in group] for _, group in groups]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    if len(texts) > 6:
        return f"{len(lines)} lines from {lines[0]} to {lines[-1]}"
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(texts)}"


def _gather(
    step: Step, builder: Builder, target: Target, old: Evidence, *, sparse: Tool | None, keep: bool
) -> Evidence:
    """`old` is what _lint() gave for the tree before the patch."""
    files, added, evidence = step.files(".c", ".h"), gaps.added_code(step), Evidence()
    objects: dict[str, str] | None = None

    def inspect(kbuild: Kbuild) -> None:
        nonlocal objects
        evidence.gaps = gaps.find(kbuild, step.after, added)
        objects = linting.choose_objects(kbuild, files, prefer=old.objects)
        evidence.objects = list(objects)
        evidence.lint_after = linting.run(kbuild, evidence.objects, sparse=sparse)
        evidence.modules = modules.names(kbuild, objects)
        evidence.tristates = modules.options(kbuild, objects.values())

    _check_out(builder, step.before)
    if keep:  # First, since the linters leave it to be linked again.
        builder.build(target, step.after, on_compiled=inspect)
    if objects is None:
        with builder.configured(target, step.after) as kbuild:
            builder.compile(kbuild)
            inspect(kbuild)

    # The object tree may not have shown beforehand which old files use the patch's.
    if objects:
        old_sources = step.before.repo.entries(step.before.id, objects.values())
        wanted = [name for name, source in objects.items() if source in old_sources]
        if not {*wanted} <= {*old.objects}:
            old = _lint(step.before, builder, target.lenient(), files, wanted, sparse=sparse)
    evidence.lint_before = old.lint_after
    evidence.gaps = option_off.compile_gaps(builder, target, step.before, step.after, evidence.gaps)
    return evidence


def _lint(
    tree: Tree,
    builder: Builder,
    target: Target,
    files: list[str],
    objects: Sequence[str] = (),
    *,
    sparse: Tool | None,
) -> Evidence:
    """The objects that were checked in the tree before a patch, and the linters' output."""
    if files:
        # If that tree cannot be configured, it is no fault of this patch. It has no old warnings.
        with (
            contextlib.suppress(BuildFailed, BadInput),
            builder.configured(target, tree) as kbuild,
        ):
            objects = objects or list(linting.choose_objects(kbuild, files))
            outputs = linting.run(kbuild, objects, sparse=sparse)
            cmd_files.remove(
                kbuild.files, *objects
            )  # Or one that the config leaves out could look built.
            return Evidence(lint_after=outputs, objects=list(objects))
    return Evidence(objects=list(objects))


def _check_out(builder: Builder, tree: Tree) -> None:
    """The next checkout then writes the changed files anew, which gaps.find() relies on."""
    with tree.repo.locked(builder.progress), contextlib.suppress(BadInput):
        builder.check_out(tree)


def _places_at_the_end(
    gapped: Mapping[Step, Evidence], last: Step
) -> dict[tuple[str, str, int], tuple[str, int]]:
    """By commit, file and line: the file and line that it has after the last patch."""
    lines = {
        (step.commit, gap.file, line)
        for step, evidence in gapped.items()
        for gap in evidence.gaps
        for line in gap.lines
    }
    repo, first = last.after.repo, next(iter(gapped))
    files = repo.changed_files(f"{first.commit}^", last.commit, deleted=False)
    return {
        origin: (file, blamed.line)
        for file in files
        if file.endswith(gaps.CODE)
        for blamed in commits.blame(repo, last.commit, file)
        if (origin := (blamed.commit, blamed.original_file, blamed.original_line)) in lines
    }


class _NotCached(Exception):
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence


def _save(entry: Path, evidence: Evidence) -> None:
    if not evidence.worth_caching:
        raise _NotCached(evidence)
    state.save(entry / "evidence", evidence)


def _loaded(step: Callable[[], Path]) -> Evidence:
    try:
        return state.read(step() / "evidence", Evidence)
    except _NotCached as uncached:
        return uncached.evidence
