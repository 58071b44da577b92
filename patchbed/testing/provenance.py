"""What it takes to get a result again."""

import json
import shlex
import shutil
from importlib import metadata
from pathlib import Path

from patchbed import doctor
from patchbed.kernel.image import Kernel
from patchbed.toolchain import version
from patchbed.vm.guest import Guest
from patchbed.workspace import PROGRAM

FILES = REPORT, CONFIG, PATCHES = "reproduce.json", "config", "patches.diff"


def command(kernel: Kernel, *tasks: str) -> str:
    return shlex.join([PROGRAM, "build", *kernel.flags, *tasks])


def write(guest: Guest, folder: Path) -> None:
    kernel, qemu = guest.kernel, doctor.qemu(guest.kernel.toolchain.arch).name
    tools = {name: metadata.version(name) for name in ("patchbed", "virtme-ng")}
    report = {
        **kernel.properties,
        "build": command(kernel) if kernel.flags else None,
        "commit": (kernel.inputs and kernel.inputs.tree.commit) or None,
        "tools": tools | dict(kernel.tools) | {qemu: version(qemu)},
        "qemu": guest.machine.qemu_command(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / REPORT).write_text(json.dumps(report, indent=2) + "\n")
    shutil.copyfile(kernel.path / "config", folder / CONFIG)
    tree = kernel.inputs and kernel.inputs.tree
    if tree and tree.unpatched and tree.repo.git_dir.exists():
        output = f"--output={folder.absolute() / PATCHES}"
        tree.repo.git("diff-tree", "--binary", output, tree.unpatched, tree.id)
