"""What gdb needs to know of a kernel."""

import shutil
from pathlib import Path

from patchbed import cache, process, sandbox
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build


def commands(kernel: Build, builder: Builder) -> list[str]:
    """Check the sources out. Return gdb's commands to find them and load the tree's scripts."""
    tree = kernel.require_tree()

    def fill(entry: Path) -> None:
        with builder.configured_tree(tree) as kbuild:
            kbuild.make("scripts_gdb")
            for folder in (kbuild.source, kbuild.objects):  # The second has constants.py.
                shutil.copytree(folder / "scripts/gdb", entry / "scripts/gdb", dirs_exist_ok=True)
            shutil.copy(kbuild.source / "scripts/gdb/vmlinux-gdb.py", entry)

    scripts = []
    if kernel.confined:
        builder.progress.say("the tree's gdb scripts are not loaded: the tree is not trusted")
    else:
        folder = cache.entry("gdb-scripts", kernel.path.name, fill, builder.progress)
        scripts = [f"source {folder / 'vmlinux-gdb.py'}"]
    with tree.repo.locked(builder.progress):
        builder.check_out(tree)
    # Paths in the debug info begin with ../, so any folder one level down will do.
    return [f"directory {tree.repo.checkout / 'init'}", *scripts]


def command_line(kernel: Build, gdb: process.Command, socket: Path) -> process.Command:
    """Put gdb in the sandbox if the kernel is confined. Either way, `socket` is in its folder.

    An untrusted vmlinux can name any file as its source, and can carry scripts for gdb to run.
    """
    if not kernel.confined:
        return gdb
    program, *arguments = gdb
    return sandbox.wrap(
        [program, "-iex=set auto-load off", *arguments],
        read=[kernel.path, kernel.require_tree().repo.checkout],
        write={Path("/tmp", socket.name): socket},
        terminal=True,
    )
