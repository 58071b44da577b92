"""How to compile a changed file of Rust: with which toolchain, and in which crates."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from patchbed import process
from patchbed.debian import rust
from patchbed.kbuild.tree_tools import Tool
from patchbed.reviews.context import Context
from patchbed.reviews.programs import finding
from patchbed.reviews.programs.building import Command, Job, Setup
from patchbed.reviews.programs.changes import Changes, folders_of, plain

CORE = "lib/rustlib/src/rust/library/core"  # under rustc's sysroot
UNWANTED = (
    *finding.UNWANTED,
    *("MODVERSIONS", "HEADERS_INSTALL", "KUNIT_ALL_TESTS", "RUST_KERNEL_DOCTESTS"),
    "ANDROID_BINDER_IPC",  # Kconfig allows the driver in Rust only without the one in C.
)
MOST_USERS = 8  # of the modules of the kernel crate that lose a line


def for_rust(file: str, changes: Changes, context: Context) -> Iterator[Job]:
    """One job serves all of a patch's files, since each job compiles the kernel crate anew."""
    files = plain([*changes.files, *changes.gone])
    goals = [goal for name in (*files, *_users(files, changes)) for goal in _goals(name, changes)]
    commands: list[Command] = [tuple(dict.fromkeys(goals))] if goals else []
    for script in (name for name in files if name.startswith("scripts/")):
        commands.append(("scripts", *finding.options_for_script(script, changes)))
    for rustc in _toolchains(context):
        version = rustc.version()
        name = f"its crates with {' '.join(version.split()[:2])} and no link"
        yield Job(name, tuple(commands), Setup("prepare", UNWANTED, rustc, version))


def debians(context: Context, name: str) -> Tool:
    return Tool(name, rust.fetch(context.builder.debian, context.progress))


def _toolchains(context: Context) -> Iterator[Tool]:
    """The host's comes first, if it is whole. The tree may still find it too old."""
    if process.which("rustc") and process.which("bindgen"):
        status, sysroot = process.attempt(["rustc", "--print", "sysroot"], cwd=Path("/"))
        if not status and Path(sysroot.strip(), CORE).is_dir():
            yield Tool("rustc")
    yield debians(context, "rustc")


def _goals(file: str, changes: Changes) -> list[str]:
    """Return what kbuild must make, beyond `prepare`, to compile a file."""
    folder = next((at for at in folders_of(file) if f"{at}/Makefile" in changes.tree), None)
    if not folder or file.startswith(("rust/", "scripts/")):
        return []
    makefile = changes.patch.read(f"{folder}/Makefile")
    if re.search(r"^hostprogs", makefile, re.MULTILINE) and file.startswith("samples/"):
        return [f"{folder}/"]

    def objects(text: str, *suffixes: str) -> list[str]:
        stems = (f"{folder}/{name}" for name in re.findall(r"(\w[\w/-]*)\.o\b", text))
        return [f"{stem}.o" for stem in stems if any(stem + s in changes.tree for s in suffixes)]

    if (own := str(PurePosixPath(file).with_suffix(".o"))) in objects(makefile, ".rs", ".c"):
        return [own]
    if file.endswith("/Makefile"):
        return objects(changes.added_text(file), ".rs", ".c") or objects(makefile, ".rs")[:1]
    return objects(makefile, ".rs")


def _users(files: list[str], changes: Changes) -> list[str]:
    """Return files outside rust/ that name a module of the kernel crate which has lost code."""
    losing = (
        file
        for file in files
        if file.startswith("rust/kernel/")
        and re.search(r"^\s*[^\s/]", changes.removed_text(file), re.MULTILINE)
    )
    modules = sorted({PurePosixPath(file.split("/")[2]).stem for file in losing})
    found = changes.having((rf"\b{name}::" for name in modules if name.isidentifier()), "**/*.rs")
    by_crate = {
        tuple(_goals(file, changes)): file for file in found if not file.startswith("rust/")
    }
    # The samples are small, and between them they use most of what there is.
    return sorted(by_crate.values(), key=lambda file: not file.startswith("samples/"))[:MOST_USERS]
