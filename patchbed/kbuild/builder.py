"""Building a tree for a target."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from patchbed import background, gate, process, sandbox, steps
from patchbed.debian.archive import Archive
from patchbed.errors import BadInput
from patchbed.kbuild import boot_code, ccache, error_paths, results, tree_tools
from patchbed.kbuild.configure import NOTES, configure, inherit
from patchbed.kbuild.incremental import descent, relink
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.objects import ObjectTree
from patchbed.kbuild.remote import LOCAL_ONLY, RemoteCompilers
from patchbed.kbuild.targets import Target
from patchbed.kbuild.tree_tools import Tool
from patchbed.kconfig import fragments
from patchbed.kconfig.layers import Layers
from patchbed.progress import SILENT, Progress
from patchbed.settings import BuildSettings
from patchbed.source import quick_checkout
from patchbed.source.tree import Tree

NOTES_SHOWN = 30

Value = TypeVar("Value")
OwnMake = steps.Unkeyed[Callable[[Kbuild], None] | None]
USUAL_MAKE = OwnMake(None)


@dataclass(frozen=True)
class Builder:
    """The host's means of building. None of them changes what is built."""

    log: Path
    progress: Progress = SILENT
    jobs: int = 0
    remote: RemoteCompilers = LOCAL_ONLY
    debian: Archive = dataclasses.field(default_factory=Archive)  # for what the host lacks
    fresh: bool = False  # Reuse no kernel, object, link or BTF, and replace those that are cached.
    only_configures: bool = False  # It has object trees of its own, which need no seed.
    sees_checkouts: bool = False  # A file that was only checked out again counts as changed.
    meanwhile: Callable[[], None] = lambda: None  # work for a core that a small build leaves idle

    cache_key = None

    @classmethod
    def of(cls, settings: BuildSettings, log: Path, progress: Progress) -> "Builder":
        remote, debian = RemoteCompilers.of(settings), Archive.of(settings)
        return cls(log, progress, settings.jobs, remote, debian)

    def quiet(self) -> "Builder":
        return dataclasses.replace(self, progress=SILENT)

    def build(self, target: Target, tree: Tree, *, profiled: Sequence[str] = ()) -> Build:
        """Build a kernel, or find it in the cache. gcov instruments the `profiled` objects."""
        pahole, versions = self._tools(target, tree)
        inputs = self, target, tree, pahole, versions, profiled
        if not self.fresh and (path := _kernel.find(*inputs)):
            self._show_notes(gate.Directory(path))
        else:
            path = (_kernel.fresh if self.fresh else _kernel)(*inputs)
        return Build(
            path=path,
            release=(path / "kernel.release").read_text().strip(),
            build_id=(path / "build-id").read_text(),
            arch=target.arch.name,
            llvm=target.toolchain.llvm,
            variables=target.toolchain.variables,
            tree=tree,
            config=target.config,
            tools=tuple(versions.items()),
        )

    def build_with(self, target: Target, tree: Tree, compile: Callable[[Kbuild], Value]) -> Value:
        """Have a function compile the kernel and look at its objects, and return what it found.

        It runs even if the cache has that kernel. If not, the cache gets it, with no further make.
        """
        found: list[Value] = []
        own = OwnMake(lambda kbuild: found.append(compile(kbuild)))
        _kernel(self, target, tree, *self._tools(target, tree), (), own)
        if found:
            return found[0]
        with self.configured(target, tree) as kbuild:
            return compile(kbuild)

    def has_built(self, target: Target, tree: Tree) -> bool:
        return bool(_kernel.find(self, target, tree, *self._tools(target, tree), ()))

    def values(self, target: Target, tree: Tree) -> dict[str, str]:
        """Return what Kconfig makes of the target's config."""
        return fragments.values(_config(self, target, tree) / "config")

    @contextmanager
    def configured(
        self, target: Target, tree: Tree, *, shown: Collection[str] = ()
    ) -> Iterator[Kbuild]:
        """Check the tree out and configure it. Other builds of its source wait meanwhile.

        `shown` names the user's files that the caller will copy into the object tree.
        """
        with tree.repo.locked(self.progress), self._opened(target, tree, shown) as (kbuild, _):
            yield kbuild

    def check_out(self, tree: Tree) -> None:
        """Check the tree out. The caller must hold the repository's lock."""
        names, ours = tree.repo.list_files(tree.id, recursive=False), sandbox.OBJECT_TREES
        if any(name.startswith(ours) for name in names):
            raise BadInput(
                f"the tree has files named {ours}*, a name that patchbed uses for objects"
            )
        with self.progress.step("copying the source into the cache", often_quick=True):
            tree.repo.check_out(tree.id)

    def compile(self, kbuild: Kbuild, *variables: str, skipped: Sequence[str] = ()) -> list[str]:
        """Make the image and the modules, and return the lines that make printed.

        `skipped` is as for descent.Plan.
        """
        modules = ["modules"] if kbuild.config().get("MODULES") == "y" else []
        arguments = "MAKE=patchbed-make", *variables, kbuild.toolchain.arch.image, *modules
        env = {"PATCHBED_SKIP": " ".join(f"--old-file={goal}" for goal in skipped)}
        with self.progress.step("compiling", often_quick=True):
            lines = relink.make(kbuild, arguments, env, self.progress)
        if warnings := sum(": warning: " in line for line in lines):
            self.progress.say(f"compiler warnings: {warnings} (log: {self.log})")
        return lines

    def _tools(self, target: Target, tree: Tree) -> tuple[Tool, dict[str, str]]:
        """Return the tree's pahole, and the version of each tool."""
        pahole = tree_tools.pahole(tree, self.debian, self.progress)
        versions = target.toolchain.versions() | {pahole.name: pahole.version()}
        if Layers.of(target.config, tree, target.arch).wants_rust and process.which("rustc"):
            # rustup's rustc is the same file for every version. Kconfig judges one that fails.
            versions["rustc"] = process.attempt(["rustc", "--version"])[1].partition("\n")[0]
        return pahole, versions

    @contextmanager
    def _opened(
        self, target: Target, tree: Tree, shown: Collection[str] = (), *, quickly: bool = False
    ) -> Iterator[tuple[Kbuild, ObjectTree]]:
        """Like configured(), for a caller that holds the lock. `quickly` may raise Altered."""
        if tree.trust.sandboxed:
            sandbox.require()
        if self.only_configures:
            target = dataclasses.replace(target, variant="config")
        layers = Layers.of(target.config, tree, target.arch)
        pahole = tree_tools.pahole(tree, self.debian, self.progress)
        identity = steps.key(pahole, pahole.version())
        objects = ObjectTree(target, tree, layers, pahole=identity, shown=shown)
        if self.fresh or not objects.is_reusable:
            self._start(objects, target, tree)

        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_text("")
        checkout: AbstractContextManager[None] = nullcontext()
        if quickly and (edited := quick_checkout.edited_files(tree.repo, tree.id)):
            checkout = quick_checkout.of(tree.repo, tree.id, edited, undo=objects.start_empty)
        else:
            self.check_out(tree)
        with checkout, objects.in_use(sees_checkouts=self.sees_checkouts):
            remote = LOCAL_ONLY  # The sandbox has no network.
            if not tree.trust.sandboxed:
                remote = self.remote.checked(target.toolchain.cc, self.progress)
            kbuild = Kbuild(
                source=tree.repo.checkout,
                objects=objects.path,
                files=objects.files,
                name=objects.name,
                toolchain=target.toolchain,
                trust=tree.trust,
                jobs=self.jobs or remote.jobs(),
                log=self.log,
                env=remote.environment | self._ccache(objects, target, tree),
                rust=layers.wants_rust,
                tools=(pahole, Tool(target.toolchain.cc, target.toolchain.folder)),
            )
            with error_paths.rewritten(tree, top=kbuild.source, cwd=objects.path, log=self.log):
                with self.progress.step("configuring", often_quick=not target.boots):
                    configure(kbuild, layers, tree)
                yield kbuild, objects

    def _start(self, objects: ObjectTree, target: Target, tree: Tree) -> None:
        """Empty an object tree. A stranger's series then gets the objects of the tree under it."""
        objects.start_empty()
        if self.fresh or self.only_configures or not (base := tree.seed):
            return
        wanted = target.for_seed()
        if target.boots and not tree.trust.confined and self._is_made(target, base.confined()):
            base, wanted = base.confined(), target.lenient()
        seed, usual = None, dataclasses.replace(self, sees_checkouts=False)
        doing = "building" if target.boots else "preparing"
        with (
            suppress(BuildFailed, BadInput),  # The series may be what fixes that tree.
            self.progress.step(f"{doing} the base outside the sandbox", often_quick=True),
            usual._opened(wanted, base) as (kbuild, opened),
        ):
            seed = opened
            if seed.record.made != seed.key:
                if target.boots:
                    self.compile(kbuild)
                else:
                    kbuild.make("prepare")
                seed.record.made = seed.key
        if seed:
            with self.progress.step("copying the objects for the sandbox", often_quick=True):
                objects.start_from(seed)
            inherit(tree, source=seed.name, copy=objects.name)

    def _is_made(self, target: Target, tree: Tree) -> bool:
        layers = Layers.of(target.lenient().config, tree, target.arch)
        return ObjectTree(target, tree, layers, pahole="").is_made

    def _ccache(self, objects: ObjectTree, target: Target, tree: Tree) -> dict[str, str]:
        env = ccache.namespace(target.toolchain.cc, objects.record.headers)
        if tree.trust.sandboxed:
            return env | ({"CCACHE_DISABLE": "1"} if self.fresh else ccache.reading(tree))
        if objects.allowed == {tree.id}:  # It is a seed, and was given nothing of the user's.
            env |= ccache.publishing(tree, self.remote.remote_ccache)
        return env | ({"CCACHE_RECACHE": "1"} if self.fresh else {})

    def _show_notes(self, files: gate.Directory) -> None:
        notes = files.text(NOTES).splitlines()
        for note in notes[:NOTES_SHOWN]:
            self.progress.say(note)
        if more := notes[NOTES_SHOWN:]:
            self.progress.say(f"and {len(more)} more: {files.root / NOTES}")


@steps.cached("kernels", version=3)
def _kernel(
    entry: Path,
    builder: Builder,
    target: Target,
    tree: Tree,
    pahole: Tool,
    versions: dict[str, str],
    profiled: Sequence[str],
    own: OwnMake = USUAL_MAKE,
) -> None:
    """`pahole` and the tools' `versions` are here only to be part of the key."""
    variables = _profiling(profiled)

    def make(kbuild: Kbuild, objects: ObjectTree) -> None:
        shown = None
        if own.value:
            own.value(kbuild)
        else:
            builder._show_notes(kbuild.files)
            builder.progress.say(f"building the kernel (log: {builder.log})")
            plan = descent.Plan(kbuild, tree, variables, objects.last_descent)
            with background.doing(builder.meanwhile) as finished:
                shown = plan.finished(builder.compile(kbuild, *variables, skipped=plan.skipped))
                finished()
        results.collect(kbuild, entry, profiled)
        boot_code.record(kbuild, tree, entry)
        objects.record.descent, objects.record.made = shown, objects.key

    with tree.repo.locked(builder.progress):
        try:
            with builder._opened(target, tree, quickly=not own.value) as opened:
                make(*opened)
        except quick_checkout.Altered:
            builder.progress.say(f"a file in {tree.repo.checkout} had been changed: starting again")
            gate.Directory(entry).remove(*gate.Directory(entry).names())
            with builder._opened(target, tree) as opened:
                make(*opened)


@steps.cached("checks")
def _config(entry: Path, builder: Builder, target: Target, tree: Tree) -> None:
    with dataclasses.replace(builder, only_configures=True).configured(target, tree) as kbuild:
        kbuild.files.copy_out(".config", entry / "config")


def _profiling(objects: Sequence[str]) -> list[str]:
    """Return variables that kbuild expands for each object, after the Makefiles' own exceptions."""
    # gcc would fold `return -EINVAL;` away before it counts, and the line would look like no code.
    unfolded = "-fdisable-tree-early_optimizations"
    values = {"CONFIG_GCOV_PROFILE_ALL": "y", "CFLAGS_KERNEL": unfolded, "CFLAGS_MODULE": unfolded}
    chosen = f"$(filter {' '.join(objects)},$@)"
    return [f"{name}=$(if {chosen},{value})" for name, value in values.items() if objects]
