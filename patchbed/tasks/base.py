"""What all tasks share: settings, exit statuses, and changes to Invoke's defaults."""

import atexit
import contextlib
import copy
import functools
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

import invoke.tasks
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.parser.argument import Argument

from patchbed import configured, eviction
from patchbed.debian import on_demand
from patchbed.debian.archive import Archive
from patchbed.errors import BadInput, Error, HostError
from patchbed.files import printable
from patchbed.guest.machine import Machine
from patchbed.kbuild import selection
from patchbed.progress import SILENT, Progress
from patchbed.settings import BuildSettings, VmSettings
from patchbed.settings_file import OWN_KEY
from patchbed.tasks.output import ShownProgress
from patchbed.workflows import clean
from patchbed.workspace import Workspace

INTERRUPTED = 130
QUIET = {"b4_check"}  # b4 takes any line on standard error for a failure.
Body = Callable[..., None]
Guard = Callable[[Workspace], contextlib.AbstractContextManager[object]]


class ThreeStateFlag(Argument):
    """True for `--flag`, False for `--no-flag`, and None if neither is given."""

    def __init__(self, plain: Argument) -> None:
        # Invoke offers --no-flag only where the default is True. `value` ignores that default.
        super().__init__(
            names=plain.names, attr_name=plain.attr_name, help=plain.help, kind=bool, default=True
        )

    @property
    def value(self) -> Any:
        return self.raw_value

    @value.setter
    def value(self, arg: str) -> None:
        self.set_value(arg)


class CommandLine(Argument):
    """A positional argument, for which the words after `--` stand in, each as it was typed."""

    def __init__(self, plain: Argument) -> None:
        # Invoke's own `remainder` joins them with spaces, which loses their quoting.
        words = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
        default = shlex.join(words) or None
        super().__init__(names=plain.names, help=plain.help, positional=True, default=default)


class Task(invoke.tasks.Task[Body]):
    def __eq__(self, other: object) -> bool:
        """Never equal, so that `invoke test build test` runs `test` twice.

        Invoke skips a task that equals an earlier one. It reads `tasks.dedupe`, which turns that
        off, before our collection can set it.
        """
        return False

    def __hash__(self) -> int:
        return id(self)

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """Return the flags. `bool | None` gives a ThreeStateFlag, and `command` a CommandLine."""
        # Invoke empties `help` as it reads it, so let it read a copy.
        spare = copy.copy(self)
        spare.help = dict(self.help)
        types = self.body.__annotations__

        def ours(flag: Argument) -> Argument:
            if flag.positional and flag.name == "command":
                return CommandLine(flag)
            return ThreeStateFlag(flag) if types.get(flag.name or "") == bool | None else flag

        return list(map(ours, invoke.tasks.Task.get_arguments(spare, ignore_unknown_help)))


def task(
    guard: Guard = clean.held_off, /, *, repeatable: Sequence[str] = (), **flags: str
) -> Callable[[Body], Task]:
    """Make a task, given the help for each of its flags.

    The task runs inside `guard`. Only `clean` needs one other than the default.
    """

    def decorate(function: Body) -> Task:
        @functools.wraps(function)
        def body(c: Context, *args: Any, **kwargs: Any) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
            progress = SILENT if name in QUIET else ShownProgress()
            try:
                with (
                    exiting(),
                    guard(workspace(c)),
                    _cache_limited(c, progress),
                    _tools(c, progress),
                ):
                    function(c, *args, **kwargs)
            except KeyboardInterrupt:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                Machine(workspace(c).vm).stop_unless_in_use()
                raise Exit("patchbed: interrupted", INTERRUPTED) from None

        name = function.__name__.removesuffix("_")  # `import` is a keyword.
        return Task(body, name=name, help=flags, iterable=repeatable, auto_shortflags=False)

    return decorate


def _tools(c: Context, progress: Progress) -> contextlib.AbstractContextManager[None]:
    return on_demand.supplying(Archive.of(build_settings(c)), progress)


def _cache_limited(c: Context, progress: Progress) -> contextlib.AbstractContextManager[None]:
    spare = functools.partial(selection.cache_entries, workspace(c))
    limit = build_settings(c).cache_limit * eviction.GIB
    return eviction.limited(limit, progress, spare=spare)


@contextlib.contextmanager
def exiting() -> Iterator[None]:
    """Turn an error into its message and its exit status."""
    try:
        yield
    except Error as error:
        raise Exit(printable(f"patchbed: error: {error}"), error.status) from None
    except BrokenPipeError:  # As in `invoke dmesg | head`.
        raise Exit(code=128 + signal.SIGPIPE) from None
    except OSError as error:  # For example a full disk, or a cache that we may not write to.
        raise Exit(f"patchbed: error: {error}", HostError.status) from None


def end_quietly_on_closed_pipe() -> None:
    """Die of SIGPIPE, as other tools do, if the reader of our output has gone.

    SIGPIPE stays ignored until then, so that a guest's closed socket is an error that we report.
    """

    def on_uncaught(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, BrokenPipeError):  # Invoke prints --help and --list outside any task.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.raise_signal(signal.SIGPIPE)
        sys.__excepthook__(kind, error, traceback)

    sys.excepthook = on_uncaught
    atexit.register(signal.signal, signal.SIGPIPE, signal.SIG_DFL)  # for Python's last flush


def workspace(c: Context) -> Workspace:
    return Workspace(Path(c.config[OWN_KEY].workspace))


def build_settings(c: Context, **flags: object) -> BuildSettings:
    return configured.build(c.config, workspace(c), **flags)


def vm_settings(c: Context, **flags: object) -> VmSettings:
    return configured.vm(c.config, workspace(c), **flags)


def given(**flags: object) -> dict[str, Any]:
    """Return the flags that were on the command line, which override the settings.

    False counts as given, so declare a boolean flag as `bool | None = None`.
    """
    return {name: value for name, value in flags.items() if value or value is False}


def existing(names: list[str] | None) -> list[Path]:
    """Return the paths that a repeatable flag names. Each must exist."""
    paths = [Path(name) for name in names or []]
    if missing := [path for path in paths if not path.exists()]:
        raise BadInput(f"there is no file {missing[0]}")
    return paths


def whole_number(flag: str, text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise BadInput(f"{flag} must be a whole number above 0, not {text!r}")
    return int(text)
