"""What selftests need from a kernel's object tree: their modules, and its UAPI headers."""

import filecmp
import re
import shutil
from pathlib import Path

from patchbed import cache, sandbox
from patchbed.build import elf
from patchbed.build.kbuild import OUTSIDE_MODULES, Kbuild
from patchbed.build.kernel import Build
from patchbed.errors import HostError
from patchbed.suites.selftests import treefiles
from patchbed.suites.selftests.builder import RECIPE, SelftestBuilder
from patchbed.workspace import PROGRAM

# How a compiler names a module's folder. Since Linux 6.13 it runs there, and names none.
IN_PLACE = re.compile(rf"\S*\b{OUTSIDE_MODULES}/|^(?=[\w/-]+\.[chS]:)", re.MULTILINE)


def modules(shop: SelftestBuilder, source: Path, *, name: str = "") -> Path:
    """A folder with the modules that an exported folder's Makefile makes."""
    builder, kernel = shop.builder, shop.kernel
    sandbox.inside(cache.entry_of(source), source)  # The folder itself may be a link.

    def fill(entry: Path) -> None:
        shop.progress.say(f"building {name or source.name}, in the kernel's object tree")
        with builder.configured_tree(shop.tree) as kbuild:
            # A module's BTF refers to vmlinux's, and another tree may have been built here since.
            builder.compile(kbuild, "modules")
            if not _same_to_a_module(kbuild, kernel):
                raise HostError(
                    f"building {kernel} again gave another kernel, so no module would match it. "
                    f"Delete {kernel.path}, and run `{PROGRAM} build` for it again."
                )
            folder = kbuild.file(OUTSIDE_MODULES)
            shutil.rmtree(folder, ignore_errors=True)
            treefiles.copy(source, folder)
            kbuild.make(f"M={kbuild.objects / OUTSIDE_MODULES}", "modules")
            for module in kbuild.file(OUTSIDE_MODULES).rglob("*.ko"):
                treefiles.keep(folder, module, entry / module.name)

    key = builder.key_for_any_config(
        shop.tree, RECIPE, kernel.path.name, kernel.build_id, source.name
    )
    return cache.entry("selftests", key, fill, shop.progress)


def _same_to_a_module(kbuild: Kbuild, kernel: Build) -> bool:
    """The build ID cannot tell: it also depends on whether the link had DWARF."""
    return elf.btf_digest(kbuild.file("vmlinux")) == elf.btf_digest(kernel.vmlinux) and filecmp.cmp(
        kbuild.file("System.map"), kernel.path / "System.map", shallow=False
    )


def headers(shop: SelftestBuilder) -> Path:
    def fill(entry: Path) -> None:
        shop.progress.say("installing the kernel's headers")
        with shop.builder.configured_tree(shop.tree) as kbuild:
            kbuild.make("headers")
            treefiles.keep(kbuild.file("."), kbuild.file("usr/include"), entry)

    key = shop.builder.key_for_any_config(shop.tree, "headers")
    return cache.entry("selftests", key, fill, shop.progress)
