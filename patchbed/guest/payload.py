"""The guest's second disk: all that depends on the kernel, the workspace or this boot."""

import re
import shutil
import tempfile
from pathlib import Path

from patchbed import steps
from patchbed.arch import ARCHES
from patchbed.debian.archive import Archive
from patchbed.guest import bytecode, disks, keys, programs, rootfs, shares
from patchbed.guest.console import READY
from patchbed.guest.modules import REQUESTED
from patchbed.kbuild import bpf
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.process import CommandFailed
from patchbed.progress import SILENT
from patchbed.render import render
from patchbed.settings import VmSettings
from patchbed.workspace import GUEST_TOOLS, TEMPLATES

SITE_PACKAGES = "usr/lib/python3/dist-packages"


def write(disk: Path, kernel: Kernel, settings: VmSettings) -> None:
    with tempfile.TemporaryDirectory() as name:
        init, root = Path(name, "init"), Path(name, "root")
        init.write_text(_init_script(kernel, settings))
        init.chmod(0o755)

        if kernel.modules.exists():  # A lib/ of its own would hide the root's link to usr/lib.
            shutil.copytree(kernel.modules, root / "usr")
            (root / "usr/sbin").mkdir(exist_ok=True)
            (root / "usr/sbin/modprobe").write_text(render("modprobe.sh.j2", requested=REQUESTED))
            (root / "usr/sbin/modprobe").chmod(0o755)
        keys.generate(disk.parent, root)
        shutil.copy(TEMPLATES / "fstab", root / "etc")
        Path(shutil.copy(TEMPLATES / "flush.sh", root / "etc")).chmod(0o755)
        (root / "etc/waker.pl").write_text(render("waker.pl.j2", arch=ARCHES[kernel.arch]))
        _add_guest_tools(root, kernel, Archive(settings.debian_mirror))
        for program in programs.of(settings):  # In place of any that the root has.
            (root / "usr/sbin").mkdir(exist_ok=True)
            Path(shutil.copyfile(program, root / "usr/sbin" / program.name)).chmod(0o755)
        for folder in (root, *root.glob("[!r]*/**/")):
            folder.chmod(0o755)
        rootfs.squash(Path(name), disk)


def _init_script(kernel: Kernel, settings: VmSettings) -> str:
    _root, _payload, *devices = disks.devices(ARCHES[kernel.arch], settings)
    return render(
        "init.sh.j2",
        ready=READY,
        idle_timeout=settings.idle_timeout,
        tick=min(settings.idle_timeout, 10),
        network=settings.network,
        dump=settings.dump,
        shares=shares.of(settings),
        writes_to_host=disks.reach_host(settings),
        disks=zip(disks.of(settings), devices, strict=True),
        has_modules=kernel.modules.exists(),
        has_configfs_module=any(kernel.modules.glob("lib/modules/*/kernel/fs/configfs/*.ko*")),
        nodes=_static_nodes(kernel),
    )


def _static_nodes(kernel: Kernel) -> list[tuple[str, str, str, str]]:
    """The devices that load their module when they are opened, which udev would make."""
    lists = kernel.modules.glob("lib/modules/*/modules.devname")
    text = "".join(path.read_text(errors="replace") for path in lists)
    return re.findall(r"(?m)^\w+ ([\w/-]+) ([bc])(\d+):(\d+)$", text)


def _add_guest_tools(root: Path, kernel: Kernel, archive: Archive) -> None:
    package = root / SITE_PACKAGES / "pbguest"
    shutil.copytree(_compiled_package(archive), package)

    (root / "usr/bin").mkdir()
    commands = {path.stem: f"commands.{path.stem}" for path in package.glob("commands/bpf_*.py")}
    for name, module in (commands | {"exercise": "exercise.jobs"}).items():
        command = root / "usr/bin" / name.replace("_", "-")
        command.write_text(f"#!/usr/bin/python3\nfrom pbguest.{module} import main\nmain()\n")
        command.chmod(0o755)

    if isinstance(kernel, Build):
        _add_programs(package, kernel)


def _compiled_package(archive: Archive) -> Path:
    source = GUEST_TOOLS / "pbguest"
    return _with_bytecode(steps.Content(source), bytecode.PYTHON, archive) / source.name


@steps.cached("images")
def _with_bytecode(entry: Path, source: steps.Content, python: object, archive: Archive) -> None:
    package = entry / source.path.name
    shutil.copytree(source.path, package, ignore=shutil.ignore_patterns("__pycache__"))
    bytecode.precompile(package, f"/{SITE_PACKAGES}/{package.name}", archive, SILENT)


def _add_programs(package: Path, kernel: Build) -> None:
    # A kernel need not have every helper, or BTF. The command then shows why it has no program.
    for source in GUEST_TOOLS.glob("bpf/*.bpf.c"):
        target = package / "commands" / source.name
        try:
            shutil.copy(bpf.compile_shipped(kernel, source), target.with_suffix(".o"))
        except (bpf.CompileError, CommandFailed) as error:
            target.with_suffix(".error").write_text(str(error))
