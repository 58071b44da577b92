"""What went into an object tree's last link, to tell whether the next has the same BTF."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from patchbed import cache, state
from patchbed.gate import Directory, Refused
from patchbed.kbuild.incremental.btf_inputs import BtfInputs
from patchbed.kbuild.kbuild import Kbuild
from patchbed.process import CommandFailed

FOLDER = "patchbed-link"  # in the object tree. patchbed-ld and patchbed-pahole use it too.
RECORD, BTF, NEW_BTF, FUNCTIONS = (f"{FOLDER}/{name}" for name in ("last", "btf", "new", "text"))
MOST_CHANGED = 24  # objects. Comparing more of them takes as long as pahole does.
FUNCTION = re.compile(r"(?m)^\w+ [tTwW] (?!__pfx_)([A-Za-z_][\w.]*)$")  # in System.map

Link = Sequence[str]  # the linker's arguments
Alike = dict[tuple[str, str], bool]  # by an input's name and stamp: whether it gives the same BTF


def is_link(words: Link) -> bool:
    return "-o" in words[:-1]


def output_of(link: Link) -> str:
    return link[link.index("-o") + 1]


@dataclass(frozen=True)
class LastLink:
    """The BTF lies beside it, and so does a hard link to each input as it was then."""

    links: list[list[str]]  # up to the one that pahole read, and then the final one
    stamps: dict[str, str]  # of each input

    @classmethod
    def load(cls, kbuild: Kbuild) -> "LastLink | None":
        """An untrusted tree may have written anything there."""
        last = state.loads(kbuild.files.text(RECORD), cls)
        return last if last and last.links[1:] and all(map(is_link, last.links)) else None

    @classmethod
    def save(cls, kbuild: Kbuild, links: list[list[str]]) -> None:
        """After a make that has linked the kernel. With no new BTF, that has reused the old."""
        known = last.stamps if (last := cls.load(kbuild)) else {}
        cls.forget(kbuild)
        if kbuild.files.is_file(NEW_BTF):
            for suffix in "", ".options":
                kbuild.files.rename(NEW_BTF + suffix, BTF + suffix)
            symbols = kbuild.files.text("System.map")
            kbuild.files.write(FUNCTIONS, "\n".join(sorted({*FUNCTION.findall(symbols)})))
        with suppress(CommandFailed, OSError, Refused):  # The next link then does all the work.
            names = _inputs(kbuild, links[:-1])
            stamps = dict(zip(names, _stamps(kbuild, names), strict=True))
            for name in known.keys() - stamps.keys():
                kbuild.files.remove(_kept(name))
            for name in (name for name in names if stamps[name] != known.get(name)):
                kbuild.files.link(os.path.normpath(name), _kept(name))
            kbuild.files.write(RECORD, state.dumps(cls(links, stamps)))

    @staticmethod
    def forget(kbuild: Kbuild) -> None:
        kbuild.files.remove(RECORD)

    def has_the_btf_of(
        self, kbuild: Kbuild, links: Sequence[Link], btf: BtfInputs, known: Alike
    ) -> bool:
        """`links` are as far as make has come, and end with the one that pahole is to read.

        make is still running, so only commands that share its sandbox may look at its files.
        """
        with suppress(CommandFailed):
            if links == self.links[:-1] and _inputs(kbuild, links) == list(self.stamps):
                alike = self.alike(kbuild, btf, known)
                return alike is not None and all(alike.values())
        return False

    def alike(self, kbuild: Kbuild, btf: BtfInputs, known: Alike) -> Alike | None:
        """Compare the inputs that were made again, up to the first that differs.

        None if that cannot be told. What is `known` from earlier in the same make is not repeated.
        """
        with suppress(CommandFailed):
            names = list(self.stamps)
            now = zip(names, _stamps(kbuild, names), strict=True)
            remade = {name: stamp for name, stamp in now if stamp != self.stamps[name]}
            changed = self._changed(kbuild, list(remade)) if btf.can_tell else None
            if changed is not None and len(changed) <= MOST_CHANGED:
                found: Alike = {}
                for name in changed:
                    key = name, remade[name]
                    found[key] = known[key] if key in known else btf.same(_kept(name), name)
                    if not found[key]:
                        break
                return found
        return None

    def _changed(self, kbuild: Kbuild, remade: Sequence[str]) -> list[str] | None:
        """None if one was written in place, so that what it held is lost."""
        if _stamps(kbuild, list(map(_kept, remade))) != [self.stamps[name] for name in remade]:
            return None
        pairs = _arguments(word for name in remade for word in (name, _kept(name)))
        compare = "sh", "-c", 'cmp -s -- "$0" "$1" || echo "$0"'
        return kbuild.run(["xargs", "-0rn2", *compare], stdin=pairs).split()

    def btf_inputs(self, kbuild: Kbuild) -> BtfInputs:
        options, functions = (
            kbuild.files.read(name).decode(errors="replace").split()
            for name in (f"{BTF}.options", FUNCTIONS)
        )
        return BtfInputs(kbuild, self.links[-2], options, functions)


def follow_times(objects: Directory, times: Mapping[int, int]) -> None:
    """Keep the last link of use after gate.retime(), which has returned `times`."""

    def moved(stamp: re.Match[str]) -> str:
        old = int(stamp[1] + stamp[2])
        seconds, nanoseconds = divmod(times.get(old, old), 10**9)
        return f'"{seconds}.{nanoseconds:09},'

    if record := objects.text(RECORD):
        objects.write(RECORD, re.sub(r'"(\d{1,12})\.(\d{9}),', moved, record))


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


def _stamps(kbuild: Kbuild, names: Sequence[str]) -> list[str]:
    command = ["xargs", "-0r", "stat", "--format=%.9Y,%s", "--"]
    return kbuild.run(command, stdin=_arguments(names)).split()


def _arguments(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\0" for word in words))


def _kept(name: str) -> str:
    return f"{FOLDER}/{cache.digest(name)}.kept"
