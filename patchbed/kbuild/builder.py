"""From a tree and a config to a finished kernel."""

import dataclasses
import fnmatch
import functools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, gate, sandbox
from patchbed.debian.archive import Archive
from patchbed.errors import BadInput
from patchbed.kbuild import elf, error_paths, tree_tools
from patchbed.kbuild.configure import NOTES, configure
from patchbed.kbuild.incremental import descent, recovery, relink
from patchbed.kbuild.kbuild import OUTSIDE_MODULES, Kbuild
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.remote import LOCAL_ONLY, RemoteCompilers
from patchbed.kconfig import fragments
from patchbed.kconfig.fragments import Config, Option
from patchbed.kconfig.layers import Layers
from patchbed.progress import SILENT, Progress
from patchbed.settings import BuildSettings
from patchbed.source.tree import Tree
from patchbed.toolchain import Toolchain

RECIPE = 2  # Raise it when the same inputs should give a different cache entry.
OBJECTS = ".obj"  # Object trees lie in the checkout, where kbuild refers to it by relative paths.
TOOLS = "patchbed-tools"  # In an object tree: its tools' versions, written anew at each use.
NOTES_SHOWN = 30

RELEASE = re.compile(r"\w[!-.0-~]*", re.ASCII)  # printable, with no space or slash

# What BPF programs are compiled against, kept with the kernel so that the two always match.
BPF_INPUTS = ("tools/lib/bpf/bpf_*.h", "scripts/bpf_doc.py", "include/uapi/linux/bpf.h")


@dataclass(frozen=True)
class Builder:
    config: Config
    toolchain: Toolchain
    jobs: int
    log: Path
    progress: Progress
    sandbox: bool = True  # whether to confine trees that have an imported series
    remote: RemoteCompilers = LOCAL_ONLY
    # With --sandbox: a digest of the named source and series. Every tree is then confined.
    untrusted_input: str = ""
    debian: Archive = dataclasses.field(default_factory=Archive)  # for what the host lacks

    @classmethod
    def of(cls, kernel: Build, settings: BuildSettings, log: Path, progress: Progress) -> "Builder":
        """A builder with the config, toolchain and sandbox of an earlier build."""
        remote, debian = RemoteCompilers.of(settings), Archive.of(settings)
        fresh = cls(kernel.config, kernel.toolchain, settings.jobs, log, progress)
        return dataclasses.replace(fresh, remote=remote, debian=debian).like(kernel)

    def like(self, kernel: Build) -> "Builder":
        """This builder, with the config, toolchain and sandbox of an earlier build."""
        return dataclasses.replace(
            self,
            config=kernel.config,
            toolchain=kernel.toolchain,
            sandbox=kernel.confined or not kernel.require_tree().untrusted_series,
            untrusted_input=kernel.untrusted_input,
        )

    def quiet(self) -> "Builder":
        return dataclasses.replace(self, progress=SILENT)

    def with_optional(self, on: Iterable[Path] | None = None) -> "Builder":
        """Still ask for the extra options, but build even if Kconfig refuses them.

        With `on`, this holds only for the options of those fragments.
        """
        paths = None if on is None else set(on)
        extra = tuple(
            dataclasses.replace(option, required=False)
            if paths is None or option.fragment in paths
            else option
            for option in self.config.extra
        )
        files = tuple(dataclasses.replace(f, required=on is not None) for f in self.config.files)
        config = dataclasses.replace(self.config, extra=extra, files=files)
        return dataclasses.replace(self, config=config)

    def apart(self, label: str, options: Iterable[Option] = ()) -> "Builder":
        """With an object tree of its own, and more options. Kconfig may refuse any option."""
        config = self.with_optional().config
        minimal, extra = (
            tuple(dataclasses.replace(option, required=False) for option in part)
            for part in (config.minimal, (*config.extra, *options))
        )
        profile = f"{config.profile}-{label}".lstrip("-")
        config = dataclasses.replace(
            config, minimal=minimal, extra=extra, profile=profile, for_suite=False
        )
        return dataclasses.replace(self, config=config)

    def confines(self, tree: Tree) -> bool:
        """Whether all that reads or runs this tree's files must do so in the sandbox."""
        return bool(self.untrusted_input or (self.sandbox and tree.untrusted_series))

    def key(self, tree: Tree, *more: object) -> str:
        """The cache key of something that is made from a tree."""
        config, arch = self.config, self.toolchain.arch.name
        asked = [[(str(o), o.required) for o in part] for part in (config.minimal, config.extra)]
        files = [(file.name, file.text) for file in config.files]
        more = (*self._untrusted(tree), *config.in_tree, *files, *self.toolchain.variables, *more)
        return cache.digest(RECIPE, tree.id, arch, asked, self._versions(tree), *more)

    def key_for_any_config(self, tree: Tree, *more: object) -> str:
        return cache.digest(RECIPE, tree.id, self.toolchain.arch.name, self._untrusted(tree), *more)

    def _untrusted(self, tree: Tree) -> tuple[str, ...]:
        """For keys: whose code runs in the build, and how. What it makes must serve nobody else."""
        confined = ("confined", self.untrusted_input) if self.confines(tree) else ()
        return (*tree.untrusted_series, *confined)

    def build(
        self,
        tree: Tree,
        *,
        profiled: Sequence[str] = (),
        on_compiled: Callable[[Kbuild], object] | None = None,
    ) -> Build:
        """Build a kernel, or find it in the cache. gcov instruments the `profiled` objects.

        `on_compiled` gets the object tree of a new kernel, once make has visited every folder.
        """
        compiled, variables = False, _profiling(profiled)

        def fill(entry: Path) -> None:
            nonlocal compiled
            with self._configured(tree) as (kbuild, note):
                compiled = True
                self._show_notes(kbuild.files, NOTES)
                self.progress.say(f"compiling (log: {self.log})")
                plan = descent.Plan(kbuild, tree, variables, None if on_compiled else note)
                plan.finished(self.compile(kbuild, *variables, skipped=plan.skipped))
                _collect(kbuild, entry, profiled)
                if on_compiled:
                    on_compiled(kbuild)

        path = cache.entry("kernels", self.key(tree, *variables), fill, self.progress)
        if not compiled and (path / NOTES).exists():
            self._show_notes(gate.Directory(path), NOTES)
        return Build(
            path=path,
            release=(path / "kernel.release").read_text().strip(),
            build_id=(path / "build-id").read_text(),
            arch=self.toolchain.arch.name,
            llvm=self.toolchain.llvm,
            variables=self.toolchain.variables,
            tree=tree,
            config=self.config,
            confined=self.confines(tree),
            tools=tuple(self._versions(tree).items()),
            untrusted_input=self.untrusted_input,
        )

    def values(self, tree: Tree) -> dict[str, str]:
        """What Kconfig makes of the config."""

        def fill(entry: Path) -> None:
            with self.configured_tree(tree) as kbuild:
                kbuild.files.copy_out(".config", entry / "config")

        entry = cache.entry("checks", self.key(tree, "config"), fill, self.progress)
        return fragments.values(entry / "config")

    @contextmanager
    def configured_tree(self, tree: Tree) -> Iterator[Kbuild]:
        """Check the tree out and configure it. Other builds of its source wait meanwhile."""
        with self._configured(tree) as (kbuild, _):
            yield kbuild

    @contextmanager
    def _configured(self, tree: Tree) -> Iterator[tuple[Kbuild, descent.Descent | None]]:
        """With the note that the object tree's last build has left, if that is still true."""
        repo, toolchain = tree.repo, self.toolchain
        name = "-".join(filter(None, [OBJECTS, toolchain.arch.name, toolchain.name]))
        layers = Layers.of(self.config, tree, toolchain.arch)
        kinds = "whole" if layers.whole else "", "suite" if self.config.for_suite else ""
        objects = repo.checkout / "-".join(filter(None, [name, self.config.profile, *kinds]))
        if self.confines(tree):
            sandbox.require()
        tools = (tree_tools.pahole(tree, self.debian, self.progress),)

        with repo.locked(self.progress):
            self.log.parent.mkdir(parents=True, exist_ok=True)
            self.log.write_text("")
            self.check_out(tree)
            note = descent.take_note(objects, last_used=objects / TOOLS)
            own = self._confined_objects(tree, objects) if self.confines(tree) else None
            if not own:
                self._prepare(objects, self._versions(tree))
            # The sandbox has no network.
            remote = LOCAL_ONLY if own else self.remote.checked(toolchain.cc, self.progress)
            rust = layers.wants_rust
            kbuild = Kbuild(
                repo.checkout, objects, toolchain, self.jobs, self.log, own, remote, rust, tools
            )
            with (
                error_paths.rewritten(tree, top=repo.checkout, cwd=objects, log=self.log),
                recovery.guarded(kbuild.files, repo.path / f"under-way{kbuild.name}"),
            ):
                with self.progress.step("configuring"):
                    configure(kbuild, layers, tree)
                yield kbuild, note

    def check_out(self, tree: Tree) -> None:
        """Check the tree out. The caller must hold the repository's lock."""
        names = tree.repo.list_files(tree.id, recursive=False)
        if any(name.startswith(OBJECTS) for name in names):
            raise BadInput(
                f"the tree has files named {OBJECTS}*, a name that patchbed uses for objects"
            )
        with self.progress.step("copying the source into the cache", often_quick=True):
            tree.repo.check_out(tree.id)

    def compile(self, kbuild: Kbuild, *variables: str, skipped: Sequence[str] = ()) -> list[str]:
        """Return the lines that make printed. `skipped` is as for descent.Plan."""
        modules = ["modules"] if _has_modules(kbuild) else []
        arguments = "MAKE=patchbed-make", *variables, self.toolchain.arch.image, *modules
        env = {"PATCHBED_SKIP": " ".join(f"--old-file={target}" for target in skipped)}
        lines = relink.make(kbuild, arguments, env, self.progress)
        if warnings := sum(": warning: " in line for line in lines):
            self.progress.say(f"compiler warnings: {warnings} (log: {self.log})")
        return lines

    def _show_notes(self, files: gate.Directory, name: str) -> None:
        notes = files.text(name).splitlines()
        for note in notes[:NOTES_SHOWN]:
            self.progress.say(note)
        if more := notes[NOTES_SHOWN:]:
            self.progress.say(f"and {len(more)} more: {files.root / name}")

    @functools.cached_property
    def _toolchain_versions(self) -> dict[str, str]:
        return self.toolchain.versions()

    def _versions(self, tree: Tree) -> dict[str, str]:
        """The version of each tool whose output ends up in the kernel."""
        pahole = tree_tools.pahole(tree, self.debian, self.progress)
        return self._toolchain_versions | {pahole.name: pahole.version()}

    def _prepare(self, objects: Path, versions: dict[str, str]) -> None:
        """Start afresh when a tool has changed: make notices a new compiler, but not pahole."""
        stamp = objects / TOOLS
        if stamp.exists() and stamp.read_text() != repr(versions):
            shutil.rmtree(objects)
        objects.mkdir(exist_ok=True)
        stamp.write_text(repr(versions))

    def _confined_objects(self, tree: Tree, objects: Path) -> Path:
        """The sandbox's copy of the object tree. It is new if other untrusted code has used it."""
        own = tree.repo.path / "confined" / objects.name
        note = f"owner{objects.name}"
        parts = *self._untrusted(tree), *tree.made_through, self._versions(tree)
        owners, earlier = {*map(cache.digest, parts)}, tree.repo.recall(note)
        if not (earlier and {*earlier.split()} <= owners and own.is_dir()):
            tree.repo.remember(note, "")
            gate.renew(own)
            objects.mkdir(exist_ok=True)
            if gate.Directory(objects).text(TOOLS) == repr(self._versions(tree)):
                with self.progress.step("copying the objects for the sandbox"):
                    gate.clone(objects, own)
                gate.Directory(own).remove(OUTSIDE_MODULES)
        tree.repo.remember(note, " ".join(owners))
        return own


def _profiling(objects: Sequence[str]) -> list[str]:
    """Variables that kbuild expands for each object, after the Makefiles' own exceptions."""
    # gcc would fold `return -EINVAL;` away before it counts, and the line would look like no code.
    unfolded = "-fdisable-tree-early_optimizations"
    values = {"CONFIG_GCOV_PROFILE_ALL": "y", "CFLAGS_KERNEL": unfolded, "CFLAGS_MODULE": unfolded}
    chosen = f"$(filter {' '.join(objects)},$@)"
    return [f"{name}=$(if {chosen},{value})" for name, value in values.items() if objects]


def _has_modules(kbuild: Kbuild) -> bool:
    return "m" in kbuild.config().values()


def _collect(kbuild: Kbuild, entry: Path, profiled: Sequence[str]) -> None:
    """Copy the results of a build into its cache entry."""
    made, source = kbuild.files, gate.Directory(kbuild.source)
    results = kbuild.toolchain.arch.image_in_tree, "System.map", "include/config/kernel.release"
    if absent := [name for name in ("vmlinux", *results) if not made.stat(name)]:
        raise BuildFailed("kernel", [f"error: make succeeded, but made no {absent[0]}"], kbuild.log)
    for name in (*results, NOTES):
        made.copy_out(name, entry / Path(name).name)
    if not kbuild.confined:  # It is large, and a linker never writes to its old output.
        with suppress(OSError):
            (entry / "vmlinux").hardlink_to(kbuild.objects / "vmlinux")
    if not (entry / "vmlinux").exists():
        made.copy_out("vmlinux", entry / "vmlinux")
    if not RELEASE.fullmatch(release := made.text("include/config/kernel.release").strip()):
        raise BadInput(f"the kernel's release, {release[:80]!r}, cannot be the name of a folder")
    # Not as .config, which would make virtme-run take the folder for an object tree.
    made.copy_out(".config", entry / "config")
    (entry / "bpf").mkdir()
    for folder, pattern in map(os.path.split, BPF_INPUTS):
        for name in fnmatch.filter(source.names(folder), pattern):
            source.copy_out(f"{folder}/{name}", entry / "bpf" / name)
    for notes in (Path(name).with_suffix(".gcno") for name in profiled):
        made.copy_out(notes, entry / "gcov" / notes)

    if _has_modules(kbuild):
        made.remove("installed")
        kbuild.make(f"INSTALL_MOD_PATH={kbuild.objects / 'installed'}", "modules_install")
        for name in filter(made.is_file, made.walk("installed")):  # Its links lead to the tree.
            made.copy_out(name, entry / "root" / Path(name).relative_to("installed"))
    (entry / "build-id").write_text(elf.build_id((entry / "vmlinux").open("rb")))
