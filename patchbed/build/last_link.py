"""What went into an object tree's last link, to tell whether the next has the same BTF."""

import filecmp
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from patchbed import cache, files
from patchbed.build.btf_inputs import BtfInputs
from patchbed.build.kbuild import Kbuild

FOLDER = "patchbed-link"  # in the object tree. patchbed-ld and patchbed-pahole use it too.
RECORD, BTF, NEW_BTF, FUNCTIONS = (f"{FOLDER}/{name}" for name in ("last", "btf", "new", "text"))
MOST_CHANGED = 24  # objects. Comparing more of them takes as long as pahole does.
FUNCTION = re.compile(r"(?m)^\w+ [tTwW] (?!__pfx_)([A-Za-z_][\w.]*)$")  # in System.map

Link = Sequence[str]  # the linker's arguments


def output_of(link: Link) -> str:
    return link[link.index("-o") + 1]


@dataclass(frozen=True)
class LastLink:
    """The BTF lies beside it, and so does a hard link to each input as it was then."""

    links: list[list[str]]  # up to the one that pahole read, and then the final one
    stamps: dict[str, list[int]]  # of each input

    @classmethod
    def load(cls, kbuild: Kbuild) -> "LastLink | None":
        with suppress(TypeError, ValueError):  # There is none, or an untrusted tree has written it.
            last = cls(**files.load(kbuild.file(RECORD)))
            if last.stamps.keys() and len([*map(output_of, last.links)]) > 1:
                return last
        return None

    @classmethod
    def save(cls, kbuild: Kbuild, links: list[list[str]]) -> None:
        """After a make that has linked the kernel. With no new BTF, that has reused the old."""
        known = last.stamps if (last := cls.load(kbuild)) else {}
        cls.forget(kbuild)
        if kbuild.file(NEW_BTF).exists():
            for suffix in "", ".options":
                kbuild.file(NEW_BTF + suffix).replace(kbuild.file(BTF + suffix))
            symbols = kbuild.file("System.map").read_text(errors="replace")
            kbuild.file(FUNCTIONS).write_text("\n".join(sorted({*FUNCTION.findall(symbols)})))
        stamps = {name: _stamp(kbuild, name) for name in _inputs(kbuild, links[:-1])}
        for name in known.keys() - stamps.keys():
            kbuild.file(_kept(name)).unlink(missing_ok=True)
        for name, stamp in stamps.items():
            if stamp != known.get(name):
                (kept := kbuild.file(_kept(name))).unlink(missing_ok=True)
                kept.hardlink_to(kbuild.file(name))
        files.save(kbuild.file(RECORD), cls(links, stamps))

    @staticmethod
    def forget(kbuild: Kbuild) -> None:
        kbuild.file(RECORD).unlink(missing_ok=True)

    def has_the_btf_of(self, kbuild: Kbuild, links: Sequence[Link], btf: BtfInputs) -> bool:
        """`links` are as far as make has come, and end with the one that pahole is to read."""
        if links != self.links[:-1] or not btf.can_tell:
            return False
        if _inputs(kbuild, links) != list(self.stamps):
            return False
        changed = []
        for name, stamp in self.stamps.items():
            if _stamp(kbuild, name) != stamp:
                if _stamp(kbuild, _kept(name)) != stamp:  # It was written in place.
                    return False
                if not filecmp.cmp(kbuild.file(name), kbuild.file(_kept(name)), shallow=False):
                    changed.append(name)
                if len(changed) > MOST_CHANGED:
                    return False
        return all(btf.same(_kept(name), name) for name in changed)

    def btf_inputs(self, kbuild: Kbuild) -> BtfInputs:
        options, functions = (
            kbuild.file(name).read_text(errors="replace").split()
            for name in (f"{BTF}.options", FUNCTIONS)
        )
        return BtfInputs(kbuild, self.links[-2], options, functions)


def _inputs(kbuild: Kbuild, links: Sequence[Link]) -> list[str]:
    """The objects and the linker script, in order. kbuild's archives only list their members."""
    outputs = {*map(output_of, links)}
    names = []
    for word in dict.fromkeys(word for link in links for word in link if word not in outputs):
        if word.endswith(".a"):
            names += kbuild.run([kbuild.toolchain.binutil("ar"), "t", word]).split()
        elif word.endswith((".o", ".lds")):
            names.append(word.removeprefix("--script="))
    return list(dict.fromkeys(names))


def _stamp(kbuild: Kbuild, name: str) -> list[int]:
    with suppress(OSError):
        found = os.lstat(f"{kbuild.confined or kbuild.objects}/{name}")
        return [found.st_mtime_ns, found.st_size]
    return []


def _kept(name: str) -> str:
    return f"{FOLDER}/{cache.digest(name)}.kept"
