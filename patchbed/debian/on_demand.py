"""Cross compilers, other QEMUs and gdb, which come when a task first needs them, without root.

Each is unpacked into the cache, and goes at the end of PATH, so the host's own always wins.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from patchbed import cache, doctor
from patchbed.arch import ARCHES
from patchbed.debian import compilers, programs
from patchbed.debian.archive import GUEST_SUITE, Archive
from patchbed.debian.programs import Program
from patchbed.errors import HostError
from patchbed.progress import Progress

QEMU_PACKAGES = {"riscv64": "qemu-system-riscv"}  # where Debian 13 differs from the table of arches


class Qemu(Program):
    setup = 'export QEMU_MODULE_DIR="$root/$libraries/qemu"'
    arguments = '-L "$root/usr/share/qemu" -L "$root/usr/share/seabios"'


class Gdb(Program):
    setup = 'export PYTHONHOME="$root/usr"'
    arguments = '--data-directory="$root/usr/share/gdb"'


@contextmanager
def supplying(archive: Archive, progress: Progress) -> Iterator[None]:
    """Within the block, doctor.require() fetches what it can, and what was fetched is on PATH."""

    def supply(need: doctor.Need) -> None:
        try:
            if entry := _fetch(need.name, archive, progress):
                _put_on_path(entry)
                with (cache.root() / cache.ON_DEMAND).open("a") as names:
                    print(entry.name, file=names)
        except HostError as error:
            progress.say(f"{need.name} cannot be fetched from Debian: {error.summary}")

    before = os.environ["PATH"]
    if (names := cache.root() / cache.ON_DEMAND).exists():
        for entry in (cache.root() / "tools" / name for name in names.read_text().split()):
            if cache.whole(entry):
                _put_on_path(entry)
    doctor.suppliers.append(supply)
    try:
        yield
    finally:
        doctor.suppliers.remove(supply)
        os.environ["PATH"] = before


def _compilers() -> dict[str, str]:
    return {f"{arch.triple}-gcc": arch.triple for arch in ARCHES.values() if not arch.native}


def _programs() -> dict[str, Program]:
    found: list[Program] = [Gdb(f"usr/bin/{n}", n, GUEST_SUITE) for n in ("gdb", "gdb-multiarch")]
    for arch in (arch for arch in ARCHES.values() if not arch.native):
        package = QEMU_PACKAGES.get(arch.name, arch.qemu_package)
        found.append(Qemu(f"usr/bin/qemu-system-{arch.machine}", package, GUEST_SUITE))
    return {program.name: program for program in found}


def _fetch(name: str, archive: Archive, progress: Progress) -> Path | None:
    if triple := _compilers().get(name):
        return compilers.fetch(triple, archive, progress)
    if program := _programs().get(name):
        return cache.entry_of(programs.fetch(program, archive, progress))
    return None


def _put_on_path(entry: Path) -> None:
    if str(entry / "bin") not in os.get_exec_path():
        os.environ["PATH"] += f"{os.pathsep}{entry / 'bin'}"
