"""From a tree and a config to a finished kernel."""

import dataclasses
import functools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, process, sandbox
from patchbed.build import fragments, recovery
from patchbed.build.configure import configure, wants_rust
from patchbed.build.fragments import Config
from patchbed.build.kbuild import Kbuild
from patchbed.build.kernel import Build
from patchbed.build.remote import LOCAL_ONLY, RemoteCompilers
from patchbed.errors import BadInput, HostError
from patchbed.progress import SILENT, Progress
from patchbed.source.tree import Tree
from patchbed.toolchain import Toolchain

RECIPE = 1  # Raise it when the same inputs should give a different cache entry.
OBJECTS = ".obj"  # Object trees lie in the checkout, where kbuild refers to it by relative paths.

# What BPF programs are compiled against, kept with the kernel so that the two always match.
BPF_INPUTS = ("tools/lib/bpf/bpf_*.h", "scripts/bpf_doc.py", "include/uapi/linux/bpf.h")


@dataclass(frozen=True)
class Builder:
    config: Config
    toolchain: Toolchain
    jobs: int
    log: Path
    progress: Progress
    sandbox: bool = True
    remote: RemoteCompilers = LOCAL_ONLY

    @classmethod
    def of(
        cls,
        kernel: Build,
        *,
        jobs: int,
        log: Path,
        progress: Progress,
        remote: RemoteCompilers = LOCAL_ONLY,
    ) -> "Builder":
        """One that builds as this kernel was built."""
        sandbox = kernel.confined or not kernel.require_tree().untrusted_series
        return cls(kernel.config, kernel.toolchain, jobs, log, progress, sandbox, remote)

    def quiet(self) -> "Builder":
        return dataclasses.replace(self, progress=SILENT)

    def with_optional(self, on: Iterable[Path] | None = None) -> "Builder":
        """Ask for the extra options, or those of some fragments, but do without if need be."""
        origins = "" if on is None else tuple(f"{path}:" for path in on)
        extra = tuple(
            dataclasses.replace(option, required=False)
            if option.origin.startswith(origins)
            else option
            for option in self.config.extra
        )
        return dataclasses.replace(self, config=dataclasses.replace(self.config, extra=extra))

    def confines(self, tree: Tree) -> bool:
        return self.sandbox and bool(tree.untrusted_series)

    def key(self, tree: Tree, *more: object) -> str:
        """For what is made from a tree. What a stranger had a hand in serves that one alone."""
        config, arch = self.config, self.toolchain.arch.name
        asked = [[(str(o), o.required) for o in part] for part in (config.minimal, config.extra)]
        more = (*tree.untrusted_series, *config.in_tree, *more)
        return cache.digest(RECIPE, tree.id, arch, asked, self._versions, *more)

    def build(self, tree: Tree, *, profiled: Sequence[str] = ()) -> Build:
        """`profiled` names the objects, such as kernel/fork.o, for gcov to count in."""

        def fill(entry: Path) -> None:
            with self.configured_tree(tree) as kbuild:
                self.progress.say(f"compiling (log: {self.log})")
                self.compile(kbuild, *_profiling(profiled))
                _collect(kbuild, entry, profiled)

        path = cache.entry("kernels", self.key(tree, *_profiling(profiled)), fill, self.progress)
        return Build(
            path=path,
            release=(path / "kernel.release").read_text().strip(),
            build_id=(path / "build-id").read_text(),
            arch=self.toolchain.arch.name,
            llvm=self.toolchain.llvm,
            tree=tree,
            config=self.config,
            confined=self.confines(tree),
            tools=tuple(self._versions.items()),
        )

    @contextmanager
    def configured_tree(self, tree: Tree) -> Iterator[Kbuild]:
        """The tree checked out and configured, and nobody else's meanwhile."""
        repo, toolchain = tree.repo, self.toolchain
        name = "-".join(filter(None, [OBJECTS, toolchain.arch.name, toolchain.name]))
        objects = repo.checkout / "-".join(filter(None, [name, self.config.profile]))
        if self.confines(tree):
            sandbox.require()

        with repo.locked(self.progress):
            self.log.parent.mkdir(parents=True, exist_ok=True)
            self.log.write_text("")
            self.check_out(tree)
            self._prepare(objects)
            own = self._own_objects(tree, objects) if self.confines(tree) else None
            remote = LOCAL_ONLY if own else self.remote  # The sandbox has no network.
            rust = wants_rust(self.config, tree)
            kbuild = Kbuild(
                repo.checkout, objects, toolchain, self.jobs, self.log, own, remote, rust
            )
            with recovery.guarded(kbuild.file("."), repo.path / f"under-way{kbuild.name}"):
                self.progress.say("configuring")
                configure(kbuild, self.config, tree)
                yield kbuild

    def check_out(self, tree: Tree) -> None:
        """Check the tree out. The caller must hold the repository's lock."""
        names = tree.repo.list_files(tree.id, recursive=False)
        if any(name.startswith(OBJECTS) for name in names):
            raise BadInput(f"the tree has files in {OBJECTS}*, which is where objects are kept")
        tree.repo.check_out(tree.id)

    def compile(self, kbuild: Kbuild, *variables: str) -> None:
        modules = ["modules"] * _has_modules(kbuild)
        kbuild.make(*variables, self.toolchain.arch.image, *modules, progress=self.progress)

    @functools.cached_property
    def _versions(self) -> dict[str, str]:
        return self.toolchain.versions()

    def _prepare(self, objects: Path) -> None:
        """Start afresh when a tool has changed: make notices a new compiler, but not pahole."""
        stamp = objects / "patchbed-tools"
        if stamp.exists() and stamp.read_text() != repr(self._versions):
            shutil.rmtree(objects)
        objects.mkdir(exist_ok=True)
        stamp.write_text(repr(self._versions))

    def _own_objects(self, tree: Tree, objects: Path) -> Path:
        """A copy of the trusted objects, which lasts until another stranger needs one."""
        own = tree.repo.path / "confined" / objects.name
        note, owner = f"owner{objects.name}", cache.digest(tree.untrusted_series, self._versions)
        if tree.repo.recall(note) != owner or not own.exists():
            self.progress.say("copying the objects for the sandbox")
            tree.repo.remember(note, "")
            if own.exists():
                process.run(["chmod", "-R", "u+rwX", own])
                shutil.rmtree(own)
            own.parent.mkdir(exist_ok=True)
            process.run(["cp", "--archive", "--reflink=auto", objects, own])
            tree.repo.remember(note, owner)
        return own


def _profiling(objects: Sequence[str]) -> list[str]:
    """Variables that kbuild expands for each object, after the Makefiles' own exceptions."""
    # gcc would fold `return -EINVAL;` away before it counts, and the line would look like no code.
    unfolded = "-fdisable-tree-early_optimizations"
    values = {"CONFIG_GCOV_PROFILE_ALL": "y", "CFLAGS_KERNEL": unfolded, "CFLAGS_MODULE": unfolded}
    chosen = f"$(filter {' '.join(objects)},$@)"
    return [f"{name}=$(if {chosen},{value})" for name, value in values.items() if objects]


def _has_modules(kbuild: Kbuild) -> bool:
    return "m" in fragments.values(kbuild.file(".config")).values()


def _collect(kbuild: Kbuild, entry: Path, profiled: Sequence[str]) -> None:
    def keep(file: Path, name: str | Path) -> None:
        (entry / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, entry / name)

    arch = kbuild.toolchain.arch
    image = f"arch/{arch.srcarch}/boot/{arch.image}"
    for name in (image, "vmlinux", "System.map", "include/config/kernel.release"):
        keep(kbuild.file(name), Path(name).name)
    # Not as .config, which would make virtme-run take the folder for an object tree.
    keep(kbuild.file(".config"), "config")
    (entry / "bpf").mkdir()
    for path in (path for pattern in BPF_INPUTS for path in kbuild.source.glob(pattern)):
        keep(sandbox.inside(kbuild.source, path), f"bpf/{path.name}")
    for notes in (Path(name).with_suffix(".gcno") for name in profiled):
        if kbuild.file(notes).exists():
            keep(kbuild.file(notes), "gcov" / notes)

    if _has_modules(kbuild):
        shutil.rmtree(kbuild.file("installed"), ignore_errors=True)
        kbuild.make(f"INSTALL_MOD_PATH={kbuild.objects / 'installed'}", "modules_install")
        for path in (installed := kbuild.file("installed")).rglob("*"):
            if path.is_file() and not path.is_symlink():
                keep(sandbox.inside(installed, path), "root" / path.relative_to(installed))
    (entry / "build-id").write_text(build_id(entry / "vmlinux"))


def build_id(vmlinux: Path) -> str:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import NoteSection

    with vmlinux.open("rb") as file:
        for section in ELFFile(file).iter_sections():
            for note in section.iter_notes() if isinstance(section, NoteSection) else ():
                if (note["n_name"], note["n_type"]) == ("GNU", "NT_GNU_BUILD_ID"):
                    return str(note["n_desc"])
    raise HostError("vmlinux has no build ID, so no guest could prove that it runs it")
