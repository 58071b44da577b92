"""Which programs have a changed file, and how to build them. The likeliest job comes first."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from patchbed.debian import libraries
from patchbed.debian.libraries import Libraries
from patchbed.errors import HostError
from patchbed.reviews.context import Context
from patchbed.reviews.programs.building import HERE, Command, Job, Setup
from patchbed.reviews.programs.changes import (
    SOURCES,
    Changes,
    folders_of,
    inclusions,
    literal,
    plain,
)
from patchbed.suites.selftests.builder import SELFTESTS

LARGE = 200  # A program with more sources than this is compiled only in part.
MOST_INCLUDERS = 12  # of a large program's changed headers
MOST_PROGRAMS = 3  # that are tried for a file which programs share
DEEPEST = 3  # How far a header is followed that only other headers include.
PROBES = "tools/build/feature"  # Its programs are meant to fail where a library is missing.

# What is slow in perf's build. Each stays off unless a changed file's path or #if has its word.
SWITCHES = {
    "BUILD_BPF_SKEL=0": "bpf",
    "NO_LIBPYTHON=1": "python",
    "NO_JEVENTS=1": "jevents",
    "NO_SHELLCHECK=1": "shellcheck",
}
# These only slow the compiler down, or need a library or a plug-in.
UNWANTED = (
    *("WERROR", "KASAN", "KCSAN", "KCOV", "UBSAN", "GCOV_KERNEL", "GCC_PLUGINS"),
    *("GENDWARFKSYMS", "RANDSTRUCT_FULL", "RANDSTRUCT_PERFORMANCE"),
)
EVERYTHING = Setup("prepare", UNWANTED)


def for_tool(file: str, changes: Changes, context: Context) -> Iterator[Job]:
    def job(folder: str) -> Job:
        found: Job = context.once(_tool, folder, changes)
        return found

    yield from map(job, own := _programs_around(file, changes))
    if file.endswith(".h") or not own or own == ["tools"]:
        yield from map(job, _programs_using(file, changes)[:MOST_PROGRAMS])


def for_script(file: str, changes: Changes, context: Context) -> Iterator[Job]:
    needed = _libraries(changes, context, f"{PurePosixPath(file).parent}/*")
    commands: list[Command] = [(goal,) for goal in _optional_scripts(file)]
    commands += [
        ("scripts", *options) for options in [options_for_script(file, changes)] if options
    ]
    yield Job("scripts", (), EVERYTHING)
    yield from (Job("scripts", (command,), EVERYTHING, libraries=needed) for command in commands)


def for_sample(file: str, changes: Changes, context: Context) -> Iterator[Job]:
    def folders(file: str) -> list[str]:
        if file.count("/") > 1:
            return [f"samples/{file.split('/')[1]}"]
        # For their common Makefile, those that its new lines name will do, or else any.
        texts = changes.added_text(file), changes.patch.read(file)
        new, every = (re.findall(r"\+=\s*(\w[\w-]*)", text) for text in texts)
        return [f"samples/{name}" for name in new or every[:1]]

    for folder in plain(folders(file)):
        if f"{folder}/Makefile" in changes.tree:
            yield Job(folder, ((f"{folder}/",),), EVERYTHING)


def alone(files: Sequence[str], changes: Changes, context: Context) -> Job:
    """Return the job that compiles each of some files by itself, with the usual directories."""
    command = "-f", str(HERE / "alone.mk"), *(f"{file}.alone" for file in files)
    needed = _libraries(changes, context, *files)
    return Job(f"{', '.join(files)} without a Makefile", (command,), libraries=needed)


def options_for_script(file: str, changes: Changes) -> list[str]:
    """Return the variables with which scripts/Makefile builds the program that has a file."""
    name = re.escape(PurePosixPath(file.split("/")[1]).stem)
    makefile = changes.patch.read("scripts/Makefile")
    return [f"{option}=y" for option in re.findall(rf"\((CONFIG_\w+)\)\s*\+= *{name}\b", makefile)]


def _optional_scripts(file: str) -> list[str]:
    if not file.startswith("scripts/kconfig/"):
        return []
    fronts = {"mconf|lxdialog|mnconf": "menu", "nconf": "n", "gconf": "g", "qconf": "x"}
    return [
        f"build_{goal}config" for names, goal in fronts.items() if re.search(f"/({names})", file)
    ]


def _tool(context: Context, folder: str, changes: Changes) -> Job:
    needed = _libraries(changes, context, f"{folder}/**/*.[ch]")
    if len(sources := _sources_in(folder, changes)) <= LARGE:
        return Job(folder, ((),), folder=folder, libraries=needed)

    conditions = (c for one in changes.branches.values() for b in one for c in b.conditions)
    words = " ".join([*changes.files, *conditions]).lower()
    switches = tuple(switch for switch, word in SWITCHES.items() if word not in words)
    skipped = {*sources, *_sources_in("tools/lib", changes)} - _concerned(folder, changes)
    if "bpf" in words:  # The build runs a bpftool of its own on the BPF programs.
        skipped = {file for file in skipped if not re.search(r"^tools/lib/bpf/|\.bpf\.c$", file)}
    name = f"the objects concerned of {folder}, with no link"
    return Job(name, (switches,), folder=folder, skipped=frozenset(skipped), libraries=needed)


def _concerned(folder: str, changes: Changes) -> set[str]:
    """Return the sources of a large program that show what a patch does to it."""
    files, everywhere = plain([*changes.files, *changes.gone]), f"{folder}/**/*.[ch]"
    found, included = set(files), files
    for file in (file for file in files if file.endswith("/Build")):
        names = re.findall(r"([\w./-]+)\.o\b", changes.added_text(file))
        found.update(os.path.normpath(f"{file}/../{name}.c") for name in names)

    for _ in range(DEEPEST):
        included = changes.having(inclusions(included), everywhere)
        if any(file.endswith(SOURCES) for file in included):
            break
    # Those that use what a header has lost are the likeliest to break, however they include it.
    lost = (changes.removed_text(file) for file in files if file.endswith(".h"))
    names = sorted({name for text in lost for name in re.findall(r"\b\w+_\w+(?=\(|;)", text)})
    using = changes.having((rf"\b{name}\b" for name in names), f"{folder}/**/*.c")
    namesakes = [f"{file[:-1]}c" for file in files if f"{file[:-1]}c" in included]
    ranked = dict.fromkeys([*namesakes, *sorted(using, key=lambda f: f not in included), *included])
    usable = [file for file in ranked if file.endswith(SOURCES)]
    return found | {*sorted(usable, key=lambda file: "/arch/" in file)[:MOST_INCLUDERS]}


def _programs_around(file: str, changes: Changes) -> list[str]:
    """Return the directories above a file in which make builds something."""
    folders = [
        folder
        for folder in plain(folders_of(file))
        if f"{folder}/Makefile" in changes.tree
        and f"{folder}/Kbuild" not in changes.tree  # That is a module, for a whole kernel.
        and (folder != "tools" or file == "tools/Makefile")
        and not file.startswith((PROBES, SELFTESTS))
    ]
    if large := [one for one in folders if one != "tools" and _is_large(one, changes)]:
        return large[-1:]
    # A new Makefile may count on the one above it.
    new = {change.path for change in changes.patch.changes if not change.old_path}
    return sorted(folders, key=lambda folder: f"{folder}/Makefile" in new)


def _programs_using(file: str, changes: Changes) -> list[str]:
    """Return the programs that include a file or name it in a Makefile, the smallest first."""

    def naming(patterns: Sequence[str], *names: str) -> list[str]:
        found = changes.having(patterns, *(f"tools/**/{name}" for name in names))
        return [name for name in found if not name.startswith(SELFTESTS)]

    def programs(files: Sequence[str]) -> list[str]:
        nearest = {folder for name in files for folder in _programs_around(name, changes)[:1]}
        sizes = {folder: len(_sources_in(folder, changes)) for folder in nearest - {"tools"}}
        return sorted(filter(sizes.get, sizes), key=lambda folder: (sizes[folder], folder))

    if not (shared := plain([file])):
        return []
    for _ in range(DEEPEST):
        tails = [literal("/".join(name.split("/")[-2:])) for name in shared]
        shared = naming([*inclusions(shared), *tails], "*.[ch]", "Build", "Makefile*", "*.mk")
        if found := programs(shared):
            return found
    # A pattern rule names only the directory.
    return programs(naming([literal(f"../{PurePosixPath(file).parent.name}/")], "Makefile"))


def _is_large(folder: str, changes: Changes) -> bool:
    return len(_sources_in(folder, changes)) > LARGE


def _sources_in(folder: str, changes: Changes) -> list[str]:
    inside = f"{folder}/"
    return [file for file in changes.of_tools if file.startswith(inside) and file.endswith(SOURCES)]


def _libraries(changes: Changes, context: Context, *globs: str) -> Libraries | None:
    """Return Debian's libraries, if some files include a header that the host lacks."""
    if not changes.having(inclusions(libraries.lacking()), *globs):
        return None
    found: Libraries | None = context.once(_debians_libraries)
    return found


def _debians_libraries(context: Context) -> Libraries | None:
    try:
        return Libraries.fetch(context.builder.debian, context.progress)
    except HostError as error:  # Many programs do without, and the others say what is missing.
        context.progress.say(f"fetching Debian's libraries failed: {error}")
        return None
