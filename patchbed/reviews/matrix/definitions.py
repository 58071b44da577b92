"""Where the tree's text defines and exports some symbols. A macro may hide either."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed.kbuild.builder import Builder
from patchbed.reviews.matrix import declarations
from patchbed.reviews.matrix.searching import search
from patchbed.reviews.patches import NOT_THE_KERNEL, Patch, in_kernel
from patchbed.source.repo import Match
from patchbed.source.tree import Tree

EXPORT = re.compile(r'EXPORT_\w+\(\s*(\w+)\s*(?:,\s*"?([\w:,*-]+))?')
ASSEMBLY = re.compile(r"(?:SYM_\w*START\w*|SYM_DATA|ENTRY|_GLOBAL\w*|LEAF)\(\s*(\w+)")
PROTOTYPE = re.compile(r"[^{=]*[a-z*] *\w\([^{]*\);\s*$")
DEFAULT_NAMESPACE = re.compile(r"DEFAULT_SYMBOL_NAMESPACE\W+(\w+)")


@dataclass(frozen=True)
class Definition:
    """A line that defines a symbol, or one that exports it."""

    file: str
    line: int
    is_export: bool
    is_init: bool
    named_namespace: str

    def namespace(self, tree: Tree) -> str:
        files = self.file, str(PurePosixPath(self.file).with_name("Makefile"))
        usual = (DEFAULT_NAMESPACE.search(tree.repo.read(tree.id, file)) for file in files)
        return self.named_namespace or next((found[1] for found in usual if found), "")


Definitions = dict[str, list[Definition]]  # by symbol


def around(
    patch: Patch, builder: Builder, symbols: Collection[str]
) -> tuple[Definitions, Definitions]:
    """Return them as they are before a patch, and after it."""
    pattern = rf"^(?!static|extern)(?=[A-Za-z_]).*\b(?:{'|'.join(sorted(symbols))})\b.*"
    after = search(builder, patch.after, pattern, ["**/*.c", "**/*.S"])
    before = [match for match in after if match.file not in patch.files]
    for change in (one for one in patch.changes if in_kernel([one.old_path], ".c", ".S")):
        lines = enumerate(patch.read_old(change).split("\n"), start=1)
        before += (Match(change.old_path, n, text) for n, text in lines if re.match(pattern, text))
    return _by_symbol(before, symbols), _by_symbol(after, symbols)


def _by_symbol(matches: Iterable[Match], symbols: Collection[str]) -> Definitions:
    found = defaultdict(list)
    for match in (match for match in matches if not match.file.startswith(NOT_THE_KERNEL)):
        export, is_init = EXPORT.match(match.text), bool(re.search(r"\b__init", match.text))
        namespace = export[2] or "" if export else ""
        for name in (name for name in _defined(match.text) if name in symbols):
            found[name].append(Definition(match.file, match.line, bool(export), is_init, namespace))
    return dict(found)


def _defined(line: str) -> Iterator[str]:
    if found := EXPORT.match(line) or ASSEMBLY.match(line):
        yield found[1]
    elif re.match(r"[A-Z_]*DEFINE_\w+\(", line):
        yield from re.findall(r"\w+", line)
    elif not PROTOTYPE.match(line):
        yield from declarations.global_on_lines(re.sub(r" __(?!\w+\()\w+", "", line), [1])
