"""A kernel's symbols, and source lines for the addresses in its reports."""

import functools
import os
import re
from collections import Counter

from patchbed import sandbox
from patchbed.build.kernel import Build, Kernel
from patchbed.errors import HostError
from patchbed.source import user_files

SYMBOL = re.compile(r"^([0-9a-f]+) \S (\S+)$", re.MULTILINE)
LOCATION = re.compile(r"([\w.]+)\+0x([0-9a-f]+)/0x[0-9a-f]+(?! \[)")
EXACT = re.compile(r"RIP: |pc : |WARNING: ")  # Other lines have return addresses.
# A path is relative to the object tree. For assembly files it has that tree's full path first.
PLACE = re.compile(r"(?:/.*/\.obj-[^/]*/)?(?:\.+/)*(\S+):([1-9]\d*)")


@functools.cache
def table(kernel: Build) -> list[tuple[int, str]]:
    """The address and name of each symbol."""
    rows = SYMBOL.findall((kernel.path / "System.map").read_text(errors="replace"))
    return [(int(address, 16), name) for address, name in rows]


def annotate(text: str, kernel: Kernel) -> str:
    """Append file and line to each line that has a `function+0x1c/0x40` of vmlinux."""
    if not isinstance(kernel, Build):
        return text
    try:
        uses = Counter(name for _, name in table(kernel))
        start = {name: address for address, name in table(kernel) if uses[name] == 1}

        lines = text.split("\n")
        addresses = {
            index: start[found[1]] + int(found[2], 16) - (not EXACT.search(line))
            for index, line in enumerate(lines)
            if (found := LOCATION.search(line)) and found[1] in start and " ? " not in line
        }
        places = sandbox.run_script(
            [kernel.toolchain.binutil("addr2line"), "-e", kernel.vmlinux],
            cwd=kernel.path,
            confined=kernel.confined,
            stdin="".join(f"{address:#x}\n" for address in addresses.values()).encode(),
        )
    except (OSError, HostError) as error:  # The report matters more than its decoration.
        return f"{text}\n(no source lines: {error})"

    matches = zip(addresses, map(PLACE.match, places.splitlines()), strict=False)
    known = {index: (os.path.normpath(place[1]), place[2]) for index, place in matches if place}
    files = user_files.find(kernel.tree, (name for name, _ in known.values()))
    for index, (name, number) in known.items():
        lines[index] += f" ({files.get(name, name)}:{number})"
    return "\n".join(lines)
