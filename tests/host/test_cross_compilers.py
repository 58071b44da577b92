"""Debian's gcc for another architecture, from a small archive in a folder."""

import os
import subprocess
from pathlib import Path

import archives
import pytest
from test_tree_tools import package

from patchbed import sandbox
from patchbed.debian import compilers
from patchbed.debian.archive import Archive
from patchbed.errors import HostError
from patchbed.progress import SILENT
from patchbed.trust import Trust

TRIPLE = "vax-linux-gnu"
# Like gcc, it starts a program that it finds from argv[0], and that needs a library of its suite.
DRIVER = r"""
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char cc1[4096];
    sprintf(cc1, "%s/../libexec/gcc-cross/vax-linux-gnu/1/cc1", dirname(argv[0]));
    return execv(cc1, argv);
}
"""
CC1 = '#include <stdio.h>\nint isl(void);\nint main(void) { printf("%d", isl()); }'


def compiled(path, source, *flags):
    subprocess.run(["gcc", "-xc", "-", *flags, "-o", path], input=source.encode(), check=True)
    return path


@pytest.fixture
def archive(box, tmp_path, signer):
    """Only the older of its two suites has the compiler."""
    libraries = f"usr/lib/{os.uname().machine}-linux-gnu"
    loader = next(Path("/", libraries).glob("ld-linux-*"))
    libc = {path.relative_to("/"): path for path in (loader, loader.with_name("libc.so.6"))}
    isl = compiled(tmp_path / "libfake.so", "int isl(void) { return 42; }", "-shared")
    cc1 = compiled(tmp_path / "cc1", CC1, f"-L{tmp_path}", "-lfake")
    driver = compiled(tmp_path / "driver", DRIVER)
    files = {f"usr/bin/{TRIPLE}-{name}": driver for name in compilers.REQUIRED}
    files |= {f"usr/libexec/gcc-cross/{TRIPLE}/1/cc1": cc1, f"{libraries}/libfake.so": isl}
    for suite in compilers.SUITES:
        (folder := tmp_path / "debian" / suite).mkdir(parents=True)
        index = package(folder, "libc6", libc)
        if suite == compilers.SUITES[-1]:
            index += package(folder, f"gcc-{TRIPLE}", files, "Depends: libc6\n")
        archives.write_suite(tmp_path / "debian", suite, index, signer)
    return Archive(f"copy://{tmp_path}/debian", str(signer.keyring))


def test_the_programs_that_gcc_starts_get_their_own_libraries_in_the_sandbox(archive):
    entry = compilers.fetch(TRIPLE, archive, SILENT)

    command, stranger = [entry / f"bin/{TRIPLE}-gcc"], Trust(strangers=("someone",))
    assert sandbox.run_script(command, cwd=Path("/usr"), trust=stranger, read=[entry]) == "42"


def test_an_architecture_that_debian_lacks_is_the_hosts_fault(archive):
    with pytest.raises(HostError, match="gcc-pdp11-linux-gnu cannot be had"):
        compilers.fetch("pdp11-linux-gnu", archive, SILENT)
