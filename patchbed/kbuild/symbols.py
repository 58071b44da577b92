"""A kernel's symbols, and source lines for the addresses in its reports."""

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import sandbox
from patchbed.errors import HostError
from patchbed.kbuild.kbuild import OUTSIDE_MODULES
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.source import user_files

SYMBOL = re.compile(r"^([0-9a-f]+) \S (\S+)$", re.MULTILINE)
LOCATION = re.compile(r"([\w.]+)\+0x([0-9a-f]+)/0x[0-9a-f]+(?: \[(\w+))?")
EXACT = re.compile(r"RIP: |pc : |WARNING: ")  # Other lines have return addresses.
# A path is relative to the object tree. It may have that tree's full path first.
PLACE = re.compile(r"(?:/.*/\.obj-[^/]*/)?(?:\.+/)*(\S+):([1-9]\d*)")
VMLINUX = ""  # in place of a module's name


@dataclass(frozen=True)
class _Symbol:
    section: str  # Empty in vmlinux, whose addresses need none.
    address: int


@functools.cache
def table(kernel: Build) -> list[tuple[int, str]]:
    """The address and name of each symbol."""
    rows = SYMBOL.findall((kernel.path / "System.map").read_text(errors="replace"))
    return [(int(address, 16), name) for address, name in rows]


def annotate(text: str, kernel: Kernel) -> str:
    """Append file and line to each line with a `function+0x1c/0x40` of vmlinux or its modules."""
    if not isinstance(kernel, Build):
        return text
    files = {VMLINUX: kernel.vmlinux, **_by_name(kernel.modules.rglob("*.ko"))}
    return _annotated(text, kernel, files, lambda _, name: name)


def annotate_outside(text: str, kernel: Kernel, modules: Mapping[Path, Path]) -> str:
    """The same for modules from outside the tree, each given with the folder of its source."""
    if not (modules and isinstance(kernel, Build)):
        return text

    def in_folder(module: Path, name: str) -> str:
        """addr2line may give that folder twice. The kernel's headers have their full paths."""
        _, ours, rest = name.rpartition(f"{OUTSIDE_MODULES}/")
        in_tree = name.removeprefix(f"{kernel.tree.repo.checkout}/")
        return str(modules[module] / rest) if ours else in_tree

    return _annotated(text, kernel, _by_name(modules), in_folder)


def _by_name(modules: Iterable[Path]) -> dict[str, Path]:
    return {path.stem.replace("-", "_"): path for path in modules}


def _annotated(
    text: str, kernel: Build, files: Mapping[str, Path], rename: Callable[[Path, str], str]
) -> str:
    lines = text.split("\n")
    frames = defaultdict[Path, dict[int, tuple[str, int]]](dict)
    for index, line in enumerate(lines):
        if (
            (found := LOCATION.search(line))
            and (found[3] or VMLINUX) in files
            and " ? " not in line
        ):
            offset = int(found[2], 16) - (not EXACT.search(line))
            frames[files[found[3] or VMLINUX]][index] = found[1], offset

    known = {}
    try:
        for file, wanted in frames.items():
            for index, place in _places(kernel, file, wanted).items():
                known[index] = rename(file, os.path.normpath(place[1])), place[2]
    except (OSError, HostError) as error:  # The report matters more than its decoration.
        return f"{text}\n(no source lines: {error})"
    users = user_files.find(kernel.tree, (name for name, _ in known.values()))
    for index, (name, number) in known.items():
        lines[index] += f" ({users.get(name, name)}:{number})"
    return "\n".join(lines)


def _places(
    kernel: Build, file: Path, frames: Mapping[int, tuple[str, int]]
) -> dict[int, re.Match[str]]:
    """For each frame whose function has a name of its own in that file."""
    symbols = _symbols(kernel, file)
    uses = Counter(name for name, _ in symbols)
    start = {name: symbol for name, symbol in symbols if uses[name] == 1}
    by_section = defaultdict[str, dict[int, int]](dict)
    for index, (function, offset) in frames.items():
        if symbol := start.get(function):
            by_section[symbol.section][index] = symbol.address + offset

    places: dict[int, re.Match[str]] = {}
    for section, addresses in by_section.items():
        printed = sandbox.run_script(
            [
                kernel.toolchain.binutil("addr2line"),
                "-e",
                file,
                *(["-j", section] if section else []),
            ],
            cwd=file.parent,
            trust=kernel.trust,
            stdin="".join(f"{address:#x}\n" for address in addresses.values()).encode(),
        )
        matches = zip(addresses, map(PLACE.match, printed.splitlines()), strict=False)
        places |= {index: place for index, place in matches if place}
    return places


def _symbols(kernel: Build, file: Path) -> Sequence[tuple[str, _Symbol]]:
    if file == kernel.vmlinux:
        return [(name, _Symbol("", address)) for address, name in table(kernel)]
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with file.open("rb") as stream:
        try:
            elf = ELFFile(stream)
            return [
                (one.name, _Symbol(elf.get_section(one["st_shndx"]).name, one["st_value"]))
                for symtab in elf.iter_sections("SHT_SYMTAB")
                if isinstance(symtab, SymbolTableSection)
                for one in symtab.iter_symbols()
                if one["st_info"]["type"] == "STT_FUNC" and isinstance(one["st_shndx"], int)
            ]
        except ELFError as error:
            raise HostError(f"{file.name}: {error}") from None
