"""Debian's Python with some libraries, unpacked into the cache. This needs no root.

It is the same on every host, needs no compiler for its extension modules, and is one folder for the
sandbox to show.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from patchbed import process, python, steps
from patchbed.debian import launcher
from patchbed.debian.archive import GUEST_SUITE, Archive
from patchbed.progress import Progress

VERSION = "3.13"  # that of GUEST_SUITE
LIBRARIES = "usr/lib/python3/dist-packages"
# A program that embeds Python looks for it on PATH, and loads its library by this name.
EMBEDDED = f"libpython{VERSION}.so"
EMBEDDING = 'export PATH="${0%/*}:$PATH" PYTHONHOME="$root/usr" PYTHONDONTWRITEBYTECODE=1'


@dataclass(frozen=True)
class Embedder:
    """A program that has Python as its scripting language."""

    path: str  # in its package
    package: str  # It is unpacked without its dependencies.
    settings: str = ""  # variables for its environment, in which $root is the unpacked /


@dataclass(frozen=True)
class Environment:
    name: str
    packages: tuple[str, ...]  # of Debian's
    modules: tuple[str, ...]  # These must load.
    wheels: tuple[str, ...] = ()  # from PyPI, as arguments for `pip install`
    embedder: Embedder | None = None


@steps.cached("tools")
def fetch(entry: Path, environment: Environment, archive: Archive, progress: Progress) -> None:
    """Make an entry with bin/python3, and with the embedder beside that."""
    root, embedder = entry / "root", environment.embedder
    with progress.step(f"fetching {environment.name}"):
        packages = [f"python{VERSION}", *environment.packages]
        packages += [f"libpython{VERSION}"] if embedder else []
        archive.unpack(GUEST_SUITE, packages, root, alone=[embedder.package] if embedder else [])
        if environment.wheels:
            _install(environment.wheels, root / LIBRARIES)
        _write_launchers(entry, embedder)
        # The sandbox cannot write bytecode, so each run would compile these again.
        program = entry / "bin/python3"
        process.attempt([program, "-I", "-m", "compileall", "-qq", root / LIBRARIES])
        process.run([program, "-I", "-c", f"import {', '.join(environment.modules)}"])


def _install(wheels: tuple[str, ...], folder: Path) -> None:
    options = "--no-compile", "--only-binary=:all:", f"--python-version={VERSION}"
    users = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    command = [*python.module("pip"), "install", *options, f"--target={folder}", *wheels]
    process.run(command, env=process.environment() | users)


def _write_launchers(entry: Path, embedder: Embedder | None) -> None:
    launcher.write(entry, "python3", f"usr/bin/python{VERSION}")
    if embedder:
        launcher.loader(entry / "root").with_name(EMBEDDED).symlink_to(f"{EMBEDDED}.1")
        setup = f"{EMBEDDING} {embedder.settings}"
        launcher.write(entry, Path(embedder.path).name, embedder.path, setup=setup)
