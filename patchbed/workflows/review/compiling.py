"""Whether each patch builds without the later ones, and whether its code was all compiled."""

import contextlib
import dataclasses
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput, Error
from patchbed.kbuild import tree_tools
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.tree_tools import Tool
from patchbed.kconfig.fragments import Config
from patchbed.source import commits
from patchbed.source.tree import Tree
from patchbed.workflows.review import cmd_files, diagnostics, gaps, linting, modules, option_off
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

    @classmethod
    def from_json(cls, text: str) -> "Evidence":
        saved = json.loads(text)
        before, after = (
            {name: Output(**output) for name, output in saved[side].items()}
            for side in ("lint_before", "lint_after")
        )
        found = [Gap(**gap) for gap in saved["gaps"]]
        return cls(**saved | {"gaps": found, "lint_before": before, "lint_after": after})


def examine(step: Step, builder: Builder, *, earlier: Tree, keep: bool) -> Evidence | Error:
    """Build the tree of one patch, and `keep` its kernel if that will boot. Or else return why.

    `earlier` is the tree before the patch, as leading() has it: no later patch has a say in it.
    """
    confined = builder.confines(step.after)
    sparse = tree_tools.sparse(step.after, builder.debian, builder.progress, confined=confined)
    version = linting.sparse_version(sparse)
    working, files = sparse if version else None, step.files(".c", ".h")

    def gather() -> Evidence:
        key = builder.with_optional().key(earlier, LINTERS, FORMAT, files, version)
        old = _cached(key, lambda: _lint(earlier, builder, files, sparse=working))
        return _gather(step, builder, old, sparse=working, keep=keep)

    try:
        return _cached(builder.key(step.after, BUILD, FORMAT, step.before.id, version), gather)
    except Error as error:
        return error


def close_gaps(results: Mapping[Step, Evidence | Error], builder: Builder) -> None:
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

    def gather() -> Evidence:
        _check_out(builder, start)
        with builder.configured_tree(last.after) as kbuild:
            builder.compile(kbuild)
            found = gaps.find(kbuild, last.after, wanted)
        return Evidence(option_off.compile_gaps(builder, start, last.after, found))

    key = builder.key(last.after, BUILD, FORMAT, start.id, sorted(wanted.items()))
    at_the_end = {(g.file, line): g for g in _cached(key, gather).gaps for line in g.lines}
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
    step: Step, builder: Builder, old: Evidence, *, sparse: Tool | None, keep: bool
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
        builder.build(step.after, on_compiled=inspect)
    if objects is None:
        with builder.configured_tree(step.after) as kbuild:
            builder.compile(kbuild)
            inspect(kbuild)

    # The object tree may not have shown beforehand which old files use the patch's.
    if objects:
        old_sources = step.before.repo.entries(step.before.id, objects.values())
        wanted = [name for name, source in objects.items() if source in old_sources]
        if not {*wanted} <= {*old.objects}:
            old = _lint(step.before, builder, files, wanted, sparse=sparse)
    evidence.lint_before = old.lint_after
    evidence.gaps = option_off.compile_gaps(builder, step.before, step.after, evidence.gaps)
    return evidence


def _lint(
    tree: Tree,
    builder: Builder,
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
            builder.with_optional().configured_tree(tree) as kbuild,
        ):
            objects = objects or list(linting.choose_objects(kbuild, files))
            outputs = linting.run(kbuild, objects, sparse=sparse)
            cmd_files.remove(kbuild, objects)  # Or one that the config leaves out could look built.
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


def _cached(key: str, gather: Callable[[], Evidence]) -> Evidence:
    def fill(entry: Path) -> None:
        if not (evidence := gather()).worth_caching:
            raise _NotCached(evidence)
        (entry / "evidence").write_text(json.dumps(dataclasses.asdict(evidence)))

    try:
        return Evidence.from_json((cache.entry("checks", key, fill) / "evidence").read_text())
    except _NotCached as uncached:
        return uncached.evidence
