"""Compiling BPF programs against a kernel's own types and helper numbers."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from patchbed import cache, process
from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.kernel.image import Kernel
from patchbed.kernel.toolchain import llvm_suffix, version
from patchbed.process import CommandFailed


class CompileError(BadInput):
    pass


def headers(kernel: Kernel) -> Path:
    """A folder with vmlinux.h and bpf/*.h."""

    def fill(entry: Path) -> None:
        inputs = kernel.path / "bpf"
        shutil.copytree(inputs, entry / "bpf")
        describe = ["--header", "--filename", str(inputs / "bpf.h")]
        helpers = process.run([sys.executable, inputs / "bpf_doc.py", *describe])
        (entry / "bpf/bpf_helper_defs.h").write_text(helpers)
        types = process.run(["bpftool", "btf", "dump", "file", kernel.vmlinux, "format", "c"])
        (entry / "vmlinux.h").write_text(types)

    return cache.entry("bpf-headers", kernel.path.name, fill)


def compile_object(kernel: Kernel, source: Path, defines: Mapping[str, object] = {}) -> Path:
    """Compile a C file, which may include the headers in and below its own folder."""
    clang = f"clang{llvm_suffix()}"
    flags = [
        *("--target=bpf", "-mcpu=v3", "-O2", "-g", "-Wall"),
        f"-D__TARGET_ARCH_{ARCHES[kernel.arch].srcarch}",
        *(f"-D{name}={value}" for name, value in defines.items()),
    ]

    def fill(entry: Path) -> None:
        include, output = headers(kernel), entry / "program.bpf.o"
        try:
            process.run([clang, *flags, "-isystem", include, "-c", source, "-o", output])
        except CommandFailed as error:
            raise CompileError(
                f"{source.name} does not compile for {kernel}\n{error.stderr}"
            ) from None

    inputs = source.read_bytes(), cache.digest_files(source.parent, "**/*.h")
    key = cache.digest(kernel.path.name, version(clang), flags, inputs)
    return cache.entry("bpf-objects", key, fill) / "program.bpf.o"
