"""What one object adds to the kernel's BTF. Two objects that agree on it give the same BTF.

The object's own BTF does not tell. pahole also describes a function that is only inlined here, if
the kernel has a copy elsewhere. It finds per-CPU variables by their place in the linked section,
and kfuncs and their flags in .BTF_ids.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from patchbed import cache
from patchbed.kbuild.kbuild import Kbuild
from patchbed.process import CommandFailed

PER_CPU, IDS, UNDEFINED = ".data..percpu", ".BTF_ids", "*UND*"
# A row of readelf -SW, for its name, size and alignment. And one of objdump -t.
SECTION = re.compile(rf"(?m)\] ({re.escape(PER_CPU)}\S*) +\w+ +\w+ \w+ (\w+) .* (\d+)$")
SYMBOL = re.compile(r"(?m)^([0-9a-f]+) (.{7}) (\S+)\t([0-9a-f]+) (?:\.\w+ )?(\S+)$")
# With these, BTF has the address of every variable, which any edit may move.
ALL_VARIABLES = re.compile(r"global_var|=\+?all\b")


@dataclass(frozen=True)
class BtfInputs:
    kbuild: Kbuild
    link: Sequence[str]  # the linker's arguments for the kernel that pahole reads
    pahole_options: Sequence[str]
    functions: Collection[str]  # the kernel's

    @property
    def can_tell(self) -> bool:
        """Not if the linker drops what is unused: an edit here may then drop code elsewhere."""
        anything = any(map(ALL_VARIABLES.search, self.pahole_options))
        return not anything and "--gc-sections" not in self.link

    def same(self, old: str, new: str) -> bool:
        """False also where that cannot be told, as for LTO's bitcode or a linker script."""
        try:
            return (digest := self._digest(old)) is not None and digest == self._digest(new)
        except CommandFailed:
            return False

    def _digest(self, name: str) -> str | None:
        toolchain = self.kbuild.toolchain
        objdump = toolchain.binutil("objdump")
        sections = self.kbuild.run([toolchain.binutil("readelf"), "-SW", name])
        listing = self.kbuild.run([objdump, "--syms", name])
        symbols: list[tuple[str, ...]] = []
        defined, variables = set(), []
        for value, flags, section, size, symbol in SYMBOL.findall(listing):
            if section == UNDEFINED:  # A new call may pull an object in from a library.
                symbols += [(symbol,)] if self._has_libraries else []
            elif section.startswith(PER_CPU):
                symbols.append((symbol, flags, section, value, size))
                variables += [symbol] if flags.endswith("O") and int(size, 16) else []
            elif section == IDS:  # Their names end in a line number.
                symbols.append((re.sub(r"__\d+$", "", symbol), value, size))
            elif flags.endswith("F") or "w" in flags:
                symbols.append((symbol, flags, section))
                defined.add(symbol)

        ids = self.kbuild.run([objdump, "-s", "-j", IDS, name]) if f"] {IDS} " in sections else ""
        others = "".join(f"{one}\n" for one in self.functions if one not in defined)
        command = ["patchbed-btf", name, toolchain.binutil("objcopy"), self._emulation]
        btf = self.kbuild.run([*command, *self.pahole_options], stdin=others.encode())
        if not all(f"\0{variable.partition('.')[0]}\0" in btf for variable in variables):
            return None  # pahole has passed over one that it may well find in the kernel.
        return cache.digest(sorted(symbols), SECTION.findall(sections), ids.partition(IDS)[2], btf)

    @property
    def _has_libraries(self) -> bool:
        return "--start-group --end-group" not in " ".join(self.link)

    @property
    def _emulation(self) -> str:
        return " ".join(re.findall(r"(?<!\S)-(?:m ?\w+|E[BL])(?!\S)", " ".join(self.link)))
