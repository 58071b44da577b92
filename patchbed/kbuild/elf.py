"""What patchbed reads from a vmlinux, and the one change that it makes to one.

Each function takes open files, and closes them.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from patchbed.errors import HostError

if TYPE_CHECKING:  # It is slow to import, and most commands read no ELF file.
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import Section

SHF_ALLOC = 2


def build_id(vmlinux: BinaryIO) -> str:
    from elftools.elf.sections import NoteSection

    with _opened(vmlinux) as elf:
        for section in elf.iter_sections():
            for note in section.iter_notes() if isinstance(section, NoteSection) else ():
                if (note["n_name"], note["n_type"]) == ("GNU", "NT_GNU_BUILD_ID"):
                    return str(note["n_desc"])
    raise HostError("vmlinux has no build ID, which patchbed needs to check that a guest runs it")


def section_names(file: BinaryIO) -> set[str]:
    with _opened(file) as elf:
        return {section.name for section in elf.iter_sections()}


def btf_digest(vmlinux: BinaryIO) -> bytes | None:
    with _opened(vmlinux) as elf:
        section = elf.get_section_by_name(".BTF")
        return hashlib.sha256(section.data()).digest() if section else None


def copy_loaded_sections(source: BinaryIO, target: BinaryIO) -> bool:
    """Overwrite those of `target`, if each has the same address and size. Return whether so."""

    def layout(sections: "list[Section]") -> list[tuple[object, ...]]:
        return [(one.name, one["sh_type"], one["sh_addr"], one["sh_size"]) for one in sections]

    with _opened(source) as old, _opened(target) as new:
        wanted = [one for one in old.iter_sections() if one["sh_flags"] & SHF_ALLOC]
        names = {one.name for one in wanted}
        places = [one for one in new.iter_sections() if one.name in names]
        if layout(wanted) != layout(places):
            return False
        for section, place in zip(wanted, places, strict=True):
            if section["sh_type"] != "SHT_NOBITS":
                new.stream.seek(place["sh_offset"])
                new.stream.write(section.data())
    return True


@contextmanager
def _opened(file: BinaryIO) -> "Iterator[ELFFile]":
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with file:
        try:
            yield ELFFile(file)
        except ELFError as error:
            raise HostError(f"the build's vmlinux is not an ELF file: {error}") from None
