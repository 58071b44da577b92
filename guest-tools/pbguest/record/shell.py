"""From a command line to the process that is recorded."""

import re
import shutil

_INERT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[<>]&""", re.DOTALL)
_COMPOUND = re.compile(r"[;&|()`#\n]")
_ALSO_BUILT_IN = ("[", "echo", "false", "kill", "printf", "pwd", "test", "true")


def arguments(line: str) -> list[str]:
    """`sh -c LINE`, in which a lone program takes the shell's place.

    Debian's sh would fork it, out of reach of a task's counters and of a change of period.
    """
    program, *_ = *line.split(), ""
    lone = not _COMPOUND.search(_INERT.sub("", line.strip()))
    if lone and program not in _ALSO_BUILT_IN and shutil.which(program):
        line = f"exec {line.strip()}"
    return ["/bin/sh", "-c", line]
