"""Linking a kernel again without repeating what an edit has not changed.

kbuild stays in charge, with the user's linker. It spends most of a link on DWARF, which it needs
only for BTF. So if the BTF cannot have changed, patchbed-ld leaves DWARF out, and patchbed-pahole
hands over the last BTF. One more link, with DWARF, is made beside kbuild's last ones and the image.
At any doubt or failure, kbuild does all of its work.
"""

import fcntl
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

from patchbed.kbuild import elf
from patchbed.kbuild.incremental.last_link import (
    FOLDER,
    NEW_BTF,
    Alike,
    LastLink,
    Link,
    is_link,
    output_of,
)
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.process import CommandFailed
from patchbed.progress import Progress

PRELINKED = "vmlinux.o"  # Only modpost reads it, except with IBT or LTO. Every link depends on it.
STRIPPED, REUSE, WITH_DWARF = (f"{FOLDER}/{name}" for name in ("stripped", "reuse", "vmlinux"))
SHA1_BYTES = 20


def make(
    kbuild: Kbuild, arguments: Sequence[str], env: Mapping[str, str], progress: Progress
) -> list[str]:
    """Like kbuild.make(), for goals that need vmlinux."""
    kbuild.files.mkdir(FOLDER)
    attempt = _Attempt(kbuild, LastLink.load(kbuild))
    try:
        lines = attempt.run(arguments, env, progress)
        if attempt.finish():
            return lines
    except BuildFailed as failure:
        if not (attempt.reused or attempt.lacks_dwarf):
            raise
        lines = failure.lines
    kbuild.files.remove(PRELINKED)
    attempt = _Attempt(kbuild, None)
    lines += attempt.run(arguments, env, progress)
    attempt.finish()
    return lines


class _Attempt:
    """One run of make."""

    def __init__(self, kbuild: Kbuild, last: LastLink | None) -> None:
        self._kbuild, self._last = kbuild, last
        self._links: list[list[str]] = []  # as in LastLink
        self._final: list[str] = []
        self._alike: Future[Alike | None] | None = None
        self._with_dwarf: Future[str] | None = None
        self._dwarf_link: list[str] = []
        self.reused = False

    @property
    def lacks_dwarf(self) -> bool:
        """Whether the kernel was linked from a vmlinux.o that had been stripped."""
        return PRELINKED in self._final and self._kbuild.files.is_file(STRIPPED)

    def run(
        self, arguments: Sequence[str], env: Mapping[str, str], progress: Progress
    ) -> list[str]:
        kbuild, last = self._kbuild, self._last
        kbuild.files.remove(NEW_BTF, WITH_DWARF)
        strip = last and PRELINKED not in last.links[-1]
        env = {**env, "PATCHBED_LINK": FOLDER, "PATCHBED_STRIP": "yes" if strip else ""}

        btf = None
        with suppress(FileNotFoundError):
            btf = last and last.btf_inputs(kbuild)

        with kbuild.files.create(REUSE) as answer, ThreadPoolExecutor(1) as pool:
            fcntl.flock(answer, fcntl.LOCK_EX)

            def on_link(link: list[str]) -> None:
                if output_of(link) == PRELINKED:
                    self._links = [link]
                    if last and btf:  # Every object is compiled, and this link takes one core.
                        self._alike = pool.submit(last.alike, kbuild, btf, {})
                    return
                if not self._final:  # This is the one that pahole reads.
                    self._links.append(link)
                    if last and btf:
                        known = (self._alike.result() if self._alike else None) or {}
                        self.reused = last.has_the_btf_of(kbuild, self._links, btf, known)
                    _tell(answer, self.reused)
                elif last and self.reused:
                    is_final = output_of(link) == output_of(last.links[-1])
                    again = _for_dwarf(kbuild, link)
                    if not self._with_dwarf or (
                        is_final and not _same_layout(kbuild, self._dwarf_link, again)
                    ):
                        self._with_dwarf, self._dwarf_link = pool.submit(kbuild.run, again), again
                self._final = link

            def on_line(line: str) -> None:
                if line.startswith("patchbed-ld ") and is_link(link := line.split()[1:]):
                    on_link(link)

            return kbuild.make(*arguments, progress=progress, env=env, on_line=on_line)

    def finish(self) -> bool:
        """Leave vmlinux as kbuild alone would have. If that fails, it must be linked again."""
        kbuild = self._kbuild
        if self.lacks_dwarf or (self.reused and not self._put_dwarf_back()):
            return False
        if self.reused or kbuild.files.is_file(NEW_BTF):
            LastLink.save(kbuild, [*self._links, self._final])
        elif self._final:
            LastLink.forget(kbuild)
        if not self._last:
            return True
        # An earlier make may have been cut short before its DWARF was back.
        sections = elf.section_names(kbuild.files.open("vmlinux"))
        return ".BTF" not in sections or ".debug_info" in sections

    def _put_dwarf_back(self) -> bool:
        """kbuild has sorted tables and filled in BTF ids since the link, so take its sections."""
        if not self._with_dwarf or isinstance(self._with_dwarf.exception(), CommandFailed):
            return False
        if not self._last or output_of(self._final) != output_of(self._last.links[-1]):
            return False
        self._with_dwarf.result()
        files = self._kbuild.files
        stripped, whole = files.open("vmlinux"), files.open(WITH_DWARF, for_update=True)
        linked = os.fstat(stripped.fileno())
        if not elf.copy_loaded_sections(stripped, whole):
            return False
        with files.open(WITH_DWARF) as done:
            os.utime(done.fileno(), ns=(linked.st_atime_ns, linked.st_mtime_ns))
        files.rename(WITH_DWARF, "vmlinux")
        return True


def _tell(answer: BinaryIO, reuse: bool) -> None:
    answer.write(b"yes" if reuse else b"")
    answer.flush()
    fcntl.flock(answer, fcntl.LOCK_UN)


def _for_dwarf(kbuild: Kbuild, link: Link) -> list[str]:
    """The link again, without its by-products, and with room for the same build ID."""
    replaced = {output_of(link): WITH_DWARF, "--build-id=sha1": f"--build-id=0x{'00' * SHA1_BYTES}"}
    dropped = "-Map=", "--emit-relocs", "--strip-debug"
    words = (word for word in link if not word.startswith(dropped))
    return [kbuild.toolchain.ld, *(replaced.get(word, word) for word in words)]


def _same_layout(kbuild: Kbuild, early: Link, final: Link) -> bool:
    """Each link has a newer kallsyms. Mostly only its addresses differ, which are loaded data."""

    def layout(name: str) -> str:
        listing = kbuild.run(
            [kbuild.toolchain.binutil("objdump"), "--section-headers", "--syms", name]
        )
        return listing.partition("file format")[2]

    with suppress(CommandFailed):
        pairs = (pair for pair in zip(early, final, strict=False) if pair[0] != pair[1])
        return len(early) == len(final) and all(
            one.endswith(".o") and (found := layout(one)) == layout(other) and ".debug" not in found
            for one, other in pairs
        )
    return False
