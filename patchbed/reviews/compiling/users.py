"""The objects that a build compiled from a file, and which of its lines they got."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import HostError
from patchbed.kbuild import cmd_files
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.make import BuildFailed
from patchbed.process import CommandFailed

LINE_MARKER = re.compile(rb'^# (\d+) "(.*)".*\n', re.MULTILINE)

# Evaluate the conditionals, expand no macro, and leave every other line where it is.
PREPROCESS = ("-E", "-fdirectives-only", "-dD", "-dI", "-w")
SCRATCH = "patchbed-preprocessed"  # a folder in the object tree


@dataclass(frozen=True)
class User:
    """Something that kbuild compiled from a file. Most are object files."""

    name: str  # relative to the object tree
    source: str  # relative to the source tree
    command: str  # in make's syntax
    folder: Path  # where the command ran
    fresh: bool  # It was made after the file that it was found by had last been written.

    @property
    def is_kernel_object(self) -> bool:
        """Whether it is code for the kernel, and its name is safe on make's command line."""
        return "patchbed-cc" in self.command and bool(re.fullmatch(r"\w[\w./+,-]*\.o", self.name))


def of(kbuild: Kbuild, file: str) -> list[User]:
    """The targets that were made from a source file, or that include it. Its own comes first.

    Those that another config left behind are among them. They are not `fresh` if the file was
    checked out after them.
    """
    path = kbuild.source / file
    if not path.exists():
        return []
    search = ["grep", "-rlZF", "--include=.*.cmd", "-e", path.name, "."]
    try:
        names = kbuild.run(search).split("\0")[:-1]
    except CommandFailed as error:
        if error.returncode != 1:  # grep's status for no match
            raise
        return []
    found = filter(None, (_read(kbuild, Path(name), path) for name in names))
    # arch/ has many objects with flags of their own, so it gives the least typical users.
    return sorted(found, key=lambda t: (t.source != file, t.name.startswith("arch/"), t.name))


def lines_kept(kbuild: Kbuild, targets: Sequence[User], file: str) -> set[int]:
    """The lines of a file that the preprocessor passes to the compiler, for any of the targets."""
    kbuild.files.remove(SCRATCH)
    outputs = [kbuild.objects / SCRATCH / f"{number}.i" for number in range(len(targets))]
    rules = (
        f"{output}:\n\t@cd {shlex.quote(str(target.folder))} && {_preprocessor(target)} -o $@\n"
        for target, output in zip(targets, outputs, strict=True)
    )
    kbuild.files.write(f"{SCRATCH}/Makefile", "pound := \\#\n" + "".join(rules))
    try:
        # The commands come from the tree, so they run as its build does: through make, confined.
        kbuild.make("-f", str(kbuild.objects / SCRATCH / "Makefile"), *map(str, outputs))
        kept: set[int] = set()
        for target, output in zip(targets, outputs, strict=True):
            text = kbuild.files.read(Path(SCRATCH, output.name))
            kept.update(_lines_from(kbuild.source / file, text, target.folder))
        return kept
    except BuildFailed as failure:  # The same commands have just compiled these files.
        raise HostError(f"the preprocessor failed on {file}\n{failure.error}") from None
    finally:
        kbuild.files.remove(SCRATCH)


def _read(kbuild: Kbuild, cmd_file: Path, file: Path) -> User | None:
    """The target of a .cmd file, if it used `file`."""
    record, written = cmd_files.read(kbuild.files, str(cmd_file)), kbuild.files.stat(cmd_file)
    saved, inputs = cmd_files.SAVED_COMMAND.search(record.text), record.inputs
    if not (saved and inputs and written):
        return None
    folder: Path | None = kbuild.objects
    if saved[1].startswith("/"):
        # tools/ has its own build system. It runs in a source folder, and does not record which.
        relative = [name for name in inputs if not name.startswith("/")]
        parents = (*(kbuild.source / cmd_file).parents, *file.parents)
        guesses = (at for at in parents if at.is_relative_to(kbuild.source / "tools"))
        folder = next((at for at in guesses if all((at / n).exists() for n in relative)), None)
    if not folder or not any(_is(file, name, folder) for name in inputs):
        return None
    return User(
        name=record.made,
        source=os.path.relpath(folder / record.source, kbuild.source),
        command=record.command,
        folder=folder,
        fresh=written.st_mtime_ns >= file.stat().st_mtime_ns,
    )


def _is(file: Path, name: str, folder: Path) -> bool:
    """Whether a compiler that runs in `folder` means `file` by a name."""
    return name.endswith(file.name) and os.path.realpath(folder / name) == os.path.realpath(file)


def _preprocessor(target: User) -> str:
    """The target's first command, changed to preprocess. It lacks an output file."""
    compiler = re.split(r";\s", target.command)[0]
    compiler = re.sub(r" (-o|-MF) \S+| -Wp,-M\S+| (-c|-S|-P|-MM?D)(?= )", "", compiler)
    return " ".join([compiler.replace("patchbed-cc ", "", 1), *PREPROCESS])


def _lines_from(file: Path, preprocessed: bytes, folder: Path) -> Iterator[int]:
    parts = LINE_MARKER.split(preprocessed)
    for first, name, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if _is(file, os.fsdecode(name), folder):
            lines = enumerate(text.split(b"\n"), start=int(first))
            yield from (number for number, line in lines if line.strip())
