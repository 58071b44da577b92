"""The half of a module's Makefile that a plain `make` runs, and that then calls kbuild.

It may export the options that the other half tests, pass variables, or generate a header.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from patchbed.kbuild.kbuild import BIN, OUTSIDE_MODULES, Kbuild

CALLS = f"{OUTSIDE_MODULES}/.calls"
CALLS_KBUILD = re.compile(r"\b(M|SUBDIRS|KBUILD_EXTMOD)=")
# What such Makefiles call the kernel's directory.
KERNEL = (
    *("KDIR", "KERNELDIR", "KERNEL_DIR", "KSRC", "KERNEL_SRC", "KERNEL_SOURCE", "KBUILD_DIR"),
    *("KBUILDDIR", "KERNEL_BUILD", "KERNEL_PATH", "KERN_DIR", "LINUX_DIR", "KOBJ"),
)
# patchbed chooses these, or they are make's and the shell's own.
NOT_PASSED_ON = re.compile(
    r"M|O|SUBDIRS|(SRC|SUB)?ARCH|CROSS_COMPILE|CC|LD|LLVM|KBUILD_(OUTPUT|EXTMOD|EXTRA_SYMBOLS)"
    r"|KERNELRELEASE|MAKE\w*|MFLAGS|GNUMAKEFLAGS|CURDIR|(OLD)?PWD|PATH|SHELL|SHLVL|_|PATCHBED_\w+"
)
# It prints the environment that the Makefile starts with. A step after kbuild's may well fail.
SCRIPT = """
export PATCHBED_MAKE="$(command -v make)" PATCHBED_CALLS="$1" PATH="$2:$PATH"
cd "$3" && env -0 && shift 3 && "$PATCHBED_MAKE" -ik MAKE=make "$@" >"$PATCHBED_CALLS/log" 2>&1
true
"""


@dataclass(frozen=True)
class Call:
    """One run of kbuild."""

    folder: str  # in the object tree
    variables: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)


def calls(kbuild: Kbuild, folder: str) -> list[Call]:
    """Return the runs of kbuild that `make` in a module's directory would start."""
    files = kbuild.files
    if not CALLS_KBUILD.search(files.text(f"{folder}/Makefile")):
        return [Call(folder)]
    files.mkdir(CALLS)
    places = kbuild.objects / CALLS, BIN / "outer", kbuild.objects / folder
    variables = (f"{name}={kbuild.objects}" for name in KERNEL)
    given = kbuild.run(["sh", "-c", SCRIPT, "-", *map(str, places), *variables])
    found = list(_recorded(kbuild, {*given.split("\0")}))
    files.remove(CALLS)
    return found or [Call(folder)]


def _recorded(kbuild: Kbuild, given: set[str]) -> Iterator[Call]:
    stems = (name.removesuffix(".arguments") for name in kbuild.files.names(CALLS))
    for stem in sorted(filter(str.isdecimal, stems), key=int):
        words, environment = (
            os.fsdecode(kbuild.files.read(f"{CALLS}/{stem}.{kind}")).split("\0")[:-1]
            for kind in ("arguments", "environment")
        )
        named = next(word.partition("=")[2] for word in words if CALLS_KBUILD.match(word))
        folder = PurePosixPath(os.path.relpath(kbuild.objects / named, kbuild.objects))
        if folder.is_relative_to(OUTSIDE_MODULES) and not {"clean", "modules_install"} & {*words}:
            exported = _own(row for row in environment if row not in given)
            yield Call(str(folder), tuple(map("=".join, _own(iter(words)).items())), exported)


def _own(assignments: Iterator[str]) -> dict[str, str]:
    pairs = (text.split("=", 1) for text in assignments if re.match(r"[A-Za-z_]\w*=", text))
    return {name: value for name, value in pairs if not NOT_PASSED_ON.fullmatch(name)}
