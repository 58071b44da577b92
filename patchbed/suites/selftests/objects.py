"""What selftests need from a kernel's object tree: their modules, and its UAPI headers."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbed import cache, steps
from patchbed.errors import BadInput, HostError
from patchbed.gate import Directory
from patchbed.kbuild import ccache, cmd_files, elf, outer_makefile, outside
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kbuild import OUTSIDE_MODULES, Kbuild
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.outer_makefile import Call
from patchbed.kbuild.targets import Target
from patchbed.kconfig.fragments import Config
from patchbed.source.module_files import ModuleFiles
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.toolchain import Toolchain
from patchbed.workspace import PROGRAM

SYMBOLS = "Module.symvers"


def modules(shop: SelftestBuilder, source: Path) -> Path:
    """Return a folder with the modules that an exported folder's Makefile makes."""
    export = cache.entry_of(source)
    if not Directory(export).is_dir(source.relative_to(export)):
        raise BadInput(f"{source.name} is a link, and not the directory of a module")
    return _modules(shop.builder, shop.kernel, source, None, [], Unkeyed(None))


def users_modules(
    shop: SelftestBuilder, copy: Path, source: ModuleFiles, *, after: Sequence[Path]
) -> Path:
    """The same for a copy of the user's files. `after` has what earlier calls have returned."""
    return _modules(shop.builder, shop.kernel, copy, source.folder, after, Unkeyed(source.root))


@steps.cached("selftests")
def _modules(
    entry: Path,
    builder: Builder,
    kernel: Build,
    source: Path,
    inner: str | None,
    earlier: Sequence[Path],
    users_root: Unkeyed[Path | None],
) -> None:
    """`inner` is the directory of a user's module, within `source`."""
    name = users_root.value / (inner or "") if users_root.value else source.name
    builder.progress.say(f"building {name}, in the kernel's object tree")
    shown = [str(users_root.value)] if users_root.value else []
    with builder.configured(kernel.target, kernel.require_tree(), shown=shown) as kbuild:
        # A module's BTF refers to vmlinux's, and another tree may have been built here since.
        builder.compile(kbuild)
        if not _same_to_a_module(kbuild, kernel):
            raise HostError(
                f"building {kernel} again gave another kernel, so no module would match it. "
                f"Run `{PROGRAM} build` for it again."
            )
        made, began = kbuild.files, time.time_ns()
        made.remove(OUTSIDE_MODULES)
        try:
            made.copy_in(source, OUTSIDE_MODULES)
            folder = os.path.normpath(f"{OUTSIDE_MODULES}/{inner or ''}")
            calls = outer_makefile.calls(kbuild, folder) if inner else [Call(folder)]
            exported = _make(kbuild, calls, b"".join(Directory(e).read(SYMBOLS) for e in earlier))
            (entry / SYMBOLS).write_bytes(exported)
            for module in (name for name in made.walk(OUTSIDE_MODULES) if name.endswith(".ko")):
                made.copy_out(module, entry / Path(module).name)
            compiled = cmd_files.read_all(made, OUTSIDE_MODULES)
            read = outside.read_by(compiled, kbuild.objects, kernel.trust)
            steps.has_read(outside.fingerprinted(read, read_since=began))
        finally:
            made.remove(OUTSIDE_MODULES)


def _make(kbuild: Kbuild, calls: Sequence[Call], others_exports: bytes) -> bytes:
    """Return what the new modules export, as Module.symvers has it."""
    known, exported = f"{OUTSIDE_MODULES}/.known.symvers", b""
    for call in calls:
        place = kbuild.objects / call.folder
        variables = [*call.variables, f"M={place}", f"PWD={place}"]
        if others := others_exports + exported:
            kbuild.files.write(known, others)
            variables.append(f"KBUILD_EXTRA_SYMBOLS={kbuild.objects / known}")
        kbuild.make(*variables, "modules", env={**call.environment, **ccache.EXACT})
        if kbuild.files.is_file(own := f"{call.folder}/{SYMBOLS}"):
            exported += kbuild.files.read(own)
    return exported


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
