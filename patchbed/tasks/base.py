"""What all tasks share: settings, exit statuses, and ways around Invoke's defaults."""

import contextlib
import copy
import functools
import signal
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import invoke.tasks
from invoke.config import Config
from invoke.context import Context
from invoke.exceptions import Exit, UncastableEnvVar
from invoke.parser.argument import Argument
from invoke.util import yaml  # type: ignore[attr-defined]

from patchbed import settings
from patchbed.errors import BadInput, Error, HostError
from patchbed.files import printable, read_text
from patchbed.guest.machine import Machine
from patchbed.settings import BuildSettings, VmSettings
from patchbed.workspace import Workspace

INTERRUPTED = 130
Body = Callable[..., None]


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


class Task(invoke.tasks.Task[Body]):
    def __eq__(self, other: object) -> bool:
        """Invoke drops a task that equals an earlier one, and with it a second `test`.

        The setting that stops this is read before a collection can change it.
        """
        return False

    def __hash__(self) -> int:
        return id(self)

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """The task's flags. A parameter of type `bool | None` becomes a ThreeStateFlag."""
        # Invoke empties `help` as it reads it, so let it read a copy.
        spare = copy.copy(self)
        spare.help = dict(self.help)
        types = self.body.__annotations__
        return [
            ThreeStateFlag(flag) if types.get(flag.name or "") == bool | None else flag
            for flag in invoke.tasks.Task.get_arguments(spare, ignore_unknown_help)
        ]


def task(*, repeatable: Sequence[str] = (), **flags: str) -> Callable[[Body], Task]:
    """Make a task, given the help for each of its flags."""

    def decorate(function: Body) -> Task:
        @functools.wraps(function)
        def body(c: Context, *args: Any, **kwargs: Any) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
            try:
                with exiting():
                    function(c, *args, **kwargs)
            except KeyboardInterrupt:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                Machine(workspace(c).vm).stop()
                raise Exit("patchbed: interrupted", INTERRUPTED) from None

        name = function.__name__.removesuffix("_")  # `import` is a keyword.
        return Task(body, name=name, help=flags, iterable=repeatable, auto_shortflags=False)

    return decorate


@contextlib.contextmanager
def exiting() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Exit(printable(f"patchbed: error: {error}"), error.status) from None
    except BrokenPipeError:  # As in `invoke dmesg | head`.
        raise Exit(code=128 + signal.SIGPIPE) from None
    except OSError as error:  # A full disk, say, or a cache that is not ours to write.
        raise Exit(f"patchbed: error: {error}", HostError.status) from None


def check_configuration(root: Path) -> None:
    """Invoke is about to load these, and would answer a mistake with a traceback."""
    for path in filter(Path.exists, (root / "invoke.yaml", root / "invoke.yml")):
        try:
            settings.check_file(yaml.safe_load(read_text(path)) or {})  # type: ignore[no-untyped-call]
        except (yaml.YAMLError, BadInput) as error:
            raise BadInput(f"{path}: {error}") from None
    try:
        Config(defaults=settings.defaults(), lazy=True).load_shell_env()
    except (ValueError, UncastableEnvVar) as error:
        raise BadInput(f"an INVOKE_BUILD_* or INVOKE_VM_* variable is wrong: {error}") from None


def workspace(c: Context) -> Workspace:
    return Workspace(Path(c.config.workspace))


def build_settings(c: Context, **flags: object) -> BuildSettings:
    return settings.parse(BuildSettings, {**c.config.build, **flags})


def vm_settings(c: Context, **flags: object) -> VmSettings:
    return settings.parse(VmSettings, {**c.config.vm, **flags})


def given(**flags: object) -> dict[str, Any]:
    """The flags that were on the command line, which override the settings.

    False counts as given, so declare a boolean flag as `bool | None = None`.
    """
    return {name: value for name, value in flags.items() if value or value is False}


def existing(names: list[str] | None) -> list[Path]:
    paths = [Path(name) for name in names or []]
    if missing := [path for path in paths if not path.exists()]:
        raise BadInput(f"there is no file {missing[0]}")
    return paths


def whole_number(flag: str, text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise BadInput(f"{flag} must be a whole number above 0, not {text!r}")
    return int(text)
