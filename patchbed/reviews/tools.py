"""Making sure that a check's tool works. One that says nothing would pass every patch."""

from dataclasses import dataclass
from pathlib import Path

from patchbed import process, sandbox
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.results import Finding
from patchbed.trust import Trust
from patchbed.workspace import PROGRAM


@dataclass(frozen=True)
class Probe:
    """An input to which the right answer is known."""

    arguments: tuple[str, ...]
    stdin: str
    answer: str  # a part of it


AWK_PARSES_ONLY = "--pretty-print=/dev/null"
PROBES = {
    "abidiff": Probe(("/nonexistent", "/nonexistent"), "", "/nonexistent"),
    "bash": Probe(("-n",), "fi", "syntax error"),
    "gawk": Probe((AWK_PARSES_ONLY, "BEGIN { ) }"), "", "syntax error"),
    "perl": Probe((), "print 6 * 7;", "42"),
    "python3": Probe((), "import argparse; print(6 * 7)", "42"),
    "shellcheck": Probe(("--norc", "--format=gcc", "--shell=sh", "-"), "if", "error:"),
    "sparse": Probe(("-",), "static int *pointer = 0;\n", "warning:"),
}


def require(program: str, trust: Trust, *, folder: Path | None = None) -> None:
    """Raise Unavailable unless a program is there, and answers its probe if it has one.

    `folder` is its entry in the cache, if it was fetched.
    """
    name, advice = Path(program).name, f"Run: {PROGRAM} doctor"
    if not process.which(program):
        raise Unavailable(f"{name} is missing", advice=advice)
    if probe := PROBES.get(name):
        command, read = [program, *probe.arguments], filter(None, [folder])
        status, printed = sandbox.attempt(
            command, cwd=Path("/usr"), trust=trust, stdin=probe.stdin, read=read
        )
        if probe.answer not in printed:
            finding = Finding(f"on a trial input, it ended with status {status}\n{printed}".strip())
            raise Unavailable(f"{name} does not work", [finding], advice=advice)
