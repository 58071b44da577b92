"""Where a source file's functions lie in a kernel, for the fault injector's stack filter."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from patchbed.kbuild import symbols
from patchbed.kbuild.kernel import Build
from patchbed.reviews.testing import touched

VMLINUX = "vmlinux"
MOST_BETWEEN = 30  # symbols between two of a file's functions, such as those that macros define
SYSCALL = re.compile(r"^SYSCALL_DEFINE\d\((\w+)", re.MULTILINE)
DECORATION = re.compile(r"^__(?:do|se|x64|arm64|riscv)_(?=sys_)|\..*")


@dataclass(frozen=True)
class Span:
    image: str  # vmlinux, or the name of a module
    start: int  # from the beginning of its text
    end: int

    def __str__(self) -> str:
        return f"{self.image}:{self.start:#x}-{self.end:#x}"


def function_names(source: str) -> frozenset[str]:
    calls = (f"sys_{name}" for name in SYSCALL.findall(source))
    return frozenset([*touched.functions(source), *calls])


def locate(kernel: Build, names: Set[str]) -> Span | None:
    """Find the code of one file's functions. Other files may have some of the same names."""
    return _best_run(kernel, frozenset(names))[1]


def has_file(kernel: Build, image: str, source: str) -> bool:
    """Tell whether an image has a file with this source. Most functions may have been inlined."""
    count, span = _best_run(kernel, names := function_names(source))
    return bool(span and span.image == image and count > len(names) / 8)


def function(kernel: Build, name: str, within: Span) -> Span | None:
    """Return None if the function has been inlined, or does not exist."""
    for (start, symbol), (end, _) in itertools.pairwise(_texts(kernel)[within.image]):
        if symbol == name and within.start <= start < min(end, within.end):
            return Span(within.image, start, end)
    return None


def hull(spans: Sequence[Span]) -> Span:
    """Return a span that has all those in the same image as the first."""
    same = [span for span in spans if span.image == spans[0].image]
    return Span(same[0].image, min(one.start for one in same), max(one.end for one in same))


def modules(kernel: Build) -> dict[str, Path]:
    return {path.stem.replace("-", "_"): path for path in sorted(kernel.modules.rglob("*.ko"))}


Text = list[tuple[int, str]]  # offsets and names, in order. The last one only marks the end.


@functools.cache
def _best_run(kernel: Build, names: frozenset[str]) -> tuple[int, Span | None]:
    runs = (run for image, text in _texts(kernel).items() for run in _runs(image, text, names))
    return max(runs, key=lambda run: run[0], default=(0, None))


def _runs(image: str, text: Text, names: Set[str]) -> Iterator[tuple[int, Span]]:
    """Yield each stretch of text that has some of the functions, after their number."""
    hits = [index for index, (_, name) in enumerate(text[:-1]) if name in names]
    breaks = [n for n in range(1, len(hits)) if hits[n] - hits[n - 1] > MOST_BETWEEN]
    for first, after in itertools.pairwise([0, *breaks, len(hits)] if hits else []):
        yield after - first, Span(image, text[hits[first]][0], text[hits[after - 1] + 1][0])


@functools.cache
def _texts(kernel: Build) -> dict[str, Text]:
    table = sorted(symbols.table(kernel))
    marks = {name: address for address, name in table if name in ("_stext", "_etext")}
    start, end = marks.get("_stext", 0), marks.get("_etext", table[-1][0])
    own = [(address - start, name) for address, name in table if start <= address <= end]
    texts = {name: _text_of(path) for name, path in modules(kernel).items()} | {VMLINUX: own}
    return {
        image: [(at, DECORATION.sub("", name)) for at, name in text if not name.startswith("__pfx")]
        for image, text in texts.items()
    }


def _text_of(module: Path) -> Text:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with module.open("rb") as file:
        elf = ELFFile(file)
        index, table = elf.get_section_index(".text"), elf.get_section_by_name(".symtab")
        if index is None or not isinstance(table, SymbolTableSection):
            return []
        inside = (one for one in table.iter_symbols() if one["st_shndx"] == index)
        found = [(one["st_value"], one.name) for one in inside if one["st_size"]]
        return [*sorted(found), (elf.get_section(index)["sh_size"], "")]
