"""An object tree, and the variables with which kbuild is run in it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import gate, process
from patchbed.errors import HostError
from patchbed.kbuild import cmd_files
from patchbed.kbuild.counting import Counter
from patchbed.kbuild.make import BuildFailed, Make
from patchbed.kbuild.tree_tools import Tool
from patchbed.kconfig import fragments
from patchbed.progress import SILENT, Progress
from patchbed.toolchain import Toolchain
from patchbed.trust import Trust

# Where modules from outside the tree are built: in the object tree, which a sandbox can write to.
OUTSIDE_MODULES = "selftest-modules"

# The folder of patchbed-cc and the like. It goes on PATH, because kbuild rebuilds an object
# whose command has changed, and a full path would differ between two installations of patchbed.
BIN = Path(__file__).with_name("bin")

# kbuild expands these for each object, where its lists are in scope.
PER_OBJECT_FLAGS = ("CFLAGS_KERNEL", "CFLAGS_MODULE", "AFLAGS_KERNEL", "AFLAGS_MODULE")


def usual_variables(objects: Path, *, rust: bool) -> dict[str, str]:
    return {
        "O": str(objects),
        # With no absolute path in the objects, ccache can share them between trees.
        **dict.fromkeys(("KCFLAGS", "KAFLAGS"), f"-fdebug-prefix-map={objects}=."),
        "LOCALVERSION": "",
        # rustc's version would land in autoconf.h, and a new one would recompile every file.
        **({} if rust else {"RUSTC": "no-rustc"}),
    }


@dataclass(frozen=True)
class Kbuild:
    source: Path
    objects: Path  # where kbuild sees the object tree
    files: gate.Directory  # the object tree, as patchbed reads and writes it
    name: str  # No other object tree of the same source has it.
    toolchain: Toolchain
    trust: Trust
    jobs: int
    log: Path
    env: Mapping[str, str]  # for ccache and distcc
    rust: bool
    tools: tuple[Tool, ...]  # Those from Debian go before the host's on PATH.

    def config(self, name: str = ".config") -> dict[str, str]:
        """Return the value of each option in a config file of the object tree."""
        return fragments.values_in(self.files.text(name))

    def with_environment(self, more: Mapping[str, str]) -> "Kbuild":
        return replace(self, env={**self.env, **more})

    def listed(self, objects: Sequence[str]) -> list[str]:
        """Return those of the objects that a full build would compile.

        kbuild compiles any that it is asked for, and one that the config leaves out may well fail.
        All are deleted, since make tells nothing of one that is up to date.
        """
        return list(self.modules_of(objects))

    def modules_of(self, objects: Sequence[str]) -> dict[str, str]:
        """Return the listed objects, each with the name of its module, or "" if it is built in."""
        if not objects:
            return {}
        cmd_files.remove(self.files, *objects)
        is_in = "$(filter $(abspath $@),$(abspath {}))".format
        module = f"$(if {is_in('$(real-obj-m)')},$(or $(modname),$(basename $(@F))))"
        lists = "$(real-obj-m) $(real-obj-y) $(lib-y)"
        tell = f"$(if {is_in(lists)},$(info listed: $@ {module}))"
        variables = (f"{name}={tell}" for name in PER_OBJECT_FLAGS)
        dry = "--dry-run", "-k", "MAKE=make --old-file=prepare"
        try:
            lines = self.make(*dry, *variables, *objects)
        except BuildFailed as failure:
            lines = failure.lines
            complaints = [line for line in lines if "*** " in line and "*** [" not in line]
            if not complaints or not all("No rule to make target" in one for one in complaints):
                raise
        if not (output := "\n".join(lines)):  # It prints the commands that it would run.
            raise HostError("make's dry run printed nothing")
        rows = re.findall(r"(?m)^listed: (\S+) ?(\S*)$", output)
        listed = {self.objects / name: module for name, module in rows}
        return {name: listed[path] for name in objects if (path := self.objects / name) in listed}

    def run(self, command: Sequence[str], *, stdin: bytes = b"") -> str:
        """Run a tool in the object tree as make would, and return its output."""
        make = self._make()
        line = make.wrap(["env", f"--chdir={self.objects}", "--", *command])
        return process.run(line, stdin=stdin, env=make.environment)

    def make(
        self,
        *arguments: str,
        progress: Progress = SILENT,
        check: bool = True,
        env: Mapping[str, str] = {},
        on_line: Callable[[str], object] = lambda _: None,
    ) -> list[str]:
        """Run kbuild, and return the lines that it printed."""
        usual = usual_variables(self.objects, rust=self.rust)
        variables = self.toolchain.make_variables(**usual, PAHOLE="patchbed-pahole")
        counter = Counter(self.source, self.files, progress)

        def watch(line: str) -> None:
            if progress is not SILENT:
                counter.see(line)
            on_line(line)

        return self._make(env).run(*variables, *arguments, check=check, on_line=watch)

    def _make(self, env: Mapping[str, str] = {}) -> Make:
        fetched = [tool.folder for tool in self.tools if tool.folder]
        path = [str(BIN), *(f"{folder}/bin" for folder in fetched), os.environ["PATH"]]
        ours = {
            "PATH": os.pathsep.join(path),
            "PATCHBED_LD": self.toolchain.ld,
            "PATCHBED_PROBES": str(self.objects / "patchbed-probes"),  # A new compiler deletes it.
        }
        return Make(
            "kernel",
            cwd=self.source,
            jobs=self.jobs,
            log=self.log,
            env={**self.env, **ours, **env},
            trust=self.trust,
            read=[BIN, *fetched],
            write={self.objects: self.files.root},
        )
