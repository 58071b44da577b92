"""What a check is, and how checks are found. docs/api.md shows how to add one."""

import enum
import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from patchbed import plugins
from patchbed.errors import BadInput
from patchbed.reviews import checks
from patchbed.reviews.patches import Patch, Submission
from patchbed.reviews.results import Result
from patchbed.workspace import Workspace

if TYPE_CHECKING:
    from patchbed.reviews.context import Context
    from patchbed.reviews.plan import Plan

READ = "read"  # The verdict's own check: a tool has read each changed file.
QUICK = "quick"  # It stands for several checks.

Subject = TypeVar("Subject", Patch, Submission)


class Scope(enum.StrEnum):
    PATCH = "patch"  # It runs once for each patch, and its subject is that Patch.
    SERIES = "series"  # It runs once, and its subject is the Submission.


class Stage(enum.IntEnum):
    """Checks run in this order, so that the cheap ones report first."""

    APPLY = enum.auto()
    TEXT = enum.auto()  # It reads the patch or its files.
    FILES = enum.auto()  # It gives them to a tool that takes longer.
    BASE = enum.auto()
    BUILD = enum.auto()
    LINT = enum.auto()  # It judges what the build has shown.
    VARIANTS = enum.auto()  # It compiles for another target.
    BOOT = enum.auto()
    TESTS = enum.auto()
    GUEST_TESTS = enum.auto()
    COVERAGE = enum.auto()
    EXERCISE = enum.auto()  # It runs changed code with no test, for the kernel's checkers to judge.
    MUTATION = enum.auto()


class Check(ABC, Generic[Subject]):
    name: str
    scope = Scope.PATCH
    stage = Stage.TEXT
    rank = 0  # Within a stage, the lowest runs first.
    tools: Sequence[str] = ()  # It is not run unless these programs are there, and work.
    is_style = False  # Its findings come after all others.
    needs_tree = True  # If not, it also runs for a patch that does not apply.

    @property
    def is_quick(self) -> bool:
        """Whether `--checks quick` has it."""
        return self.stage <= Stage.TEXT

    def why(self, subject: Subject, plan: "Plan") -> str | None:
        """Say why the plan must have this check, or return None if it does not apply."""
        return f"it runs for every {self.scope}"

    def reads(self, patch: Patch, file: str) -> bool:
        """Tell whether it is meant to find a syntax error in a file. Its result says if it did."""
        return False

    def command(self, patch: Patch, result: Result) -> Sequence[str]:
        """Return the words of a command that shows a result's findings without patchbed, if any."""
        return ()

    @abstractmethod
    def run(self, subject: Subject, context: "Context") -> Result | Iterable[Result]:
        """Return at least one result for the subject. An exception makes that "not run"."""


AnyCheck = Check[Patch] | Check[Submission]


def available(workspace: Workspace) -> dict[str, AnyCheck]:
    """Return the shipped checks and the workspace's own, by name, in the order that they run in."""
    names = (one.name for one in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}."))
    found = [importlib.import_module(name).CHECK for name in names]
    for own in plugins.load(workspace.root / "checks", "CHECK", Check):  # type: ignore[type-abstract]
        _require_sound(own, taken=[READ, QUICK, *(one.name for one in found)])
        found.append(own)
    return {one.name: one for one in sorted(found, key=lambda one: (one.stage, one.rank))}


def plain(name: str) -> str:
    """Return a check's name in lower case, with a space for each - or _."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def _require_sound(check: AnyCheck, taken: Iterable[str]) -> None:
    name = check.name
    if not plain(name) or "," in name:
        raise BadInput(f"{name!r} cannot be a check's name: it needs a word, and no comma")
    if plain(name) in map(plain, taken):
        raise BadInput(f"there are two checks named {name!r}. Rename yours.")
    if check.scope not in list(Scope):
        raise BadInput(f"the scope of the check {name!r} must be Scope.PATCH or Scope.SERIES")
    if not (isinstance(check.stage, Stage) and isinstance(check.rank, int)):
        raise BadInput(f"the stage of the check {name!r} must be a Stage, and its rank a number")
    if not isinstance(check.tools, list | tuple):
        raise BadInput(f"the tools of the check {name!r} must be a list or a tuple of names")
