"""Running a tree's Makefiles, and finding the error when they fail."""

import itertools
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import cache, process, sandbox
from patchbed.errors import Error, HostError
from patchbed.kbuild import ccache
from patchbed.trust import Trust

REPRODUCIBLE = {
    "KBUILD_BUILD_TIMESTAMP": "Thu Jan  1 00:00:00 UTC 1970",
    "KBUILD_BUILD_USER": "patchbed",
    "KBUILD_BUILD_HOST": "patchbed",
    "KBUILD_BUILD_VERSION": "1",
    "LC_ALL": "C",
}

ERROR = re.compile(
    r"\b(error|Error|ERROR|FAILED)\b:|undefined reference|multiple definition|syntax error"
    r"|\bKilled\b|Segmentation fault|No space left|Read-only file system"
    r"|(: |command )not found$|\*\*\* (?!\[)"
)
STEP = re.compile(r"  [A-Z][A-Z0-9_]+ +\S|make(\[\d+\])?: ")
# What gcc prints below an error: the source, and notes with the way to their files.
EXPLAINS = re.compile(r" +(\d+ )?\||\S+ note: |(In file included)? +from ")
# The OOM killer or a full disk. A source line that a compiler quotes begins with a space.
HOST_FAULT = re.compile(r"(?!\s).*(\bKilled\b|No space left on device|Disk quota exceeded)")
NEARLY_FULL_BYTES = 64 << 20


class BuildFailed(Error):
    """The tree does not build. When the host is at fault, HostError is raised instead."""

    status = 3

    def __init__(self, what: str, lines: list[str], log: Path) -> None:
        self.lines = lines  # all that make printed
        self.error = first_error(lines)
        # Turns the paths in some of those lines into the user's own. See error_paths.py.
        self.for_user: Callable[[str], str] = lambda text: text
        super().__init__(f"the {what} build failed\n{self.error}\nLog: {log}")


@dataclass(frozen=True)
class Make:
    what: str  # for messages: "kernel" or "selftests"
    cwd: Path
    jobs: int
    log: Path
    trust: Trust
    env: Mapping[str, str] = field(default_factory=dict)  # added to environment()
    # What it sees in the sandbox besides `cwd` and ccache, as for sandbox.wrap().
    read: Sequence[Path] = ()
    write: Mapping[Path, Path] = field(default_factory=dict)

    def run(
        self, *arguments: str, check: bool = True, on_line: Callable[[str], object] = lambda _: None
    ) -> list[str]:
        """Return the lines that make printed. Without `check`, only the host's faults raise."""
        command = self.wrap(["make", f"-j{self.jobs}", *arguments])
        env = self.environment
        self.log.parent.mkdir(parents=True, exist_ok=True)
        cwd = Path("/") if self.trust.sandboxed else self.cwd  # The sandbox goes there by itself.
        status, lines = process.logged(command, self.log, cwd=cwd, env=env, on_line=on_line)
        if status and (cause := _host_fault(status, lines, cache.root())):
            raise HostError(
                f"this host could not finish the {self.what} build\n{cause}\nLog: {self.log}"
            )
        if status and check:
            raise BuildFailed(self.what, lines, self.log)
        return lines

    @property
    def environment(self) -> dict[str, str]:
        return {**environment(self.trust), **self.env}

    def wrap(self, command: list[str]) -> list[str]:
        if not self.trust.sandboxed:
            return command
        read = [ccache.published(), *self.read]
        return sandbox.wrap(command, cwd=self.cwd, read=read, write=self.write)


def environment(trust: Trust) -> dict[str, str]:
    """Return the environment of a compiler. Any other variable could change the kernel."""
    if trust.sandboxed:
        return sandbox.environment() | ccache.READ_ONLY | REPRODUCIBLE
    return process.environment() | ccache.own_environment() | REPRODUCIBLE


def first_error(lines: list[str]) -> str:
    """The first real error, with the lines that explain it. Later errors mostly follow from it."""
    for index, line in enumerate(lines):
        if ERROR.search(line):
            start = end = index
            while start > max(0, index - 3) and not STEP.match(lines[start - 1]):
                start -= 1
            while end < min(len(lines) - 1, index + 6) and not STEP.match(lines[end + 1]):
                end += 1
            use = [lines[number] for number in _macro_use(lines, index) if number > end]
            return "\n".join([*lines[start : end + 1], *use])
    return "\n".join(lines[-10:])


def _macro_use(lines: list[str], error: int) -> range:
    """Find the note on the line that uses a macro, with its source. gcc gives it last."""
    notes = list(itertools.takewhile(EXPLAINS.match, lines[error + 1 :]))
    for number, note in reversed(list(enumerate(notes, error + 1))):
        if "note: in expansion of macro" in note:
            return range(number, min(number + 3, error + 1 + len(notes)))
    return range(0)


def _host_fault(status: int, lines: list[str], folder: Path) -> str | None:
    """Why make failed, if the cause is the host and not the tree."""
    if status < 0 or status > 128:  # bwrap passes a signal on as 128 plus its number.
        return f"make was ended by signal {abs(status) % 128}"
    # On a full disk, ccache fails without a word.
    if not any(map(ERROR.search, lines)) and shutil.disk_usage(folder).free < NEARLY_FULL_BYTES:
        return f"No space left on device: {folder}"
    return next(filter(HOST_FAULT.match, lines), None)
