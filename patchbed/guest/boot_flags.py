"""The flags of the last `boot`, which the workspace's later guests get too.

They hold until `stop` or the next `boot`. They do not pass to a kernel of another architecture,
nor to one with a stranger's code that they were not given for. Only --no-network always holds.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from patchbed import state
from patchbed.kbuild.kernel import Kernel
from patchbed.settings import SIZE, VmSettings
from patchbed.trust import Trust
from patchbed.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class _Boot:
    """The flags, and the kernel that they were given for."""

    flags: dict[str, Any]
    arch: str
    strangers: tuple[str, ...] = ()  # as in Trust


def save(workspace: Workspace, flags: Mapping[str, Any], kernel: Kernel) -> None:
    state.save(_file(workspace), _Boot(dict(flags), kernel.arch, kernel.trust.strangers))


def forget(workspace: Workspace) -> None:
    _file(workspace).unlink(missing_ok=True)


def apply(workspace: Workspace, settings: VmSettings, arch: str, trust: Trust) -> VmSettings:
    if not (saved := state.load(_file(workspace), _Boot)):
        return override(settings, {})
    flags = saved.flags
    if saved.arch != arch or not {*trust.strangers} <= {*saved.strangers}:
        flags = {"network": False} if flags.get("network") is False else {}
    return override(settings, flags)


def latest(workspace: Workspace, settings: VmSettings) -> VmSettings:
    """The settings with the flags, whichever kernel they were given for."""
    saved = state.load(_file(workspace), _Boot)
    return override(settings, saved.flags if saved else {})


def override(settings: VmSettings, flags: Mapping[str, Any]) -> VmSettings:
    """A flag replaces its setting, except that --allow-report adds to it."""
    allowed = [*settings.allow_report, *flags.get("allow_report", ())]
    changed = dataclasses.replace(settings, **{**flags, "allow_report": allowed})
    # pytest runs in another folder than the command that starts it.
    return dataclasses.replace(
        changed,
        share=list(map(_absolute, changed.share)),
        share_rw=list(map(_absolute, changed.share_rw)),
        disk=[name if SIZE.fullmatch(name) else _absolute(name) for name in changed.disk],
        programs=list(map(_absolute, changed.programs)),
        disk_rw=list(map(_absolute, changed.disk_rw)),
    )


def _absolute(name: str) -> str:
    return str(Path(name).expanduser().absolute())


def _file(workspace: Workspace) -> Path:
    return workspace.build / "boot.json"
