"""What gdb needs to know of a kernel."""

import shutil
from pathlib import Path

from patchbed import process, sandbox, steps
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build


def commands(kernel: Build, builder: Builder) -> list[str]:
    """Check the sources out. Return gdb's commands to find them and load the tree's scripts."""
    tree = kernel.require_tree()
    scripts = []
    if kernel.trust.sandboxed:
        builder.progress.say("the tree's gdb scripts are not loaded: the tree is not trusted")
    else:
        scripts = [f"source {_scripts(builder, kernel) / 'vmlinux-gdb.py'}"]
    with tree.repo.locked(builder.progress):
        builder.check_out(tree)
    # Paths in the debug info begin with ../, so any folder one level down will do.
    return [f"directory {tree.repo.checkout / 'init'}", *scripts]


@steps.cached("gdb-scripts")
def _scripts(entry: Path, builder: Builder, kernel: Build) -> None:
    with builder.configured(kernel.target, kernel.tree) as kbuild:
        kbuild.make("scripts_gdb")
        for folder in (kbuild.source, kbuild.objects):  # The second has constants.py.
            shutil.copytree(folder / "scripts/gdb", entry / "scripts/gdb", dirs_exist_ok=True)
        shutil.copy(kbuild.source / "scripts/gdb/vmlinux-gdb.py", entry)


def command_line(kernel: Build, gdb: process.Command, socket: Path) -> process.Command:
    """Put gdb in the sandbox if the kernel's tree is. Either way, `socket` is in its folder.

    An untrusted vmlinux can name any file as its source, and can carry scripts for gdb to run.
    """
    if not kernel.trust.sandboxed:
        return gdb
    program, *arguments = gdb
    return sandbox.wrap(
        [program, "-iex=set auto-load off", *arguments],
        read=[kernel.path, kernel.require_tree().repo.checkout],
        write={Path("/tmp", socket.name): socket},
        terminal=True,
    )
