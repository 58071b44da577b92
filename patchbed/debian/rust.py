"""Debian's Rust toolchain, with the source of `core` and bindgen, unpacked into the cache."""

import shutil
from pathlib import Path

from patchbed import steps
from patchbed.debian import launcher
from patchbed.debian.archive import Archive
from patchbed.progress import Progress

SUITE = "trixie"  # Linux takes its minimum versions from Debian's stable release.
PROGRAMS = "rustc", "bindgen", "rustfmt"  # Their packages would bring gcc and clang along.
LIBRARIES = "libstd-rust-dev", "libclang1"
SETUP = 'export LIBCLANG_PATH="$root/$libraries"'


def fetch(archive: Archive, progress: Progress) -> Path:
    """Return the cache entry. Its bin/ can go on PATH."""
    return _unpacked(archive, progress)


@steps.cached("tools")
def _unpacked(entry: Path, archive: Archive, progress: Progress) -> None:
    root = entry / "root"
    with progress.step(f"fetching Rust from Debian {SUITE}"):
        archive.unpack(SUITE, LIBRARIES, root, alone=[*PROGRAMS, "rust-src"])
    for unused in [*root.glob("usr/share"), *root.glob("usr/src/rustc-*/src")]:
        shutil.rmtree(unused)
    for name in PROGRAMS:
        launcher.write(entry, name, f"usr/bin/{name}", setup=SETUP)
