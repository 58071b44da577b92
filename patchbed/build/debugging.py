"""What gdb needs to know of a kernel."""

import shutil
from pathlib import Path

from patchbed import cache
from patchbed.build.builder import Builder
from patchbed.build.kernel import Build


def commands(kernel: Build, builder: Builder) -> list[str]:
    """For the sources, which this checks out, and for the tree's own scripts."""
    tree = kernel.require_tree()

    def fill(entry: Path) -> None:
        with builder.configured_tree(tree) as kbuild:
            kbuild.make("scripts_gdb")
            for folder in (kbuild.source, kbuild.objects):  # The second has constants.py.
                shutil.copytree(folder / "scripts/gdb", entry / "scripts/gdb", dirs_exist_ok=True)
            shutil.copy(kbuild.source / "scripts/gdb/vmlinux-gdb.py", entry)

    scripts = []
    if kernel.confined:
        builder.progress.say("the tree's gdb scripts are not loaded: they would run unconfined")
    else:
        folder = cache.entry("gdb-scripts", kernel.path.name, fill, builder.progress)
        scripts = [f"source {folder / 'vmlinux-gdb.py'}"]
    with tree.repo.locked(builder.progress):
        builder.check_out(tree)
    # The debug info has paths as seen from an object tree, which is one folder down.
    return [f"directory {tree.repo.checkout / 'init'}", *scripts]
