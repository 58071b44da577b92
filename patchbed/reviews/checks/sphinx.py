"""Which of Sphinx's warnings are new in the pages that a patch concerns."""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import state, steps
from patchbed.kbuild.builder import Builder
from patchbed.reviews import linters
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.files import manual, toolbox
from patchbed.reviews.files.manual import TOP, Manual
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.source import search
from patchbed.source.hunks import FileChange
from patchbed.source.tree import Tree

CONFIG, ABI, SPECS = f"{TOP}conf.py", f"{TOP}ABI/", f"{TOP}netlink/specs/"
# These are always the base's: the configuration, the extensions, and all that those load or run.
RULES = (
    *(CONFIG, f"{TOP}sphinx/", "tools/docs/", "tools/lib/python/", "tools/net/ynl/pyynl/"),
    *("scripts/kernel-doc", "scripts/lib/", "scripts/get_abi.", "scripts/get_feat."),
)
MOST_OTHERS = 12  # of the pages that the patch leaves alone
MOST_AT_ONCE = 40  # so that each run ends within the limit on any script
COMMENT = re.compile(r"^[ \t]*/\*\*\s.*?\*/", re.MULTILINE | re.DOTALL)
# A warning in a kernel-doc comment has the place of the directive, and then that of the comment.
PLACE = re.compile(r"(?:WARNING: )?(?:\./)?([\w./+,-]+):(?:(\d+):?|:)? ")
UNDEFINED = re.compile(r"undefined label: '(.*)'")
UNLISTED = "WARNING: document isn't included in any toctree"


@dataclass(frozen=True)
class Request:
    pages: Sequence[str]
    sources: Sequence[str]  # Other files' kernel-doc comments and ABI descriptions are left out.
    labels: Sequence[
        tuple[str, str, bool]
    ]  # of the other pages: name, page, whether it has a title


class Sphinx(Check[Patch]):
    name = "Sphinx"
    stage = Stage.FILES
    rank = 4

    def command(self, patch: Patch, result: Result) -> list[str]:
        pages = (file.split("/") for file in result.files if _is_page(file))
        books = dict.fromkeys(parts[1] for parts in pages if len(parts) > 2)
        return ["make", *([f"SPHINXDIRS={' '.join(books)}"] if books else []), "htmldocs"]

    def reads(self, patch: Patch, file: str) -> bool:
        return _is_page(file) and bool(toolbox.has(patch.before, CONFIG))

    def why(self, patch: Patch, plan: Plan) -> str | None:
        if not toolbox.has(plan.submission.base, CONFIG):
            return None
        if any(_is_page(one.path) or _is_page(one.old_path) for one in patch.changes):
            return "it changes pages of the manual"
        return "the manual shows text that it changes" if _showing(patch) else None

    def run(self, patch: Patch, context: Context) -> Result:
        base, builder = context.submission.base, context.builder
        before = context.once(_manual, patch.before)
        after = Manual(patch.after, like=before)
        own, sources = list(filter(_is_page, patch.files)), _sources(patch)
        others = [page for page in _others(patch, before, after, sources) if page not in own]
        pages = [*own, *others[:MOST_OTHERS]]

        new = _warnings(after, pages, sources, base, builder)
        if new:
            old_pages = linters.old_names(patch, pages)
            old_pages += [one.old_path for one in patch.changes if not one.path]  # Text may move.
            old_sources = [*sources, *linters.old_names(patch, sources)]
            old = _warnings(before, old_pages, old_sources, base, builder)
            new = linters.not_before(patch, old, new)
        new = [one for one in new if not _is_generated(one, after)]
        new = context.unreported(patch, new, "kernel-doc", "ABI docs")
        new += _unlisted(patch, before, after, context.submission.whole.after)

        note = f" in {counted(len(pages), 'page')}"
        if len(others) > MOST_OTHERS:
            note += f", of {len(own) + len(others)} that it may affect"
        return linters.outcome(new, note).having_read(own)


def _is_page(file: str) -> bool:
    return file.startswith(TOP) and file.endswith(".rst")


def _manual(context: Context, tree: Tree) -> Manual:
    base = context.submission.base
    return Manual(tree, None if tree is base else context.once(_manual, base))


def _is_shown(patch: Patch, change: FileChange) -> bool:
    """Tell whether a change would alter a page that has the file in it."""
    if change.old_path != change.path or change.path.startswith(TOP):
        return True
    if not change.path.endswith((".c", ".h", ".S", ".rs")):
        return False
    return COMMENT.findall(patch.read_old(change)) != COMMENT.findall(patch.read(change.path))


@functools.lru_cache(maxsize=512)
def _shown(patch: Patch) -> list[str]:
    changes = (one for one in patch.changes if _is_shown(patch, one))
    return sorted({name for one in changes for name in (one.old_path, one.path) if name})


@functools.lru_cache(maxsize=512)
def _showing(patch: Patch) -> list[str]:
    """Return the pages that are made from other files which a patch changes."""
    files, tree = _shown(patch), patch.after
    found = _naming(tree, files)
    kinds = {file.removeprefix(ABI).partition("/")[0] for file in files if file.startswith(ABI)}
    if kinds:
        lines = search.matching(tree, r"^\.\. kernel-abi::", manual.PAGES)
        found += [line.file for line in lines if posixpath.basename(line.text.split()[-1]) in kinds]
    specs = [file for file in patch.files if file.startswith(SPECS) and file.endswith(".yaml")]
    return [*found, *(specs if specs and toolbox.has(tree, f"{TOP}sphinx/parser_yaml.py") else ())]


def _naming(tree: Tree, files: Sequence[str]) -> list[str]:
    return [
        line.file
        for line in search.containing(tree, map(posixpath.basename, files), manual.PAGES)
        if (one := manual.DIRECTIVE.search(line.text))
        and manual.named_by(line.file, one[1], one[2]) in files
    ]


def _sources(patch: Patch) -> list[str]:
    """Return the files that a patch changes, and those whose kernel-doc directives it changes."""
    found = {*_shown(patch)}
    for change in (one for one in patch.changes if _is_page(one.path)):
        text = patch.read(change.path)
        for one in re.finditer(r"\.\. +kernel-doc:: *(\S+).*\n(?:[ \t]+\S.*\n)*", text):
            first = text.count("\n", 0, one.start()) + 1
            last = first + one[0].count("\n")
            if any(hunk.new.start <= last and hunk.new.stop > first for hunk in change.hunks):
                found.add(posixpath.normpath(one[1]))
    return sorted(found)


def _others(patch: Patch, before: Manual, after: Manual, sources: Sequence[str]) -> list[str]:
    """Return the pages that refer to what is gone, or that show the same files."""
    gone = before.labels.keys() - after.labels.keys(), before.pages.keys() - after.pages.keys()
    sharing = (page for page, one in after.pages.items() if not one.includes.isdisjoint(sources))
    pages = dict.fromkeys([*after.referring_to(*gone), *_showing(patch), *sharing])
    return sorted(pages, key=lambda page: page.startswith(f"{TOP}translations/"))


def _warnings(
    outline: Manual, pages: Sequence[str], sources: Sequence[str], base: Tree, builder: Builder
) -> list[Finding]:
    driver, found = toolbox.Driver.of("sphinx_pages", toolbox.SPHINX, builder), list[Finding]()
    for start in range(0, len(pages), MOST_AT_ONCE):
        some = pages[start : start + MOST_AT_ONCE]
        places = ((label, *place) for label, places in outline.labels.items() for place in places)
        labels = sorted(place for place in places if place[1] not in some)
        entry = _read(driver, Request(some, sources, labels), outline.tree, base, builder)
        found += map(_finding, state.read(entry / "warnings", list[str]))
    return list(dict.fromkeys(found))


@steps.cached("checks")
def _read(
    entry: Path, driver: toolbox.Driver, request: Request, tree: Tree, base: Tree, builder: Builder
) -> None:
    with (
        builder.progress.step("running Sphinx", often_quick=True),
        toolbox.checked_out(builder, tree, base, RULES) as top,
    ):
        state.save(entry / "warnings", driver.ask(request, list[str], cwd=top, trust=tree.trust))


def _finding(warning: str) -> Finding:
    file, line = "", 0
    while place := PLACE.match(warning):
        if "/" not in place[1]:
            break
        file, line, warning = place[1], int(place[2] or 0), warning[place.end() :]
    if file.startswith("ABI/") or (file and not file.startswith(TOP) and "ABI/" in file):
        file = ABI + file.partition("ABI/")[2]
    # What follows an empty line is the markup that it could not parse.
    return Finding("\n".join(warning.partition("\n\n")[0].splitlines()[:4]), file, line)


def _is_generated(found: Finding, outline: Manual) -> bool:
    """Tell whether a warning is about a label that comes from a file which Sphinx has not read."""
    if not (undefined := UNDEFINED.search(found.text)):
        return False
    label = undefined[1]
    families = (Path(file).stem for file in outline.files if file.startswith(SPECS))
    names = {name for family in families for name in (family, family.replace("_", "-"))}
    prefixes = "abi_", *(f"{name}-" for name in names), *(f"netlink-{name}" for name in names)
    if label == "maintainers" or label.startswith(prefixes):
        return True
    included = {file for page in outline.pages.values() for file in page.includes}
    globs = (file for file in included if re.fullmatch(r"\w[\w./+-]*(?<!\.rst)", file))
    lines = search.matching(outline.tree, r"DOC:|\.\. _", *globs)
    pattern = re.compile(rf"(DOC: *|\.\. _){re.escape(label)}:?\s*$", re.IGNORECASE)
    return any(pattern.search(line.text) for line in lines)


def _unlisted(patch: Patch, before: Manual, after: Manual, last: Tree) -> Iterator[Finding]:
    """A later patch may add the page to a toctree."""
    old = before.unlisted()
    new = {page for page in after.unlisted() if old.isdisjoint(linters.old_names(patch, [page]))}
    if new:
        yield from (
            Finding(UNLISTED, page) for page in sorted(new & Manual(last, after).unlisted())
        )


CHECK = Sphinx()
