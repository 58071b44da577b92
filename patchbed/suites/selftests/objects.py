"""What selftests need from a kernel's object tree: their modules, and its UAPI headers."""

import re
import time
from dataclasses import replace
from pathlib import Path

from patchbed import cache, steps
from patchbed.errors import BadInput, HostError
from patchbed.gate import Directory
from patchbed.kbuild import ccache, cmd_files, elf, outside
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import OUTSIDE_MODULES, Kbuild
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.targets import Target
from patchbed.kconfig.fragments import Config
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.toolchain import Toolchain
from patchbed.workspace import PROGRAM

# How a compiler names a module's folder. Since Linux 6.13 it runs there, and names none.
IN_PLACE = re.compile(rf"\S*\b{OUTSIDE_MODULES}/|^(?=[\w/-]+\.[chS]:)", re.MULTILINE)


def modules(shop: SelftestBuilder, source: Path, *, users_folder: Path | None = None) -> Path:
    """Return a folder with the modules that an exported folder's Makefile makes."""
    export = cache.entry_of(source)
    if not Directory(export).is_dir(source.relative_to(export)):
        raise BadInput(f"{source.name} is a link, and not the directory of a module")
    return _modules(shop.builder, shop.kernel, source, Unkeyed(users_folder))


@steps.cached("selftests")
def _modules(
    entry: Path, builder: Builder, kernel: Build, source: Path, users_folder: Unkeyed[Path | None]
) -> None:
    builder.progress.say(
        f"building {users_folder.value or source.name}, in the kernel's object tree"
    )
    shown = [str(users_folder.value.absolute())] if users_folder.value else []
    with builder.configured(kernel.target, kernel.require_tree(), shown=shown) as kbuild:
        # A module's BTF refers to vmlinux's, and another tree may have been built here since.
        builder.compile(kbuild)
        if not _same_to_a_module(kbuild, kernel):
            raise HostError(
                f"building {kernel} again gave another kernel, so no module would match it. "
                f"Run `{PROGRAM} build` for it again."
            )
        made, place, began = kbuild.files, kbuild.objects / OUTSIDE_MODULES, time.time_ns()
        made.remove(OUTSIDE_MODULES)
        try:
            made.copy_in(source, OUTSIDE_MODULES)
            kbuild.make(f"M={place}", "modules", env=ccache.EXACT)
            for module in (name for name in made.walk(OUTSIDE_MODULES) if name.endswith(".ko")):
                made.copy_out(module, entry / Path(module).name)
            compiled = cmd_files.read_all(made, OUTSIDE_MODULES)
            read = outside.read_by(compiled, kbuild.objects, kernel.trust)
            steps.has_read(outside.fingerprinted(read, read_since=began))
        finally:
            made.remove(OUTSIDE_MODULES)


def _same_to_a_module(kbuild: Kbuild, kernel: Build) -> bool:
    """The build ID cannot tell: it also depends on whether the link had DWARF."""
    built, cached = kbuild.files, Directory(kernel.path)
    same_types = elf.btf_digest(built.open("vmlinux")) == elf.btf_digest(cached.open("vmlinux"))
    return same_types and built.read("System.map") == cached.read("System.map")


def headers(shop: SelftestBuilder) -> Path:
    """Return a folder with the kernel's installed UAPI headers."""
    return _headers(shop.builder, shop.tree, shop.kernel.toolchain, Unkeyed(shop.kernel.config))


@steps.cached("selftests")
def _headers(
    entry: Path, builder: Builder, tree: Tree, toolchain: Toolchain, config: Unkeyed[Config]
) -> None:
    builder.progress.say("installing the kernel's headers")
    target = Target(toolchain, config.value).lenient()
    with replace(builder, only_configures=True).configured(target, tree) as kbuild:
        kbuild.make("headers")
        kbuild.files.copy_out("usr/include", entry)
