"""Plain make, with the source, config and compiler of one of our kernels."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.debian.archive import Archive
from patchbed.kbuild import ccache, tree_tools
from patchbed.kbuild.kbuild import BIN, usual_variables
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import environment
from patchbed.progress import SILENT
from patchbed.trust import USER


@dataclass(frozen=True)
class PlainMake:
    linux: Path
    like: Build
    variables: tuple[str, ...] = ()

    @property
    def objects(self) -> Path:
        """As deep as ours, so that the compiler sees the same paths."""
        return self.linux / ".objects"

    @property
    def image(self) -> Path:
        return self.objects / self.like.toolchain.arch.image_in_tree

    @property
    def environment(self) -> dict[str, str]:
        pahole = tree_tools.pahole(self.like.tree, Archive(), SILENT).folder
        path = [*([f"{pahole}/bin"] if pahole else []), os.environ["PATH"]]
        return environment(USER) | {"PATH": os.pathsep.join(path)}

    def command(self, *goals: str) -> list[str]:
        """With no `goals`, it makes the image and the modules."""
        toolchain = self.like.toolchain
        usual = toolchain.choice | usual_variables(self.objects, rust=False)
        return [
            *("make", f"-j{len(os.sched_getaffinity(0))}", "-C", str(self.linux)),
            *(f"{name}={value}" for name, value in usual.items()),
            *self.variables,
            *(goals or (toolchain.arch.image, "modules")),
        ]

    def catch_up(self, env: Mapping[str, str] = {}) -> None:
        """Check the tree out and build it. This once, the objects may come from our ccache."""
        tree, compiler = self.like.require_tree(), self.like.toolchain.cc
        self.objects.mkdir(parents=True, exist_ok=True)
        index = self.linux.with_name(f"{self.linux.name}.index")
        tree.repo.check_out_elsewhere(tree.id, self.linux, index=index)
        shutil.copyfile(self.like.dot_config, self.objects / ".config")
        env = {**self.environment, **ccache.namespace(compiler, ccache.hiding_headers(tree)), **env}
        with tempfile.TemporaryDirectory() as folder:
            real = shlex.join([str(BIN / "patchbed-cc"), str(process.which(compiler))])
            Path(folder, compiler).write_text(f'#!/bin/sh\nexec {real} "$@"\n')
            Path(folder, compiler).chmod(0o755)
            process.run(self.command(), env=env | {"PATH": f"{folder}{os.pathsep}{env['PATH']}"})
