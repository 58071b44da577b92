"""build(), run() and review(), for scripts. docs/api.md describes them."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from patchbed import configured, discovery, eviction
from patchbed.debian import on_demand
from patchbed.debian.archive import Archive
from patchbed.errors import BadInput
from patchbed.guest import boot_flags
from patchbed.kbuild import fitting, request, selection
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.progress import SILENT
from patchbed.reviews.output.review import Review
from patchbed.runs.report import Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.settings import BuildSettings, extended
from patchbed.suites.command import Command
from patchbed.workflows import clean
from patchbed.workflows import review as reviewing
from patchbed.workspace import Workspace

Directory = str | PathLike[str]


def build(*, workspace: Directory = ".", fresh: bool = False, **settings: Any) -> Build:
    """Build a kernel and select it, as `invoke build` does. The keywords are build settings."""
    with _opened(workspace) as place:
        bare = settings.keys().isdisjoint({"base", "source", "ref", "series"})
        wanted, usual = _settings(place, **settings), _settings(place)
        return request.select(place, wanted, SILENT, bare=bare, fresh=fresh, settings=usual)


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
    for name in flags.keys() & {"checks", "skip", "suite"}:
        flags[name] = _listed(flags[name])
    for name in flags.keys() & {"compile", "module", "copy"}:
        flags[name] = list(map(Path, _listed(flags[name])))
    flags |= {"mail": str(flags.get("mail", "")), "any_arch": "arch" not in options}
    flags |= {"any_profile": "profile" not in options}
    asked, allowed = reviewing.Request(series, **flags), _listed(options.pop("allow_report", ()))
    with _opened(workspace) as place:
        config = configured.load(place)
        allowed = [*configured.vm(config, place).allow_report, *allowed]
        wanted, vm = _settings(place, **options), configured.vm(config, place, allow_report=allowed)
        return reviewing.run(place, asked, wanted, vm, SILENT)


def _listed(value: Any) -> list[str]:
    """Return the values for a flag that may be repeated, given one or several."""
    return list(map(str, [value] if isinstance(value, str | PathLike) else value))


def _settings(place: Workspace, **given: Any) -> BuildSettings:
    """Return the workspace's settings, changed as the flags of these names change them."""
    config = configured.load(place)
    values = {name: str(one) if isinstance(one, PathLike) else one for name, one in given.items()}
    if "base" in values and "source" in values:
        raise BadInput("base and source each name a tree, so give only one")
    if values.keys() & {"base", "source"}:
        values = {"source": "", "ref": ""} | values
    if "sandbox" in values:
        values.setdefault("sandbox_all", values["sandbox"])
    if "series" in values:
        values["series"] = ",".join(_listed(values["series"]))
    for name in values.keys() & {"config", "make", "reach"}:
        usual = getattr(configured.build(config, place), name)
        values[name] = extended(usual, _listed(values[name]))
    return configured.build(config, place, **values)


@contextlib.contextmanager
def _opened(directory: Directory) -> Iterator[Workspace]:
    place = discovery.find(Path(directory).resolve())
    discovery.require_own(place)
    spare = functools.partial(selection.cache_entries, place)
    limit = _settings(place).cache_limit * eviction.GIB
    tools = on_demand.supplying(Archive.of(_settings(place)), SILENT)
    with clean.held_off(place), eviction.limited(limit, SILENT, spare=spare), tools:
        yield place
