"""What selftests need from a kernel's object tree: their modules, and its UAPI headers."""

import shutil
from pathlib import Path

from patchbed import cache
from patchbed.errors import HostError
from patchbed.kernel.build import build_id
from patchbed.selftests import workshop
from patchbed.selftests.workshop import Workshop
from patchbed.workspace import PROGRAM

PLACE = "selftest-modules"  # in the object tree, the one folder that a sandbox can write to


def modules(shop: Workshop, source: Path) -> Path:
    """A folder with the modules that an exported folder's Makefile makes."""
    builder, kernel = shop.builder, shop.kernel

    def fill(entry: Path) -> None:
        shop.progress.say(f"building {source.name}, in the kernel's object tree")
        with builder.bench(shop.tree) as kbuild:
            # The objects may be another tree's by now, and a module's BTF is relative to vmlinux's.
            builder.compile(kbuild, "modules")
            if build_id(kbuild.file("vmlinux")) != kernel.build_id:
                raise HostError(
                    f"building {kernel} again gave another build ID, so no module would match it. "
                    f"Delete {kernel.path}, and run `{PROGRAM} build` for it again."
                )
            folder = kbuild.file(PLACE)
            shutil.rmtree(folder, ignore_errors=True)
            workshop.copy(source, folder)
            kbuild.make(f"M={kbuild.objects / PLACE}", "modules")
            for module in kbuild.file(PLACE).glob("*.ko"):
                workshop.keep(folder, module, entry / module.name)

    key = cache.digest(workshop.RECIPE, kernel.path.name, kernel.build_id, source.name)
    return cache.entry("selftests", key, fill, shop.progress)


def headers(shop: Workshop) -> Path:
    def fill(entry: Path) -> None:
        shop.progress.say("installing the kernel's headers")
        with shop.builder.bench(shop.tree) as kbuild:
            kbuild.make("headers")
            workshop.keep(kbuild.file("."), kbuild.file("usr/include"), entry)

    return cache.entry("selftests", shop.builder.key(shop.tree, "headers"), fill, shop.progress)
