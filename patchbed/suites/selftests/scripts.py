"""What a kselftest consists of, as read from its text: the programs it runs, and its libraries."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from patchbed.gate import Directory
from patchbed.kconfig.conditionals import without_comments
from patchbed.suites.selftests import definitions
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.definitions import WORD, Definition

PATH = re.compile(r"[\w./-]+")
SOURCING = re.compile(r"(?m)^\s*(?:source|\.) .*")
IMPORT = re.compile(r"(?m)^\s*(?:from|import) ([\w.]+)")
PACKAGE = "lib.py"  # The Python tests' library, which has a part in several collections.
SHORTEST_BARE_NAME = 7  # A shorter word, such as `socket`, names a program only in a path.


class Scripts:
    """The selftests of an exported tree. Files are named as in that tree."""

    def __init__(self, root: Path) -> None:
        self._root = Directory(root, inner_links=True)
        self.files = set(self._root.walk(SELFTESTS)) if self._root.is_dir(SELFTESTS) else set()
        self._names = {file.rpartition("/")[2] for file in self.files}
        self.code = functools.lru_cache(256)(self._code)

    def text(self, file: str) -> str:
        return self._root.text(file) if file in self.files and self._root.is_file(file) else ""

    def programs(self, test: str) -> list[str]:
        """Return a test's file, and the sources of the programs and scripts that it runs."""
        found = {test: set[str]()}
        for file in (queue := [test]):
            for helper, arguments in self._calls(file, found[file]):
                if helper not in found:
                    found[helper] = arguments
                    queue.append(helper)
        return queue

    def running_code(self, test: str) -> str:
        """Return the code of a test's programs, and what they use of their libraries."""
        own = self.programs(test)
        for file in (libraries := list(own)):
            libraries += sorted({*self._libraries(file)} - {*libraries})
        code = "\n".join(map(self.code, own))
        offered = [one for file in libraries[len(own) :] for one in self._definitions(file)]
        used = definitions.used({"", *WORD.findall(code)}, offered)
        return "\n".join([code, *(one.text for one in used)])

    def _code(self, file: str) -> str:
        text = self.text(file)
        return without_comments(text) if file.endswith(".c") else definitions.script_code(text)

    def _definitions(self, file: str) -> Iterator[Definition]:
        """A Python module's imports name all that it offers, and so must not count as uses."""
        found = definitions.in_script(self.text(file))
        return (one for one in found if one.name or not file.endswith(".py"))

    def _calls(self, file: str, arguments: set[str]) -> list[tuple[str, set[str]]]:
        """Return each program that a script names, with the other words of that line.

        A script that several tests share may run what its arguments select.
        """
        calls = []
        for line in () if file.endswith(".c") else SOURCING.sub("", self.code(file)).split("\n"):
            for path in PATH.findall(line):
                is_clear = "/" in path or "." in path or len(path) >= SHORTEST_BARE_NAME
                if is_clear and (helper := self._resolved(path, file)):
                    calls.append((helper, {*WORD.findall(line.replace(path, ""))}))
        return [call for call in calls if call[1] & arguments] or calls

    def _libraries(self, file: str) -> Iterator[str]:
        code = self.code(file)
        sourced = PATH.findall(" ".join(SOURCING.findall(code)))
        modules = IMPORT.findall(code) if file.endswith(".py") else []
        for path in (*sourced, *(f"{module}.py" for module in modules)):
            if found := self._resolved(path, file):
                yield found
        if PACKAGE in modules:
            yield from (one for one in self.files if "/lib/py/" in one and one.endswith(".py"))

    def _resolved(self, path: str, user: str) -> str | None:
        """Find the file that a path means, though its start may be a variable."""
        name = path.rpartition("/")[2]
        if not {name, f"{name}.c"} & self._names:
            return None
        parts = path.rpartition("../")[2].split("/")
        folders = list(map(str, PurePosixPath(user).parents))
        for tail in ("/".join(parts[start:]) for start in range(len(parts))):
            for folder in folders if "/" in tail or "../" in path else folders[:1]:
                for file in (os.path.normpath(f"{folder}/{tail}{end}") for end in (".c", "")):
                    if file != user and file in self.files and file.endswith((".c", ".sh", ".py")):
                        return file
        return None


@functools.lru_cache(2)
def of(root: Path) -> Scripts:
    """An exported tree never changes."""
    return Scripts(root)
