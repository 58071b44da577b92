"""Whatever came before, a kernel equals that of a clean build with no cache.

The tree is lazy-linux, which misses the same changes that kbuild does.
"""

import itertools
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from patchbed import cache

EDITED = {
    "source": "kernel/main.c",
    "header": "kernel/answer.h",
    "flag": "kernel/Makefile",
    "table": "kernel/table.txt",
    "incbin": "firmware/blob.bin",
    "link_flags": "scripts/Makefile.link",
    "link_script": "scripts/btf.sh",
}
IN_TREE = [*EDITED, "generator", "hiding_header", "linked_header"]
OUTSIDE = ["forced_header", "searched_header", "initramfs"]
TOOLS = ["compiler", "pahole"]


class Lab:
    """A tree, files outside it, and tools. Most methods make one kind of change."""

    def __init__(self, box, home, *, outside=True):
        self.box, self.home, self.linux = box, home, box.linux
        self.numbers, self.history = itertools.count(10_001), []
        self.real_gcc = shutil.which("gcc")
        shutil.copytree(Path(__file__).with_name("lazy-linux"), box.linux, dirs_exist_ok=True)
        box.replace(box.linux / "Kconfig", "", 'config INITRAMFS_SOURCE\n\tstring "Root"\n\n')
        (box.linux / "kernel/answer.h").write_text("#define ANSWER 9000\n")
        (home / "searched").mkdir()
        for change in (self.compiler, self.pahole, self.forced_header, self.initramfs):
            change()
        self.history.clear()
        self.variable = f"KCFLAGS=-include {home}/forced.h -I{home}/searched" if outside else "X=1"
        self.option = f'CONFIG_INITRAMFS_SOURCE="{home / "root" if outside else ""}"'
        self.flags = ["--source", box.linux, "--make", self.variable, "--config", self.option]

    def edit(self, name):
        text = (path := self.linux / name).read_text()
        self.put(path, re.sub(r"\d{4,}", str(next(self.numbers)), text, count=1))

    def generator(self):
        text = (path := self.linux / "kernel/Makefile").read_text()
        self.put(path, re.sub(r"& \+ \d+", f"& + {next(self.numbers)}", text))

    def hiding_header(self):
        path = self.linux / "include/linux/value.h"
        self.put(path, None if path.exists() else f"#define VALUE {next(self.numbers)}\n")

    def linked_header(self):
        """Point a link at a file that is older than the objects."""
        link = self.linux / "include/uapi/linux/value.h"
        for name in "one.h", "two.h":
            if not link.with_name(name).exists():
                link.with_name(name).write_text(f"#define VALUE {next(self.numbers)}\n")
        other = "two.h" if link.is_symlink() and link.readlink().name == "one.h" else "one.h"
        link.unlink()
        link.symlink_to(other)

    def forced_header(self):
        text = (
            f"#include <stdbool.h>\n#ifndef OUTSIDE\n#define OUTSIDE {next(self.numbers)}\n#endif\n"
        )
        self.put(self.home / "forced.h", text)

    def searched_header(self):
        """It hides the compiler's own."""
        path = self.home / "searched/stdbool.h"
        self.put(path, None if path.exists() else f"#define OUTSIDE {next(self.numbers)}\n")

    def initramfs(self):
        number = next(self.numbers)
        self.put(self.home / f"root/etc/{number % 3}", f"{number}\n")

    def compiler(self):
        self.put(self.home / "bin/gcc", f'#!/bin/sh\nexec {self.home}/real/driver "$@"\n')
        text = f'#!/bin/sh\nexec {self.real_gcc} -DCOMPILER={next(self.numbers)} "$@"\n'
        self.put(self.home / "real/driver", text)

    def pahole(self):
        text = f'#!/bin/sh\n[ "$1" = --version ] && echo v1.30 || echo {next(self.numbers)}\n'
        self.put(self.home / "bin/pahole", text)

    def revert(self):
        if self.history:
            self.put(*self.history.pop())
            self.history.pop()

    def kill(self):
        self.edit("kernel/main.c")
        build = [sys.executable, "-m", "patchbed", "build", *self.flags]
        script = 'echo $$ >~/victim; exec "$@"'
        status = subprocess.run(["sh", "-c", script, "sh", *build], capture_output=True).returncode
        assert status == -9

    def change(self, kind):
        self.edit(EDITED[kind]) if kind in EDITED else getattr(self, kind)()

    def put(self, path, text):
        """Write or delete a file. It gets an old time, as `cp -p` or `tar` would give it."""
        old = path.read_text() if path.exists() else None
        self.history.append((path, old))
        path.unlink(missing_ok=True)
        if text is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)
            os.utime(path, (10**9, 10**9))

    def built(self, *more):
        return Path(self.box.build(*self.flags, *more)["kernel"]).read_bytes()

    def clean(self):
        """Build with plain make, in an empty object tree."""
        (objects := self.linux / ".clean").mkdir()
        (objects / ".config").write_text(f"{self.option}\n")
        tools = "CC=gcc", "PAHOLE=pahole", self.variable
        subprocess.run(
            ["make", "-s", f"O={objects}", *tools, "bzImage"], cwd=self.linux, check=True
        )
        kernel = (objects / "vmlinux").read_bytes()
        shutil.rmtree(objects)
        return kernel

    def compiled(self):
        return re.findall(
            r"(?m)^  CC +kernel/(\S+)", (self.box.root / "build/build.log").read_text()
        )


@pytest.fixture
def make_lab(box, tmp_path, monkeypatch):
    def make(**options):
        lab = Lab(box, tmp_path, **options)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
        # Or ccache would keep nothing that was made from files as new as these.
        monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime")
        return lab

    return make


def test_each_kind_of_change_is_in_the_next_kernel(make_lab):
    lab = make_lab(outside=False)  # ccache is then in its depend mode.
    kernels = [lab.built()]

    for kind in [*IN_TREE, "linked_header", *TOOLS, "kill"]:
        if kind == "linked_header" and (lab.linux / "include/linux/value.h").exists():
            lab.hiding_header()
        lab.change(kind)
        kernels.append(lab.built())
        assert kernels[-1] == lab.clean(), kind
    assert len(set(kernels)) == len(kernels)


def test_so_is_each_change_outside_the_tree(make_lab):
    lab = make_lab()
    kernels = [lab.built()]

    for kind in OUTSIDE:
        lab.change(kind)
        kernels.append(lab.built())
        assert kernels[-1] == lab.clean(), kind
    assert len(set(kernels)) == len(kernels)


@pytest.mark.parametrize(
    ("seed", "outside"), [pytest.param(25, False, marks=pytest.mark.long), (26, True)]
)
def test_two_hundred_random_steps(make_lab, seed, outside):
    lab, dice, steps = make_lab(outside=outside), random.Random(seed), []
    kinds = [*IN_TREE, *(OUTSIDE if outside else ()), *TOOLS, "kill", "revert", "revert", "revert"]

    for kind in dice.choices(kinds, k=100):
        steps.append(kind)
        lab.change(kind)
        assert lab.built() == lab.clean(), steps
    assert {*steps} == {*kinds}


def test_the_same_holds_under_a_strangers_series(make_lab, box):
    lab = make_lab(outside=False)
    box.series("theirs", ["Say more", ("README", "", "Nothing is built from this.\n")])
    box.write("patches/theirs/series.toml", "imported = true")

    for kind in ["source", "incbin", "hiding_header", "link_script", "table", "pahole", "revert"]:
        lab.change(kind)
        assert lab.built("--series", "theirs") == lab.clean(), kind


@pytest.mark.parametrize(
    ("name", "compiled"),
    [
        ("kernel/answer.h", ["main.o"]),
        ("firmware/blob.bin", ["blob.o"]),
        ("drivers/new/value.h", []),
        ("Documentation/new.rst", []),
        ("scripts/checkpatch.pl", []),
        ("scripts/btf.sh", ["blob.o", "main.o"]),
    ],
)
def test_a_change_costs_only_what_it_could_affect(make_lab, box, name, compiled):
    lab = make_lab(outside=False)
    lab.built()
    box.replace(lab.linux / name, "", "\n")

    lab.built()

    assert sorted(lab.compiled()) == compiled


def test_fresh_reuses_nothing_and_replaces_what_was_cached(make_lab, tmp_path):
    """No build can know what a compiler reads behind its back, so only --fresh finds this."""
    lab = make_lab(outside=False)
    text = f'#!/bin/sh\nexec {lab.real_gcc} -DCOMPILER=$(cat ~/number) "$@"\n'
    lab.put(tmp_path / "real/driver", text)
    lab.put(tmp_path / "number", "1")
    stale = lab.built()
    lab.put(tmp_path / "number", "2")
    assert lab.built() == stale != lab.clean()

    assert lab.built("--fresh") == lab.clean()

    assert lab.built() == lab.clean()
    shutil.rmtree(cache.root() / "kernels")
    lab.change("link_script")  # All objects now come from ccache.
    assert lab.built() == lab.clean()


def test_a_module_with_no_option_is_built(box):
    rules = """
modules:
\t@echo kernel/hello.o > $(O)/modules.order
modules_install:
\t@mkdir -p $(INSTALL_MOD_PATH)/lib && echo hello > $(INSTALL_MOD_PATH)/lib/hello.ko
"""
    box.replace(box.linux / "Makefile", "\nmodules:\n", rules)

    kernel = box.build("--source", box.linux, "--config", "CONFIG_MODULES=y")["kernel"]

    assert Path(kernel).with_name("root").joinpath("lib/hello.ko").read_text() == "hello\n"


MODULES = r"""
modules:
ifdef M
	@cd $(M) && $(CC) $(file <$(M)/Kbuild) -MMD -MF .driver.o.d -c driver.c -o driver.ko
	@cd $(M) && awk -v target=driver.o -v command='cc $(file <$(M)/Kbuild)' \
		-f $(CURDIR)/scripts/fixdep.awk .driver.o.d > .driver.o.cmd
endif
"""


def test_a_modules_headers_outside_its_directory(box, tmp_path):
    box.replace(box.linux / "Makefile", "\nmodules:\n", MODULES)
    box.build("--source", box.linux, "--config", "CONFIG_MODULES=y")
    box.write("driver/Kbuild", f"-I{tmp_path}/first -I{tmp_path}/second")
    box.write("driver/driver.c", "#include <text.h>\nchar text[] = TEXT;\n")

    for directory, text in ("second", "old"), ("second", "edited"), ("first", "hiding"):
        (tmp_path / directory).mkdir(exist_ok=True)
        (tmp_path / directory / "text.h").write_text(f'#define TEXT "is-{text}"\n')

        outcome = box.invoke("run", "--module", "driver", "grep -ao 'is-[a-z]*' driver.ko")

        assert outcome.out == f"is-{text}\n", outcome.err


def test_a_reproducers_header_outside_its_directory(box, tmp_path):
    box.build()
    box.write("repro/repro.c", f'#include "{tmp_path}/status.h"\nint main() {{ return STATUS; }}\n')

    for status in 5, 6:
        (tmp_path / "status.h").write_text(f"#define STATUS {status}\n")

        assert box.invoke("run", "--compile", "repro/repro.c", "./repro").status == status
