"""The settings that Invoke's configuration gives a workspace, with their paths made absolute.

A relative path in a settings file starts at the top of the workspace, so that it means the same
from every directory. One in a variable or a flag is left to start at the current directory.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from invoke.config import Config

from patchbed import settings, settings_file
from patchbed.settings import IN_TREE, SIZE, BuildSettings, VmSettings
from patchbed.source.origin import URL
from patchbed.workspace import Workspace


def build(config: Config, workspace: Workspace, /, **flags: object) -> BuildSettings:
    """Return the build settings. A kernel checkout is the source, unless another tree is named."""
    values = _section(config, "build", workspace)
    if workspace.checkout and not values["base"]:
        source = values["source"] or str(workspace.checkout)
        values |= {"base": BuildSettings.base, "source": source}
    values["debian_archive"] = values["debian_archive"] or config.vm["debian_mirror"]
    return settings.parse(BuildSettings, values | flags)


def vm(config: Config, workspace: Workspace, /, **flags: object) -> VmSettings:
    return settings.parse(VmSettings, _section(config, "vm", workspace) | flags)


def defaults(workspace: Workspace) -> dict[str, Any]:
    values = settings.defaults()
    if workspace.checkout:
        values["build"]["base"] = ""  # So that build() can tell if the user has set one.
    return values


def load(workspace: Workspace) -> Config:
    """Read the workspace's settings file and the INVOKE_* variables, where no task has."""
    settings_file.check(workspace.root)
    settings_file.make_invoke_read_utf8()
    config = Config(defaults=defaults(workspace), project_location=workspace.root)
    config.load_project()
    config.load_shell_env()
    return config


def load_vm(workspace: Workspace) -> VmSettings:
    return vm(load(workspace), workspace)


def _path(top: Path, text: str) -> str:
    return text if not text or text.startswith("~") else str(top / text)


def _source(top: Path, text: str) -> str:
    return text if URL.match(text) and not os.path.lexists(top / text) else _path(top, text)


def _disk(top: Path, text: str) -> str:
    return text if SIZE.fullmatch(text) else _path(top, text)


def _config(top: Path, text: str) -> str:
    """Anchor a file of the host's. Anything else is an option, or a file of the kernel tree."""
    if os.path.lexists(top / text):
        return _path(top, text)
    if "=" in text:
        return text
    if Path(text).is_absolute() or ".." in Path(text).parts:
        return _path(top, text)
    # The current directory may happen to have a file of that name, as arch/arm64/configs/ does.
    return IN_TREE + text if os.path.lexists(text) else text


# For each setting that can name a file, the function that makes one of its values absolute.
ANCHORS: dict[str, Callable[[Path, str], str]] = {
    **dict.fromkeys(("tarballs", "debian_keyring"), _path),
    **dict.fromkeys(("share", "share_rw", "disk_rw", "programs"), _path),
    **{"source": _source, "config": _config, "disk": _disk},
}


def _section(config: Config, name: str, workspace: Workspace) -> dict[str, Any]:
    values, usual = dict(config[name]), settings.defaults()[name]
    for key in ANCHORS.keys() & values.keys() & usual.keys():
        if values[key] == os.environ.get(settings.variable(name, key)):
            continue
        value, anchor = settings.checked(key, values[key], usual[key]), ANCHORS[key]
        if isinstance(value, list):
            values[key] = [anchor(workspace.top, item) for item in value]
        else:
            values[key] = anchor(workspace.top, value)
    return values
