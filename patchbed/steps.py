"""Cached steps. All that patchbed reuses is made by one, and gets its key from here.

    @steps.cached("checks", version=1, tools=["perl"])
    def complaints(entry: Path, tree: Tree, options: Sequence[str]) -> None: ...

The function fills an empty directory. `complaints(tree, options)` returns that directory, and runs
the function only if no entry was made from the same inputs. These are:

1. The step's name and version. Raise the version when the same inputs should give something else.
2. Every argument. A step is a function at the top of its module, so it has no other inputs to
   forget. A tree or a kernel brings its Trust along, and a Target its tools.
3. The files of the `tools`.
4. The files outside the tree that it turned out to read. These are checked on each hit.
"""

import contextvars
import dataclasses
import enum
import inspect
import secrets
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Concatenate, Generic, ParamSpec, TypeVar

from patchbed import cache, fingerprints, gate, state
from patchbed.fingerprints import UNSTEADY
from patchbed.progress import SILENT, Progress

READ = ".read"  # In an entry: the fingerprint of each outside file that its step read.
REPLACED = ".replaced"  # In an entry: it stays for those who hold it, but is found no more.

Inputs = ParamSpec("Inputs")
Value = TypeVar("Value")

_under_way = contextvars.ContextVar[tuple[dict[str, str], ...]]("under_way", default=())


@dataclass(frozen=True)
class Unkeyed(Generic[Value]):
    """An argument that cannot change what a step makes."""

    value: Value = dataclasses.field(compare=False)


@dataclass(frozen=True)
class Content:
    """An argument that is a file or a directory of the user's, and counts by what is in it."""

    path: Path

    @property
    def cache_key(self) -> str:
        if self.path.is_file():
            return cache.digest([self.path.read_bytes()])
        return cache.digest_files(self.path)


@dataclass(frozen=True)
class Step(Generic[Inputs]):
    fill: Callable[Concatenate[Path, Inputs], None]
    kind: str  # its directory in the cache
    version: int
    tools: Sequence[str]

    def __call__(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Path:
        """Return the entry for these inputs, and make it first if need be."""
        stem = self._stem(*args, **kwargs)
        if not (entry := _found(stem)):
            with cache.locked(stem, _progress_in(*args, *kwargs.values())):
                entry = _found(stem) or self._make(stem, *args, **kwargs)
        return entry

    def fresh(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Path:
        """Make the entry again, in place of any that the cache has."""
        stem = self._stem(*args, **kwargs)
        with cache.locked(stem, _progress_in(*args, *kwargs.values())):
            for entry in _candidates(stem):
                (entry / REPLACED).touch()
            return self._make(stem, *args, **kwargs)

    def find(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Path | None:
        """Return the entry for these inputs, if there is one."""
        return _found(self._stem(*args, **kwargs))

    def _stem(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Path:
        given = inspect.signature(self.fill).bind(None, *args, **kwargs)
        given.apply_defaults()
        name = f"{self.fill.__module__}.{self.fill.__qualname__}"
        tools = list(map(fingerprints.of_tool, self.tools))
        return cache.root() / self.kind / key(name, self.version, given.arguments, tools)

    def _make(self, stem: Path, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Path:
        for damaged in (entry for entry in _candidates(stem) if not cache.whole(entry)):
            if damaged.suffix != cache.PARTIAL:
                progress = _progress_in(*args, *kwargs.values())
                progress.say(f"{damaged} is damaged: making it again")
            gate.delete(damaged)

        def fill(entry: Path) -> None:
            read: dict[str, str] = {}
            outer = _under_way.set((*_under_way.get(), read))
            try:
                self.fill(entry, *args, **kwargs)
            finally:
                _under_way.reset(outer)
            if read:
                state.save(entry / READ, read)

        # No name is used twice, so what was made from an entry is never taken for its successor's.
        return cache.entry(self.kind, stem.name + secrets.token_hex(4), fill)


def cached(
    kind: str, *, version: int = 1, tools: Sequence[str] = ()
) -> Callable[[Callable[Concatenate[Path, Inputs], None]], Step[Inputs]]:
    """Make a function a cached step."""

    def decorate(fill: Callable[Concatenate[Path, Inputs], None]) -> Step[Inputs]:
        if fill.__closure__:
            raise TypeError(f"{fill.__qualname__} has inputs that are not its arguments")
        return Step(fill, kind, version, tools)

    return decorate


def has_read(files: Mapping[str, str]) -> None:
    """Tell the steps that are under way of outside files, each with its fingerprint."""
    for read in _under_way.get():
        for name, fingerprint in files.items():
            read[name] = fingerprint if read.get(name, fingerprint) == fingerprint else UNSTEADY


def key(*inputs: object) -> str:
    """Digest values as a step does its arguments, for state that is kept outside the cache."""
    return cache.digest(_canonical(inputs))


def _canonical(value: object) -> object:
    """Reduce a value to what has a stable repr. A type that is not known here is an error."""
    if hasattr(type(value), "cache_key"):
        return _canonical(value.cache_key)  # type: ignore[attr-defined]
    match value:
        case enum.Enum():
            return value.value
        case None | str() | bytes() | int() | float():
            return value
        case Progress():
            return None
        # An entry's name stands for its content.
        case Path() if value.is_relative_to(cache.root()):
            return str(value.relative_to(cache.root()))
        case Mapping():
            return [(_canonical(name), _canonical(item)) for name, item in value.items()]
        case Set():
            return sorted(repr(_canonical(item)) for item in value)
        case Sequence():
            return list(map(_canonical, value))
        case _ if dataclasses.is_dataclass(value):
            fields = (field.name for field in dataclasses.fields(value) if field.compare)
            return [_canonical(getattr(value, name)) for name in fields]
    raise TypeError(f"{value!r} cannot be part of a cache key")


def _candidates(stem: Path) -> list[Path]:
    return sorted(stem.parent.glob(f"{stem.name}?*/"))


def _found(stem: Path) -> Path | None:
    for entry in _candidates(stem):
        if entry.suffix == cache.PARTIAL or (entry / REPLACED).exists():
            continue
        read = state.load(entry / READ, dict[str, str]) or {}
        unchanged = all(fingerprints.of_input(name) == read[name] for name in read)
        if unchanged and cache.whole(entry):
            has_read(read)
            return entry
    return None


def _progress_in(*arguments: object) -> Progress:
    found = (getattr(argument, "progress", argument) for argument in arguments)
    return next((one for one in found if isinstance(one, Progress)), SILENT)
