"""The build that a workspace's other tasks follow, as build/selection.json stores it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from patchbed import cache, files
from patchbed.build.fragments import Config, Option
from patchbed.build.kernel import Build
from patchbed.errors import BadInput
from patchbed.source.repo import Repo
from patchbed.source.tree import Tree
from patchbed.workspace import PROGRAM, Workspace


def save(workspace: Workspace, build: Build) -> None:
    files.save(workspace.selection, to_json(build))


def last_built(workspace: Workspace) -> Build | None:
    saved = files.load(workspace.selection)
    return from_json(saved) if saved else None


def selected(workspace: Workspace) -> Build:
    """The last build, if it can still be used."""
    if not (build := last_built(workspace)):
        raise BadInput(f"no kernel has been built in this workspace. Run: {PROGRAM} build")
    if not cache.whole(build.path):
        raise BadInput(f"{build} is no longer whole in the cache. Run `{PROGRAM} build` again.")
    return build


def to_json(build: Build) -> dict[str, Any]:
    values = asdict(build)
    tree, config = values.pop("tree"), values.pop("config")
    tree["strangers"] = tree.pop("untrusted_series")
    return values | {"inputs": {"tree": tree, "config": config}}


def from_json(saved: dict[str, Any]) -> Build:
    tree, config = saved["inputs"]["tree"], saved["inputs"]["config"]
    return Build(
        path=Path(saved["path"]),
        release=saved["release"],
        build_id=saved["build_id"],
        arch=saved["arch"],
        tree=Tree(
            repo=Repo(Path(tree["repo"]["path"])),
            id=tree["id"],
            origin=tree["origin"],
            base=tree["base"],
            series=tuple(tree["series"]),
            untrusted_series=tuple(tree["strangers"]),
            commit=tree["commit"],
            unpatched=tree["unpatched"],
        ),
        config=Config(
            minimal=tuple(Option(**option) for option in config["minimal"]),
            extra=tuple(Option(**option) for option in config["extra"]),
            profile=config["profile"],
            in_tree=tuple(config["in_tree"]),
        ),
        llvm=saved["llvm"],
        confined=saved["confined"],
        flags=tuple(saved["flags"]),
        tools=tuple((name, version) for name, version in saved["tools"]),
    )
