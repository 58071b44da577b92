"""What it takes to get a result again: reproduce.json, the config and the patches."""

import json
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchbed import doctor
from patchbed.arch import ARCHES
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.toolchain import version
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

FILES = REPORT, CONFIG, PATCHES = "reproduce.json", "config", "patches.diff"
GUEST_SETTINGS = (
    *("cpus", "memory", "numa", "append", "qemu_args", "disk", "disk_rw"),
    *("packages", "bpftool", "dump", "leaks"),
)


def command(build: Kernel, *tasks: str) -> str:
    """The command line that makes this build, and then runs the tasks."""
    return shlex.join([PROGRAM, "build", *build.flags, *tasks])


def write(guest: "Guest", folder: Path) -> None:
    from importlib import metadata

    kernel, qemu = guest.kernel, doctor.qemu(ARCHES[guest.kernel.arch]).name
    tools = {name: metadata.version(name) for name in ("patchbed", "virtme-ng")}
    report: dict[str, Any] = {
        **kernel.properties,
        "tools": tools | {qemu: version(qemu)},
        "qemu": guest.machine.qemu_command(),
        "allow_report": guest.settings.allow_report,
        "guest": {name: getattr(guest.settings, name) for name in GUEST_SETTINGS},
    }
    folder.mkdir(parents=True, exist_ok=True)
    report["build"] = command(kernel) if kernel.flags else None
    if kernel.dot_config.exists():
        shutil.copyfile(kernel.dot_config, folder / CONFIG)
    if isinstance(kernel, Build):
        tree = kernel.tree
        report["commit"] = tree.commit or None
        report["tools"] |= dict(kernel.tools)
        if tree.unpatched and tree.repo.git_dir.exists():
            (folder / PATCHES).write_bytes(tree.repo.diff(tree.unpatched, tree.id))
    (folder / REPORT).write_text(json.dumps(report, indent=2) + "\n")
