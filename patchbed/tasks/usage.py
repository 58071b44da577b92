"""What `help` prints, and what a mistyped task or flag is answered with."""

import difflib
import inspect
import shutil
import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from invoke.parser.argument import Argument

from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from invoke.tasks import Task

    Tasks = Mapping[str, Task]  # type: ignore[type-arg]

GROUPS = {
    "Build and run": ("build", "run", "test", "boot", "shell", "dmesg", "stop", "status", "watch"),
    "Review patches": ("review", "b4-check", "import", "edit", "export", "rebase"),
    "Run the kernel's own tests": ("selftests", "kunit", "bisect", "matrix"),
    "Debug": ("gdb", "record", "stress", "compile-commands"),
    "Set up": ("doctor", "init", "clean", "bench", "check", "help"),
}
EXAMPLES = {
    "build run 'uname -r'": "build the tree that you are in, boot it, and run a command",
    "review --range origin/master..": "review your own commits",
    "review --mail series.mbox": "review a series from a list",
    "selftests --collection net --only 'fib*'": "run some selftests",
    "run --module ~/driver 'insmod driver.ko'": "try a module",
}
WIDEST = 100


def overview(tasks: "Tasks") -> str:
    width = max(map(len, tasks))
    lines = [f"Usage: {PROGRAM} TASK [--FLAG]... [TASK [--FLAG]...]...", "", "Examples:"]
    for command, meaning in EXAMPLES.items():
        lines += f"  {PROGRAM} {command}", f"      {meaning}"
    known = {name for names in GROUPS.values() for name in names}
    for title, names in {**GROUPS, "Others": tuple(sorted(tasks.keys() - known))}.items():
        if rows := [(name, _summary(tasks[name])) for name in names if name in tasks]:
            lines += "", f"{title}:", *(_row(name, text, width) for name, text in rows)
    return "\n".join([*lines, "", f"For the flags of a task: {PROGRAM} help TASK", ""])


def of_task(name: str, tasks: "Tasks") -> str:
    flags = tasks[name].get_arguments()
    rows = [(_spelling(flag), flag.help or "") for flag in flags]
    words = [*(["[--FLAG]..."] if flags else []), *(_spelling(f) for f in flags if f.positional)]
    lines = [" ".join(["Usage:", PROGRAM, name, *words]), "", inspect.getdoc(tasks[name]) or ""]
    width = max((len(spelling) for spelling, _ in rows), default=0)
    lines += ["", *(_row(*row, width) for row in rows)] if rows else []
    if examples := [command for command in EXAMPLES if command.split()[0] == name]:
        lines += "", "Examples:", *(f"  {PROGRAM} {command}" for command in examples)
    return "\n".join([*lines, ""])


def suggestion(word: str, before: Iterable[str], tasks: "Tasks") -> str:
    """Say what a word of the command line may have been meant as, given those before it."""
    if not word.startswith("-"):
        nearest = difflib.get_close_matches(word.lower(), tasks, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"For the tasks, run: {PROGRAM} help"
        return f"there is no task {word!r}. {hint}"

    def flags(name: str) -> list[str]:
        return [f"--{flag.names[0]}" for flag in tasks[name].get_arguments()]

    flag, task = word.partition("=")[0], next((w for w in [*before][::-1] if w in tasks), "")
    owners = [name for name in sorted(tasks) if flag in flags(name)]
    if not task:
        return f"{flag} must come after its task" + (f", such as {owners[0]}" if owners else "")
    if "build" in owners:
        return (
            f"{task} has no flag {flag}. Give it to build, as in: {PROGRAM} build {flag} ... {task}"
        )
    nearest = difflib.get_close_matches(flag.lower(), flags(task), n=1)
    hint = (
        f"Did you mean {nearest[0]}?" if nearest else f"For its flags, run: {PROGRAM} help {task}"
    )
    return f"{task} has no flag {flag}. {hint}"


def _summary(task: "Task") -> str:  # type: ignore[type-arg]
    return (inspect.getdoc(task) or "").partition("\n")[0]


def _spelling(flag: Argument) -> str:
    name = flag.names[0]
    if flag.positional:
        return name.upper()
    if len(name) == 1:
        return f"-{name} VALUE"
    if flag.kind is bool:
        return f"--[no-]{name}" if flag.default is True else f"--{name}"
    return f"--{name} VALUE"


def _row(name: str, text: str, width: int) -> str:
    lead, columns = f"  {name:{width}}  ", min(WIDEST, shutil.get_terminal_size().columns)
    hanging = " " * len(lead)
    return textwrap.fill(
        text, max(columns, width + 30), initial_indent=lead, subsequent_indent=hanging
    )
