"""What it takes to get a result again."""

import json
import shlex
import shutil
from importlib import metadata
from pathlib import Path

from patchbed import doctor
from patchbed.build.kernel import Build
from patchbed.guest.guest import Guest
from patchbed.toolchain import version
from patchbed.workspace import PROGRAM

FILES = REPORT, CONFIG, PATCHES = "reproduce.json", "config", "patches.diff"


def command(kernel: Build, *tasks: str) -> str:
    return shlex.join([PROGRAM, "build", *kernel.flags, *tasks])


def write(guest: Guest, folder: Path) -> None:
    kernel = Build.of(guest.kernel, needed_by="reproduce.json")
    qemu = doctor.qemu(kernel.toolchain.arch).name
    tools = {name: metadata.version(name) for name in ("patchbed", "virtme-ng")}
    report = {
        **kernel.properties,
        "build": command(kernel) if kernel.flags else None,
        "commit": kernel.tree.commit or None,
        "tools": tools | dict(kernel.tools) | {qemu: version(qemu)},
        "qemu": guest.machine.qemu_command(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / REPORT).write_text(json.dumps(report, indent=2) + "\n")
    shutil.copyfile(kernel.path / "config", folder / CONFIG)
    tree = kernel.tree
    if tree.unpatched and tree.repo.git_dir.exists():
        (folder / PATCHES).write_bytes(tree.repo.diff(tree.unpatched, tree.id))
