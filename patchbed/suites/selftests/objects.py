"""What selftests need from a kernel's object tree: their modules, and its UAPI headers."""

import re
from pathlib import Path

from patchbed import cache
from patchbed.errors import BadInput, HostError
from patchbed.gate import Directory
from patchbed.kbuild import elf
from patchbed.kbuild.kbuild import OUTSIDE_MODULES, Kbuild
from patchbed.kbuild.kernel import Build
from patchbed.suites.selftests.builder import RECIPE, SelftestBuilder
from patchbed.workspace import PROGRAM

# How a compiler names a module's folder. Since Linux 6.13 it runs there, and names none.
IN_PLACE = re.compile(rf"\S*\b{OUTSIDE_MODULES}/|^(?=[\w/-]+\.[chS]:)", re.MULTILINE)


def modules(shop: SelftestBuilder, source: Path, *, name: str = "") -> Path:
    """A folder with the modules that an exported folder's Makefile makes."""
    builder, kernel = shop.builder, shop.kernel
    export = cache.entry_of(source)
    if not Directory(export).is_dir(source.relative_to(export)):
        raise BadInput(f"{source.name} is a link, and not the directory of a module")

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
            made = kbuild.files
            made.remove(OUTSIDE_MODULES)
            try:
                made.copy_in(source, OUTSIDE_MODULES)
                kbuild.make(f"M={kbuild.objects / OUTSIDE_MODULES}", "modules")
                for module in (name for name in made.walk(OUTSIDE_MODULES) if name.endswith(".ko")):
                    made.copy_out(module, entry / Path(module).name)
            finally:
                made.remove(OUTSIDE_MODULES)

    key = builder.key_for_any_config(
        shop.tree, RECIPE, kernel.path.name, kernel.build_id, source.name
    )
    return cache.entry("selftests", key, fill, shop.progress)


def _same_to_a_module(kbuild: Kbuild, kernel: Build) -> bool:
    """The build ID cannot tell: it also depends on whether the link had DWARF."""
    built, cached = kbuild.files, Directory(kernel.path)
    same_types = elf.btf_digest(built.open("vmlinux")) == elf.btf_digest(cached.open("vmlinux"))
    return same_types and built.read("System.map") == cached.read("System.map")


def headers(shop: SelftestBuilder) -> Path:
    def fill(entry: Path) -> None:
        shop.progress.say("installing the kernel's headers")
        with shop.builder.configured_tree(shop.tree) as kbuild:
            kbuild.make("headers")
            kbuild.files.copy_out("usr/include", entry)

    key = shop.builder.key_for_any_config(shop.tree, "headers")
    return cache.entry("selftests", key, fill, shop.progress)
