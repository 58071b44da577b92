"""Running make in an object tree, and finding the error when it fails."""

import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, process, sandbox
from patchbed.build.remote import LOCAL_ONLY, RemoteCompilers
from patchbed.errors import HostError
from patchbed.progress import SILENT, Progress
from patchbed.toolchain import Toolchain

# For the progress bar: about what the default config compiles. kbuild gives no total.
TYPICAL_OBJECTS = 1300

# Has patchbed-cc. kbuild records each command, and a path in one would tie its object to our copy.
BIN = Path(__file__).with_name("bin")

# The rest of the environment could change the kernel behind the cache key's back.
INHERITED = re.compile(r"PATH|HOME|TMPDIR|LD_LIBRARY_PATH|PKG_CONFIG_PATH|(CCACHE|DISTCC)_\w+")
REPRODUCIBLE = {
    "KBUILD_BUILD_TIMESTAMP": "Thu Jan  1 00:00:00 UTC 1970",
    "KBUILD_BUILD_USER": "patchbed",
    "KBUILD_BUILD_HOST": "patchbed",
    "KBUILD_BUILD_VERSION": "1",
    "LC_ALL": "C",
}
CONFINED = {"HOME": "/tmp", "CCACHE_READONLY": "1", "CCACHE_NOSTATS": "1", "CCACHE_TEMPDIR": "/tmp"}

ERROR = re.compile(
    r"\b(error|Error|ERROR|FAILED)\b:|undefined reference|multiple definition|syntax error"
    r"|\bKilled\b|Segmentation fault|No space left|Read-only file system"
    r"|(: |command )not found$|\*\*\* (?!\[)"
)
STEP = re.compile(r"  [A-Z][A-Z0-9_]+ +\S|make(\[\d+\])?: ")
NOT_THE_CODE = re.compile(r"\bKilled\b|No space left")


class BuildFailed(HostError):
    """The tree does not build, and the host is not to blame."""

    def __init__(self, error: str, log: Path) -> None:
        self.error = error
        super().__init__(f"the kernel build failed\n{error}\nLog: {log}")


@dataclass(frozen=True)
class Kbuild:
    source: Path
    objects: Path
    toolchain: Toolchain
    jobs: int
    log: Path
    confined: Path | None = None  # In a sandbox: the folder that is seen in place of `objects`.
    remote: RemoteCompilers = LOCAL_ONLY
    rust: bool = True

    @property
    def name(self) -> str:
        """Tells it from the other object trees of its source."""
        return self.objects.name + "-confined" * bool(self.confined)

    def file(self, name: str | Path) -> Path:
        """A file of the object tree, for us to read or write."""
        return sandbox.inside(self.confined or self.objects, name)

    def make(self, *arguments: str, progress: Progress = SILENT, check: bool = True) -> list[str]:
        """Return what it printed."""
        command = [
            "make",
            f"-j{self.jobs or self.remote.jobs()}",
            f"O={self.objects}",
            *self.toolchain.make_variables(),
            # With no absolute path in them, ccache shares objects between trees.
            f"KCFLAGS=-fdebug-prefix-map={self.objects}=.",
            "LOCALVERSION=",
            # Or its version lands in the header that every file includes, and ccache misses all.
            *["RUSTC=no-rustc"] * (not self.rust),
            *arguments,
        ]
        env = environment(confined=bool(self.confined)) | self.remote.environment
        env["PATH"] = f"{BIN}:{env['PATH']}"
        if self.confined:
            write = {self.objects: self.confined}
            command = sandbox.wrap(command, cwd=self.source, read=[BIN, ccache()], write=write)
        compiled = itertools.count(1)

        def count(line: str) -> None:
            if line.startswith("  CC "):
                progress.count(done := next(compiled), max(TYPICAL_OBJECTS, done + 20))

        status, lines = process.logged(command, self.log, cwd=self.source, env=env, on_line=count)
        if status:
            failure = BuildFailed(first_error(lines), self.log)
            if status < 0 or NOT_THE_CODE.search(failure.error):
                raise HostError(str(failure))
            if check:
                raise failure
        return lines


def ccache() -> Path:
    return cache.root() / "ccache"


def environment(*, confined: bool) -> dict[str, str]:
    """For a tree's Makefiles. Confined, they can read ccache() but add nothing to it."""
    inherited = {name: text for name, text in os.environ.items() if INHERITED.fullmatch(name)}
    chosen = {"PATH": inherited["PATH"], **CONFINED} if confined else inherited
    return {"CCACHE_DIR": str(ccache()), **chosen, **REPRODUCIBLE}


def first_error(lines: list[str]) -> str:
    """The first real error with the lines that explain it. What follows is mostly its echo."""
    for index, line in enumerate(lines):
        if ERROR.search(line):
            start = end = index
            while start > max(0, index - 3) and not STEP.match(lines[start - 1]):
                start -= 1
            while end < min(len(lines) - 1, index + 6) and not STEP.match(lines[end + 1]):
                end += 1
            return "\n".join(lines[start : end + 1])
    return "\n".join(lines[-10:])
