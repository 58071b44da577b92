"""Running make in an object tree, and finding the error when it fails."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, process
from patchbed.errors import HostError
from patchbed.kernel.toolchain import Toolchain
from patchbed.progress import SILENT, Progress

# For the progress bar: about what the default config compiles. kbuild gives no total.
TYPICAL_OBJECTS = 1300

# The rest of the environment could change the kernel behind the cache key's back.
INHERITED = re.compile(r"PATH|HOME|TMPDIR|LD_LIBRARY_PATH|PKG_CONFIG_PATH|(CCACHE|DISTCC)_\w+")
REPRODUCIBLE = {
    "KBUILD_BUILD_TIMESTAMP": "Thu Jan  1 00:00:00 UTC 1970",
    "KBUILD_BUILD_USER": "patchbed",
    "KBUILD_BUILD_HOST": "patchbed",
    "KBUILD_BUILD_VERSION": "1",
    "LC_ALL": "C",
}

ERROR = re.compile(
    r"\b(error|Error|ERROR|FAILED)\b:|undefined reference|multiple definition|syntax error"
    r"|\bKilled\b|Segmentation fault|No space left|(: |command )not found$|\*\*\* (?!\[)"
)
STEP = re.compile(r"  [A-Z][A-Z0-9_]+ +\S|make(\[\d+\])?: ")


@dataclass(frozen=True)
class Kbuild:
    source: Path
    objects: Path
    toolchain: Toolchain
    jobs: int
    log: Path

    def make(self, *arguments: str, progress: Progress = SILENT) -> None:
        command = [
            "make",
            f"-j{self.jobs or len(os.sched_getaffinity(0))}",
            f"O={self.objects}",
            *self.toolchain.make_variables(),
            # With no absolute path in them, ccache shares objects between trees.
            f"KCFLAGS=-fdebug-prefix-map={self.objects}=.",
            "LOCALVERSION=",
            *arguments,
        ]
        inherited = {name: text for name, text in os.environ.items() if INHERITED.fullmatch(name)}
        env = {"CCACHE_DIR": str(cache.root() / "ccache"), **inherited, **REPRODUCIBLE}
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }

        lines, compiled = [], 0
        with (
            self.log.open("a", buffering=1, encoding="utf-8") as log,
            process.spawn(command, cwd=self.source, env=env, **pipes) as make,
        ):
            print("$", shlex.join(command), file=log)
            for raw in make.stdout or ():
                lines.append(line := raw.decode(errors="replace").rstrip())
                print(line, file=log)
                if line.startswith("  CC "):
                    compiled += 1
                    progress.count(compiled, max(TYPICAL_OBJECTS, compiled + 20))
        if make.returncode:
            raise HostError(f"the kernel build failed\n{first_error(lines)}\nLog: {self.log}")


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
