"""From a tree and a config to a finished kernel."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from patchbed import cache
from patchbed.errors import HostError
from patchbed.kernel import fragments, kconfig
from patchbed.kernel.fragments import Config, Option
from patchbed.kernel.image import Kernel
from patchbed.kernel.kbuild import Kbuild
from patchbed.kernel.toolchain import Toolchain
from patchbed.progress import Progress
from patchbed.tree.source import Tree

RECIPE = 1  # Raise it when the same inputs should give a different cache entry.

# What BPF programs are compiled against, kept with the kernel so that the two always match.
BPF_INPUTS = ("tools/lib/bpf/bpf_*.h", "scripts/bpf_doc.py", "include/uapi/linux/bpf.h")


def build(
    tree: Tree, config: Config, toolchain: Toolchain, *, jobs: int, log: Path, progress: Progress
) -> Kernel:
    def fill(entry: Path) -> None:
        # Directly inside the source, where kbuild refers to it by relative paths.
        name = "-".join(filter(None, [".obj", toolchain.arch.name, toolchain.name, config.profile]))
        kbuild = Kbuild(tree.repo.checkout, tree.repo.checkout / name, toolchain, jobs, log)
        with tree.repo.locked(progress):
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text("")
            tree.repo.check_out(tree.id)
            _prepare(kbuild, versions)
            progress.say("configuring")
            _configure(kbuild, config)
            progress.say(f"compiling (log: {log})")
            _compile(kbuild, entry, progress)

    versions = toolchain.versions()
    asked = [[(str(o), o.required) for o in part] for part in (config.minimal, config.extra)]
    key = cache.digest(RECIPE, tree.id, toolchain.arch.name, asked, versions)
    path = cache.entry("kernels", key, fill, progress)
    return Kernel(
        path=path,
        release=(path / "kernel.release").read_text().strip(),
        build_id=(path / "build-id").read_text(),
        arch=toolchain.arch.name,
        llvm=toolchain.llvm,
        base=tree.base,
        series=tree.series,
        origin=tree.origin,
        tree=tree.id,
    )


def _prepare(kbuild: Kbuild, versions: dict[str, str]) -> None:
    """Start afresh when a tool has changed: make notices a new compiler, but not a new pahole."""
    stamp = kbuild.objects / "patchbed-tools"
    if stamp.exists() and stamp.read_text() != repr(versions):
        shutil.rmtree(kbuild.objects)
    kbuild.objects.mkdir(exist_ok=True)
    stamp.write_text(repr(versions))


def _configure(kbuild: Kbuild, config: Config) -> None:
    """Work out the config beside .config, and replace that only with a good one that differs."""
    wanted, trial, current = (kbuild.objects / n for n in ("wanted", "trial", ".config"))
    wanted.write_text(_lines({option.name: option for option in config.minimal}.values()))
    kbuild.make(f"KCONFIG_ALLCONFIG={wanted}", f"KCONFIG_CONFIG={trial}", "allnoconfig")
    if config.extra:
        trial.write_text(trial.read_text() + _lines(config.extra))
        kbuild.make(f"KCONFIG_CONFIG={trial}", "olddefconfig")
    kconfig.check(config.options, fragments.values(trial), kbuild.source, kbuild.toolchain.arch)
    if not current.exists() or current.read_bytes() != trial.read_bytes():
        current.write_bytes(trial.read_bytes())


def _lines(options: Iterable[Option]) -> str:
    return "".join(f"{option}\n" for option in options)


def _compile(kbuild: Kbuild, entry: Path, progress: Progress) -> None:
    arch, objects = kbuild.toolchain.arch, kbuild.objects
    has_modules = "m" in fragments.values(objects / ".config").values()
    kbuild.make(arch.image, *["modules"] * has_modules, progress=progress)
    if has_modules:
        kbuild.make(f"INSTALL_MOD_PATH={entry / 'root'}", "modules_install")

    image = f"arch/{arch.srcarch}/boot/{arch.image}"
    for name in (image, "vmlinux", "System.map", "include/config/kernel.release"):
        shutil.copy(objects / name, entry)
    # Not as .config, which would make virtme-run take the folder for an object tree.
    shutil.copy(objects / ".config", entry / "config")
    (entry / "bpf").mkdir()
    for path in (path for pattern in BPF_INPUTS for path in kbuild.source.glob(pattern)):
        shutil.copy(path, entry / "bpf")
    (entry / "build-id").write_text(_build_id(entry / "vmlinux"))


def _build_id(vmlinux: Path) -> str:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import NoteSection

    with vmlinux.open("rb") as file:
        for section in ELFFile(file).iter_sections():
            for note in section.iter_notes() if isinstance(section, NoteSection) else ():
                if (note["n_name"], note["n_type"]) == ("GNU", "NT_GNU_BUILD_ID"):
                    return str(note["n_desc"])
    raise HostError("vmlinux has no build ID, so no guest could prove that it runs it")
