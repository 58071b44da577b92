"""A BPF object file, read with pyelftools, in which sections can be renamed and replaced."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from patchbed.errors import BadInput

REL = struct.Struct("<QII")  # offset, type, symbol


@dataclass(frozen=True)
class Symbol:
    name: str
    section: str  # Empty if it is defined elsewhere.
    value: int
    size: int
    kind: str


@dataclass(frozen=True)
class Relocation:
    offset: int
    type: int
    symbol_index: int
    symbol: Symbol


class Elf:
    """Reading always gives the file as it came. Changes show only in `image`."""

    def __init__(self, content: bytes) -> None:
        self.image, self._content = bytearray(content), content
        self._file = file = ELFFile(io.BytesIO(content))
        if (file["e_machine"], file["e_type"], file.little_endian) != ("EM_BPF", "ET_REL", True):
            raise BadInput(
                f"it is no little-endian BPF object, but {file['e_machine']} {file['e_type']}"
            )
        sections = list(file.iter_sections())
        for section in sections:
            end = section["sh_offset"] + section["sh_size"]
            if section["sh_type"] != "SHT_NOBITS" and end > len(content):
                raise BadInput(f"it is truncated, within its section {section.name}")
        self._index = {section.name: index for index, section in enumerate(sections)}
        self._sections = {section.name: section for section in sections}
        self._name_table = sections[file["e_shstrndx"]].name
        self._names = bytearray(self.data(self._name_table))

        tables = [section for section in sections if isinstance(section, SymbolTableSection)]
        if not tables:
            raise BadInput("it has no symbol table")
        self._symbol_table = tables[0]
        self.symbols = [
            Symbol(
                symbol.name,
                sections[symbol["st_shndx"]].name if isinstance(symbol["st_shndx"], int) else "",
                symbol["st_value"],
                symbol["st_size"],
                symbol["st_info"]["type"],
            )
            for symbol in self._symbol_table.iter_symbols()
        ]

    def __contains__(self, section: str) -> bool:
        return section in self._sections

    def data(self, section: str) -> bytes:
        """Not through pyelftools, which would inflate a section to whatever size it claims."""
        header = self._sections[section]
        if header["sh_type"] == "SHT_NOBITS":
            return b""
        return self._content[header["sh_offset"] :][: header["sh_size"]]

    def size(self, section: str) -> int:
        return int(self._sections[section]["sh_size"])

    def code_sections(self) -> Iterator[str]:
        for name, section in self._sections.items():
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and section["sh_size"]:
                yield name

    def defined(self, section: str, kind: str) -> list[Symbol]:
        """A section's symbols of the kind "FUNC" or "OBJECT"."""
        return [s for s in self.symbols if (s.section, s.kind) == (section, f"STT_{kind}")]

    def relocations(self, section: str) -> list[Relocation]:
        rows = REL.iter_unpack(self.data(f".rel{section}")) if f".rel{section}" in self else ()
        return [
            Relocation(offset, kind, index, self.symbols[index]) for offset, kind, index in rows
        ]

    def target(self, section: str, relocation: Relocation) -> tuple[Symbol, int]:
        """The variable whose address an instruction loads, and the offset within it."""
        (addend,) = struct.unpack_from("<i", self.data(section), relocation.offset + 4)
        offset = relocation.symbol.value + addend
        for symbol in self.defined(relocation.symbol.section, "OBJECT"):
            if symbol.value <= offset < symbol.value + symbol.size:
                return symbol, offset - symbol.value
        raise BadInput(f"{section} refers to nothing in {relocation.symbol.section}")

    def replace(self, section: str, content: bytes) -> int:
        """Give a section new content at the end of the file, and return its offset there."""
        self.image += bytes(-len(self.image) % 8)
        offset = len(self.image)
        self.image += content
        struct.pack_into(
            "<QQ", self.image, self._header(self._index[section]) + 24, offset, len(content)
        )
        return offset

    def set_relocations(self, section: str, relocations: list[Relocation]) -> None:
        if f".rel{section}" in self:
            rows = (REL.pack(r.offset, r.type, r.symbol_index) for r in relocations)
            self.replace(f".rel{section}", b"".join(rows))

    def resize(self, symbol: Symbol, size: int) -> None:
        row = self._symbol_table["sh_offset"] + 24 * self.symbols.index(symbol)
        struct.pack_into("<Q", self.image, row + 16, size)

    def rename(self, section: str, name: str) -> None:
        struct.pack_into("<I", self.image, self._header(self._index[section]), len(self._names))
        self._names += name.encode() + b"\0"
        self.replace(self._name_table, bytes(self._names))

    def _header(self, index: int) -> int:
        return int(self._file["e_shoff"] + index * self._file["e_shentsize"])
