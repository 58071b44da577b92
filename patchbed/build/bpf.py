"""Compiling BPF programs against a kernel's own types and helper numbers."""

import functools
import hashlib
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchbed import cache, process, sandbox
from patchbed.arch import ARCHES
from patchbed.build.kernel import Build
from patchbed.build.make import environment
from patchbed.errors import BadInput
from patchbed.process import CommandFailed
from patchbed.toolchain import llvm_suffix


class CompileError(BadInput):
    pass


def headers(kernel: Build) -> Path:
    """A folder with vmlinux.h, bpf/*.h and uapi/linux/bpf.h."""

    def fill(entry: Path) -> None:
        inputs = kernel.path / "bpf"
        shutil.copytree(inputs, entry / "bpf")
        (entry / "uapi/linux").mkdir(parents=True)
        shutil.copy(inputs / "bpf.h", entry / "uapi/linux")
        helpers = declare_helpers(inputs, confined=kernel.confined)
        (entry / "bpf/bpf_helper_defs.h").write_text(helpers)
        types = process.run(["bpftool", "btf", "dump", "file", kernel.vmlinux, "format", "c"])
        (entry / "vmlinux.h").write_text(types)

    return cache.entry("bpf-headers", _interface(kernel.path), fill)


def declare_helpers(folder: Path, *, confined: bool) -> str:
    """What the bpf_doc.py in a folder makes of the bpf.h beside it."""
    command = ["python3", "bpf_doc.py", "--header", "--filename", "bpf.h"]
    return sandbox.run_script(command, cwd=folder, confined=confined)


@functools.cache
def _interface(entry: Path) -> str:
    """Most edits to a kernel leave this alone, and so no program need be compiled again."""
    from elftools.elf.elffile import ELFFile

    with (entry / "vmlinux").open("rb") as file:
        section = ELFFile(file).get_section_by_name(".BTF")
        types = section and hashlib.sha256(section.data()).digest()
    return cache.digest(types, cache.digest_files(entry / "bpf"))


def compile_object(
    kernel: Build, source: Path, defines: Mapping[str, object] = {}, flags: Sequence[str] = ()
) -> Path:
    command = [
        *(f"clang{llvm_suffix()}", "--target=bpf", "-mcpu=v3", "-O2", "-g", "-Wall"),
        *("-nostdlibinc", "-isystem", str(headers(kernel))),  # Never the host's headers.
        f"-D__TARGET_ARCH_{ARCHES[kernel.arch].srcarch}",
        *(f"-D{name}={value}" for name, value in defines.items()),
        *flags,
        str(source.resolve()),
    ]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "program.bpf.o")
        try:
            process.run(["ccache", *command, "-c", "-o", output], env=environment(confined=False))
        except CommandFailed as error:
            raise CompileError(
                f"{source.name} does not compile for {kernel}\n{error.stderr}"
            ) from None

        def fill(entry: Path) -> None:
            shutil.copy(output, entry)

        return cache.entry("bpf-objects", cache.digest(output.read_bytes()), fill) / output.name
