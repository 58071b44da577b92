"""Taking the selftests out of a kernel's tree, and running their Makefiles.

The files come from git and not from the checkout, which another build may switch to another tree.
"""

import functools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import doctor, gate, sandbox
from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.kbuild import ccache, error_paths
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import Make
from patchbed.kbuild.remote import LOCAL_ONLY
from patchbed.kbuild.sysroot import Sysroot
from patchbed.progress import Progress
from patchbed.source.tree import Tree
from patchbed.suites.selftests import treefiles
from patchbed.toolchain import host_flags

SELFTESTS = "tools/testing/selftests"
SHARED = (
    *("tools/arch", "tools/build", "tools/include", "tools/lib", "tools/scripts"),
    # Off x86, a header under tools/ includes the kernel's own bpf_perf_event.h.
    *(f"arch/{arch.srcarch}/include/uapi/asm/bpf_perf_event.h" for arch in ARCHES.values()),
)


@dataclass(frozen=True)
class SelftestBuilder:
    kernel: Build
    builder: Builder

    @classmethod
    def beside(cls, builder: Builder, kernel: Build) -> "SelftestBuilder":
        log = builder.log.with_name("selftests.log")
        return cls(kernel, replace(builder, log=log))

    @property
    def tree(self) -> Tree:
        return self.kernel.require_tree()

    @property
    def progress(self) -> Progress:
        return self.builder.progress

    @functools.cached_property
    def sysroot(self) -> Sysroot:
        return Sysroot.fetch(self.kernel.toolchain.arch, self.builder.debian, self.progress)

    @functools.cached_property
    def kconfigs(self) -> Path:
        """A folder with all the tree's Kconfig files."""
        files = self.tree.repo.list_files(self.tree.id)
        return self.export(file for file in files if "/Kconfig" in f"/{file}")

    def export(self, paths: Iterable[str]) -> Path:
        return treefiles.export(self.tree, paths, self.progress)

    @property
    def cache_key(self) -> object:
        """Kernels share what is built here, so a step that uses the kernel must take it too."""
        return self.kernel.trust, self.sysroot

    @contextmanager
    def building(self, what: str, entry: Path) -> Iterator[gate.Directory]:
        """Give a cached step a scratch tree to build in."""
        doctor.require(doctor.to_build_selftests())
        if self.kernel.trust.sandboxed:
            sandbox.require()
        step = self.progress.step(f"building {what} (log: {self.builder.log})")
        with gate.scratch(entry) as scratch, step:
            yield scratch

    def make(
        self, scratch: gate.Directory, folder: str, *arguments: str, read: Sequence[Path] = ()
    ) -> str:
        """Build for the guest, in a folder of a scratch tree. Return what make printed."""
        sysroot = self.sysroot
        words = *sysroot.make_variables(), *arguments
        return self._make(scratch, folder, words, sysroot.environment(), [sysroot.path, *read])

    def make_for_host(self, scratch: gate.Directory, folder: str, *arguments: str) -> str:
        """Build a tool that the build itself runs."""
        compiler = " ".join(["ccache", "gcc", *host_flags()])
        return self._make(scratch, folder, [f"HOSTCC={compiler}", *arguments], {}, [])

    def _make(
        self,
        scratch: gate.Directory,
        folder: str,
        arguments: Sequence[str],
        env: Mapping[str, str],
        read: Sequence[Path],
    ) -> str:
        if not scratch.is_dir(folder):
            raise BadInput(f"the tree has no directory {folder}")
        # Each build has a new scratch tree. To share objects, ccache must ignore its path.
        shared = {
            "CCACHE_BASEDIR": str(scratch.root),
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
            **ccache.EXACT,
        }
        if not self.kernel.trust.sandboxed:  # Our Python has the modules that ynl imports.
            shared["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        make = Make(
            "selftests",
            cwd=scratch.root / folder,
            jobs=self.builder.jobs or LOCAL_ONLY.jobs(),  # distcc's hosts lack the sysroot.
            log=self.builder.log,
            env={**env, **shared},
            trust=self.kernel.trust,
            read=read,
            write={scratch.root: scratch.root},
        )
        with error_paths.rewritten(self.tree, top=scratch.root, cwd=make.cwd, log=make.log):
            return "\n".join(make.run("--output-sync=target", *arguments))
