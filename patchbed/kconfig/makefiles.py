"""Which options a tree's Makefiles need in order to compile a file. A module stays one.

make itself reads them, since they can compute their lists in any way. Each is tried with all the
options that it mentions on, and then with fewer and fewer.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from patchbed import cache, gate, sandbox
from patchbed.arch import Arch
from patchbed.process import CommandFailed
from patchbed.trust import Trust

LISTED = Path(__file__).with_name("listed.mk")
TOP = PurePosixPath(".")
OPTION = re.compile(r"\bCONFIG_(\w+)")
# An architecture adds folders in a Makefile that only the top one can read whole.
ARCH_FOLDERS = re.compile(r"^(?:core|drivers|libs)-\S+\s*[+:]=.*", re.MULTILINE)


@dataclass(frozen=True)
class Makefiles:
    source: Path
    arch: Arch
    config: Mapping[str, str]
    possible: Callable[[str], bool]  # whether Kconfig can be brought to turn an option on
    trust: Trust
    answers: dict[str, str] = field(default_factory=dict)  # what make printed, for this source

    def options_for(self, file: str) -> list[str] | None:
        """Those that are not on yet, outermost first. None if no way was found."""
        return self._way_to(PurePosixPath(file).with_suffix(".o"))

    def _way_to(self, goal: PurePosixPath) -> list[str] | None:
        if goal == TOP:
            return []
        for folder in self._candidates(goal):
            own = self._to_list(folder, goal)
            if own is not None and (above := self._way_to(folder)) is not None:
                return list(dict.fromkeys([*above, *own]))
        return None

    def _candidates(self, goal: PurePosixPath) -> Iterator[PurePosixPath]:
        """The folders above it. If one has no Makefile, a folder in it may build its siblings."""
        for folder in goal.parents:
            if self._has_makefile(folder):
                yield folder
            elif goal.suffix == ".o" and self._files.is_dir(folder):
                inner = (folder / name for name in self._files.names(folder))
                yield from (f for f in inner if f not in goal.parents and self._has_makefile(f))

    def _has_makefile(self, folder: PurePosixPath) -> bool:
        return any(self._files.is_file(folder / name) for name in ("Kbuild", "Makefile"))

    def _to_list(self, folder: PurePosixPath, goal: PurePosixPath) -> list[str] | None:
        def enough(options: Sequence[str]) -> bool:
            return goal in self._read(folder, options)[0]

        listed, mentioned = self._read(folder, [])
        if goal in listed:
            return []
        options: list[str] = []
        while more := [name for name in mentioned if name not in options]:
            options += more  # These may bring in further Makefiles.
            mentioned = self._read(folder, options)[1]
        while enough(options):
            needed = _fewest(enough, [], options)
            if not (impossible := [name for name in needed if not self.possible(name)]):
                return needed
            options = [name for name in options if name not in impossible]
        return None

    def _read(
        self, folder: PurePosixPath, options: Sequence[str]
    ) -> tuple[set[PurePosixPath], list[str]]:
        """With more options on: what it lists, and those it mentions that the config lacks."""
        on = {name: value for name, value in self.config.items() if value in ("y", "m")}
        values = on | dict.fromkeys(options, "y")
        preamble = [*(f"CONFIG_{k} := {v}" for k, v in values.items()), *self._arch_folders(folder)]
        printed = self._ask_make(folder, "".join(f"{line}\n" for line in preamble))
        listed, files = (
            " ".join(re.findall(f"(?m)^{w}: (.*)", printed)) for w in ("listed", "read")
        )
        text = "".join([*map(self._text, files.split()), *self._arch_folders(folder)])
        mentioned = (name for name in OPTION.findall(text) if name not in on)
        paths = {PurePosixPath(os.path.normpath(folder / name)) for name in listed.split()}
        return paths, list(dict.fromkeys(mentioned))

    def _ask_make(self, folder: PurePosixPath, preamble: str) -> str:
        if (key := cache.digest(str(folder), preamble)) not in self.answers:
            self.answers[key] = ""
            with contextlib.suppress(CommandFailed):  # It is only a part of another Makefile.
                self.answers[key] = sandbox.run_script(
                    [
                        *("make", "--silent", "--no-builtin-rules", "-f-", f"-f{LISTED}"),
                        *(f"FOLDER={folder}", f"SRCARCH={self.arch.srcarch}", "BITS=64"),
                    ],
                    cwd=self.source,
                    trust=self.trust,
                    stdin=preamble.encode(),
                    read=[LISTED],
                )
        return self.answers[key]

    def _arch_folders(self, folder: PurePosixPath) -> list[str]:
        own = f"arch/{self.arch.srcarch}/Makefile"
        return ARCH_FOLDERS.findall(self._text(own)) if folder == TOP else []

    def _text(self, name: str) -> str:
        name = os.path.normpath(name)
        return self._files.text(name) if self._files.is_file(name) else ""

    @property
    def _files(self) -> gate.Directory:
        return gate.Directory(self.source, inner_links=True)


def _fewest(
    enough: Callable[[Sequence[str]], bool], given: list[str], options: list[str]
) -> list[str]:
    """Those of the options that are needed beside the given ones, which alone are not enough."""
    if len(options) == 1:
        return options
    first, second = options[: len(options) // 2], options[len(options) // 2 :]
    if enough([*given, *first]):
        return _fewest(enough, given, first)
    later = _fewest(enough, [*given, *first], second)
    return (
        later if enough([*given, *later]) else [*_fewest(enough, [*given, *later], first), *later]
    )
