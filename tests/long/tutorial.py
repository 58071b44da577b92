"""Type each command of the tutorial into one shell, and compare what it prints with the page.

It runs in the home directory, which must have patchbed's wheel and a clone of Linux 7.3 in linux/.
tests/long/debian-sid prepares such a user.
"""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
END = "the command has ended with"
# What differs from one run, host or point release to the next: paths, versions, ids and counts.
VARYING = re.compile(r"\S*[/\d]\S*")


def steps():
    for block in re.findall(r"(?s)```console\n(.*?)```", PAGE.read_text()):
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, *shown = step.splitlines()
            yield command, [line for line in shown if line.strip() not in ("", "...")]


def shape(line):
    return line if line.isdecimal() else VARYING.sub("N", line).split()


def type_into(shell, command):
    print(f"$ {command}", flush=True)
    ending = f'status=$?; echo "{END} $status"; (exit $status)'
    print(f"{{ {command}\n}} </dev/null 2>&1; {ending}", file=shell.stdin, flush=True)
    printed = []
    while END not in (line := next(shell.stdout).rstrip("\n")):
        print(line, flush=True)
        printed.append(line)
    return printed, line.split()[-1]


pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
with subprocess.Popen("bash", cwd=Path.home(), text=True, errors="replace", **pipes) as shell:
    status = "0"
    for command, shown in steps():
        if status != "0" and command != "echo $?":
            sys.exit(f"that command exited {status}, and the tutorial does not say so")
        printed, status = type_into(shell, command)
        shapes = map(shape, printed)  # Each `in` goes on from the last match.
        if missing := [line for line in shown if shape(line) not in shapes]:
            sys.exit(f"the tutorial shows a line that was not printed: {missing[0]}")
print("Each command did what the tutorial says.")
