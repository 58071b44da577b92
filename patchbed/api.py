"""build(), run() and review(), for scripts. docs/api.md describes them."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from patchbed import configured, discovery, eviction
from patchbed.errors import BadInput
from patchbed.guest import boot_flags
from patchbed.kbuild import fitting, request, selection
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.progress import SILENT
from patchbed.reviews.output.review import Review
from patchbed.runs.report import Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.settings import BuildSettings
from patchbed.suites.command import Command
from patchbed.workflows import clean
from patchbed.workflows import review as reviewing
from patchbed.workspace import Workspace

Directory = str | PathLike[str]


def build(*, workspace: Directory = ".", **settings: Any) -> Build:
    """Build a kernel and select it, as `invoke build` does. The keywords are build settings."""
    with _opened(workspace) as place:
        bare = settings.keys().isdisjoint({"base", "source", "ref", "series"})
        wanted, usual = _settings(place, **settings), _settings(place)
        return request.select(place, wanted, SILENT, bare=bare, settings=usual)


def run(what: str | Suite, kernel: Kernel | None = None, *, workspace: Directory = ".") -> Report:
    """Run a shell command or a suite in a guest, on the selected kernel unless one is given."""
    with _opened(workspace) as place:
        suite = Command(what) if isinstance(what, str) else what
        kernel = kernel or selection.selected(place)
        if suite.config and isinstance(kernel, Build):
            builder = request.builder_for(place, _settings(place), SILENT)
            kernel = fitting.kernel_with(builder, kernel, suite.config)
        vm = boot_flags.apply(place, configured.load_vm(place), kernel.arch, kernel.trust)
        return Runner(place.build, vm, place.results).run(suite, kernel)


def review(series: str = "", *, workspace: Directory = ".", **options: Any) -> Review:
    """Review a series. The keywords are the flags of `invoke review`, and build settings."""
    own = {field.name for field in dataclasses.fields(reviewing.Request)}
    flags = {name: options.pop(name) for name in own & options.keys()}
    for name in flags.keys() & {"checks", "skip", "suite", "compile", "module", "copy"}:
        values = [flags[name]] if isinstance(flags[name], str | PathLike) else flags[name]
        flags[name] = values if name in ("checks", "skip", "suite") else list(map(Path, values))
    flags["mail"] = str(flags.get("mail", ""))
    flags["any_arch"] = "arch" not in options
    asked = reviewing.Request(series, **flags)
    with _opened(workspace) as place:
        wanted, vm = _settings(place, **options), configured.load_vm(place)
        return reviewing.run(place, asked, wanted, vm, SILENT)


def _settings(place: Workspace, **given: Any) -> BuildSettings:
    values = {name: str(one) if isinstance(one, PathLike) else one for name, one in given.items()}
    if "base" in values and "source" in values:
        raise BadInput("base and source each name a tree, so give only one")
    # As on the command line, a tree that is named replaces that of the settings.
    if values.keys() & {"base", "source"}:
        values = {"source": "", "ref": ""} | values
    if "sandbox" in values:
        values.setdefault("sandbox_all", values["sandbox"])
    return configured.build(configured.load(place), place, **values)


@contextlib.contextmanager
def _opened(directory: Directory) -> Iterator[Workspace]:
    place = discovery.find(Path(directory).resolve())
    discovery.require_own(place)
    spare = functools.partial(selection.cache_entries, place)
    limit = _settings(place).cache_limit * eviction.GIB
    with clean.held_off(place), eviction.limited(limit, SILENT, spare=spare):
        yield place
