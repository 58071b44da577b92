"""After changes that kbuild does not track, Linux equals a clean build with no cache."""

import dataclasses
import filecmp
import os
import pickle
import random
import shutil
import subprocess
import sys

import pytest
from test_relink import sections

from patchbed.kbuild import selection
from patchbed.kbuild.builder import Builder
from patchbed.progress import SILENT
from patchbed.workflows.bench.plain import PlainMake
from patchbed.workspace import Workspace

pytestmark = pytest.mark.long

SEED = 25
SOURCE, DATA = "kernel/ksysfs.c", "kernel/staleness.bin"
# It reads a header that can be hidden, data that only the assembler sees, and a file outside.
READER = """
#include <linux/staleness.h>
#include "{outside}"
const char staleness_text[] = STALENESS_HEADER " " STALENESS_OUTSIDE;
asm(".pushsection .rodata; .incbin \\"{data}\\"; .popsection");
"""
BUILD = """
import pickle, sys
from patchbed.kbuild.builder import Builder
log, target, tree = pickle.load(sys.stdin.buffer)
Builder(log).build(target, tree)
"""


class Lab:
    def __init__(self, user):
        self.kernel = selection.selected(Workspace(user.root))
        self.home, self.tree, self.user = user.root.parent, self.kernel.tree, user
        self.builder = Builder(self.home / "build.log")
        self.nonce = os.urandom(4).hex()  # No cache has these kernels.
        (self.home / "outside.h").write_text('#define STALENESS_OUTSIDE "old-outside"\n')
        self.put("include/uapi/linux/staleness.h", '#define STALENESS_HEADER "old-header"\n')
        self.put(DATA, "old-data")
        reader = READER.format(outside=self.home / "outside.h", data=f"../{DATA}")
        self.append(SOURCE, f"{reader}/* {self.nonce} */\n")
        self.build()

    def put(self, name, text):
        with self.tree.repo.locked(SILENT):
            edited = self.tree.repo.with_file(self.tree.id, name, text)
        self.tree = dataclasses.replace(self.tree, id=edited)

    def append(self, name, text):
        self.put(name, self.tree.repo.read(self.tree.id, name) + text)

    def build(self):
        self.kernel = self.builder.build(self.kernel.target, self.tree)

    def link_script(self):
        self.append("scripts/Makefile.btf", "PAHOLE_FLAGS += --skip_encoding_btf_vars\n")

    def incbin(self):
        self.put(DATA, "new-data")

    def hiding_header(self):
        self.put("include/linux/staleness.h", '#define STALENESS_HEADER "new-header"\n')

    def outside_file(self):
        (header := self.home / "outside.h").write_text('#define STALENESS_OUTSIDE "new-outside"\n')
        os.utime(header, (10**9, 10**9))

    def kill_and_revert(self):
        """Kill a build while pahole encodes a type that the later trees do not have."""
        kept = self.tree
        self.append(SOURCE, "struct abandoned_type { int x; } abandoned;\n")
        self.builder.log.write_text("")
        with subprocess.Popen([sys.executable, "-c", BUILD], stdin=subprocess.PIPE) as build:
            build.stdin.write(pickle.dumps((self.builder.log, self.kernel.target, self.tree)))
            build.stdin.close()
            self.user.wait_for(lambda: "\n  BTF " in self.builder.log.read_text(), seconds=900)
            build.kill()
        self.tree = kept
        self.append(SOURCE, "/* Again. */\n")


def test_five_steps(other_user):
    lab = Lab(other_user)
    changes = [lab.incbin, lab.hiding_header, lab.outside_file, lab.kill_and_revert]
    random.Random(SEED).shuffle(changes)
    # The link script comes first. It empties the object tree, which would hide an earlier fault.
    for change in [lab.link_script, *changes]:
        print(change.__name__)
        change()
        lab.build()

    # Threads would number the types differently in each link.
    (pahole := lab.home / "pahole").write_text(
        '#!/bin/sh\nfor w; do shift; case $w in -j*) ;; *) set -- "$@" "$w";; esac; done\n'
        'exec pahole "$@"\n'
    )
    pahole.chmod(0o755)
    plain = PlainMake(lab.home / "linux", lab.kernel, (f"PAHOLE={pahole}",))
    plain.catch_up({"CCACHE_DISABLE": "1"})

    try:
        assert sections(lab.kernel.vmlinux) == sections(plain.objects / "vmlinux")
        maps = lab.kernel.path / "System.map", plain.objects / "System.map"
        assert filecmp.cmp(*maps, shallow=False)
        code = lab.kernel.vmlinux.read_bytes()
        assert (b"new-header new-outside" in code, b"new-data" in code) == (True, True)
    finally:
        shutil.rmtree(plain.linux)
