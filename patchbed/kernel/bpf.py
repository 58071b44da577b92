"""Compiling BPF programs against a kernel's own types and helper numbers."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchbed import cache, process, sandbox
from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.kernel.image import Kernel
from patchbed.process import CommandFailed
from patchbed.toolchain import llvm_suffix, version


class CompileError(BadInput):
    pass


def headers(kernel: Kernel) -> Path:
    """A folder with vmlinux.h, bpf/*.h and uapi/linux/bpf.h."""

    def fill(entry: Path) -> None:
        inputs = kernel.path / "bpf"
        shutil.copytree(inputs, entry / "bpf")
        (entry / "uapi/linux").mkdir(parents=True)
        shutil.copy(inputs / "bpf.h", entry / "uapi/linux")
        describe = ["python3", "bpf_doc.py", "--header", "--filename", "bpf.h"]
        helpers = sandbox.run_script(describe, cwd=inputs, confined=kernel.confined)
        (entry / "bpf/bpf_helper_defs.h").write_text(helpers)
        types = process.run(["bpftool", "btf", "dump", "file", kernel.vmlinux, "format", "c"])
        (entry / "vmlinux.h").write_text(types)

    return cache.entry("bpf-headers", cache.digest(kernel.path.name), fill)


def compile_object(
    kernel: Kernel, source: Path, defines: Mapping[str, object] = {}, flags: Sequence[str] = ()
) -> Path:
    clang = f"clang{llvm_suffix()}"
    command = [
        *(clang, "--target=bpf", "-mcpu=v3", "-O2", "-g", "-Wall"),
        *("-nostdlibinc", "-isystem", str(headers(kernel))),  # Never the host's headers.
        f"-D__TARGET_ARCH_{ARCHES[kernel.arch].srcarch}",
        *(f"-D{name}={value}" for name, value in defines.items()),
        *flags,
        str(source.resolve()),
    ]

    def fill(entry: Path) -> None:
        process.run([*command, "-c", "-o", entry / "program.bpf.o"])

    try:
        # Preprocessed, the text shows an edit to any header. As written, it is in the debug info.
        key = cache.digest(
            command, version(clang), source.read_bytes(), process.run([*command, "-E"])
        )
        return cache.entry("bpf-objects", key, fill) / "program.bpf.o"
    except CommandFailed as error:
        raise CompileError(f"{source.name} does not compile for {kernel}\n{error.stderr}") from None
