"""Debian's gcc and binutils for another architecture, unpacked into the cache. This needs no root.

gcc starts cc1, as and ld by itself, and each needs the libraries of its own suite. So every program
is replaced by a script that runs it through that suite's loader.
"""

import os
import shutil
from pathlib import Path

from patchbed import steps
from patchbed.debian import launcher
from patchbed.debian.archive import Archive
from patchbed.errors import HostError
from patchbed.process import CommandFailed
from patchbed.progress import Progress

SUITES = "trixie", "bookworm"  # In this order. Each release drops some architectures.
REQUIRED = "gcc", "ld", "as", "ar", "nm", "objcopy", "objdump", "readelf", "strip"
# Under root/. No kernel is built with gcc's LTO, whose programs are half of the size.
UNUSED = "etc", "var", "usr/share", "usr/bin/*-lto-dump*", "usr/lib*/gcc*/*/*/lto1"

ON_PATH = """\
#!/bin/sh
exec "${{0%/bin/*}}/root/usr/bin/{name}" "$@"
"""


def fetch(triple: str, archive: Archive, progress: Progress) -> Path:
    """Return the cache entry for a triple such as m68k-linux-gnu. Its bin/ can go on PATH.

    kbuild takes it as Tool(f"{triple}-gcc", entry).
    """
    return _unpacked(triple, archive, progress)


@steps.cached("tools")
def _unpacked(entry: Path, triple: str, archive: Archive, progress: Progress) -> None:
    root = entry / "root"
    _unpack_newest(f"gcc-{triple.replace('_', '-')}", root, archive, progress)
    for unused in (path for pattern in UNUSED for path in root.glob(pattern)):
        if unused.is_dir():
            shutil.rmtree(unused)
        else:
            unused.unlink()
    if missing := [name for name in REQUIRED if not (root / f"usr/bin/{triple}-{name}").exists()]:
        raise HostError(f"Debian's gcc for {triple} comes without {', '.join(missing)}")

    named = sorted(root.glob(f"usr/bin/{triple}-*"))
    inner = [*root.glob(f"usr/lib*/gcc*/{triple}/*/*"), *root.glob(f"usr/{triple}/bin/*")]
    for program in filter(_is_executable, [*named, *inner]):
        launcher.put_in_place_of(program, root)
    (entry / "bin").mkdir()
    for program in filter(Path.exists, named):
        launcher.write_script(entry / "bin" / program.name, ON_PATH.format(name=program.name))


def _unpack_newest(package: str, root: Path, archive: Archive, progress: Progress) -> None:
    failures = []
    for suite in SUITES:
        try:
            with progress.step(f"fetching {package} from Debian {suite}"):
                return archive.unpack(suite, [package], root)
        except CommandFailed as failure:
            failures.append(failure)
            shutil.rmtree(root, ignore_errors=True)
    raise HostError(f"{package} cannot be had from Debian {' or '.join(SUITES)}\n{failures[0]}")


def _is_executable(path: Path) -> bool:
    """Tell whether a file is a compiled program, and not a link, a script or a library."""
    if path.is_symlink() or path.is_dir() or ".so" in path.suffixes or not os.access(path, os.X_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
