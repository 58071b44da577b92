"""Compiling BPF programs against a kernel's own types and helper numbers."""

import functools
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchbed import cache, fingerprints, gate, process, sandbox, steps
from patchbed.arch import ARCHES
from patchbed.errors import BadInput
from patchbed.kbuild import ccache, elf, includes
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import environment
from patchbed.process import CommandFailed
from patchbed.steps import Unkeyed
from patchbed.toolchain import bpftool, llvm_suffix
from patchbed.trust import Trust

# `struct inner;` as a member, which embeds that struct. Linux has these since 6.19.
UNNAMED_MEMBER = re.compile(rb"\t(?:struct|union) \w+;\n")
OBJECT, COMPLAINT = "program.bpf.o", "complaint"


class CompileError(BadInput):
    pass


def headers(kernel: Build) -> Path:
    """Return a folder with vmlinux.h, bpf/*.h and uapi/linux/bpf.h."""
    if not (kernel.path / "bpf/bpf.h").exists():
        raise CompileError(f"the tree of {kernel} has no BPF headers")
    return _headers(_interface(kernel.path), kernel.trust, Unkeyed(kernel))


@steps.cached("bpf-headers", tools=["bpftool"])
def _headers(entry: Path, interface: str, trust: Trust, example: Unkeyed[Build]) -> None:
    """Every kernel with that `interface` has the same headers as the `example`."""
    inputs = example.value.path / "bpf"
    shutil.copytree(inputs, entry / "bpf")
    (entry / "uapi/linux").mkdir(parents=True)
    shutil.copy(inputs / "bpf.h", entry / "uapi/linux")
    (entry / "bpf/bpf_helper_defs.h").write_text(declare_helpers(inputs, trust))
    (entry / "vmlinux.h").write_text(dump_types(example.value, "format", "c"))


def dump_types(kernel: Build, *options: str) -> str:
    """Return what `bpftool btf dump` prints for the kernel."""
    command: process.Command = [bpftool() or "bpftool", "btf", "dump", "file", kernel.vmlinux]
    return sandbox.run_script([*command, *options], cwd=kernel.path, trust=kernel.trust)


def declare_helpers(folder: Path, trust: Trust) -> str:
    """Return the text of bpf_helper_defs.h, from the bpf_doc.py and bpf.h in a folder."""
    command = ["python3", "bpf_doc.py", "--header", "--filename", "bpf.h"]
    return sandbox.run_script(command, cwd=folder, trust=trust)


@functools.cache
def _interface(entry: Path) -> str:
    """A digest of a kernel's BTF and BPF headers. Most edits to a kernel do not change it."""
    types = elf.btf_digest((entry / "vmlinux").open("rb"))
    return cache.digest(types, cache.digest_files(entry / "bpf"))


@functools.cache
def _dialect(include: Path) -> tuple[str, ...]:
    """The flags that vmlinux.h needs. Without them, clang leaves unnamed members out."""
    if UNNAMED_MEMBER.search((include / "vmlinux.h").read_bytes()):
        return "-fms-extensions", "-Wno-microsoft-anon-tag"
    return ()


def compile_object(
    kernel: Build, source: Path, defines: Mapping[str, object] = {}, flags: Sequence[str] = ()
) -> Path:
    """Compile the user's program, and return its object in the cache."""
    clang, source, include = f"clang{llvm_suffix()}", source.resolve(), headers(kernel)
    options = [
        f"-D__TARGET_ARCH_{ARCHES[kernel.arch].srcarch}",
        *_dialect(include),
        *(f"-D{name}={value}" for name, value in defines.items()),
        *flags,
    ]
    with gate.scratch() as scratch:
        output = scratch.root / OBJECT
        command = [
            *(clang, "--target=bpf", "-mcpu=v3", "-O2", "-g", "-Wall"),
            *("-nostdlibinc", "-isystem", str(include)),  # Never the host's headers.
            *(*options, str(source), "-c", "-o", str(output)),
        ]
        if kernel.trust.sandboxed:
            # The tree's headers can #include or .incbin whatever the compiler can read. So it sees
            # only the files of this program, and not ccache, which has the user's other programs.
            read = [include, *includes.of(source, clang, options)]
            command = sandbox.wrap(command, read=read, write={output.parent: output.parent})
        else:
            command = ["ccache", *command]
        try:
            process.run(
                command, env=environment(kernel.trust) | ccache.EXACT, limits=process.SCRIPT
            )
        except CommandFailed as error:
            raise CompileError(
                f"{source.name} does not compile for {kernel}\n{error.stderr}"
            ) from None
        code = scratch.read(output.name)
    return _stored(code) / OBJECT


def compile_shipped(kernel: Build, source: Path) -> Path:
    """Like compile_object(), for one of ours. It includes nothing from other folders."""
    clang = fingerprints.of_tool(f"clang{llvm_suffix()}")
    inputs = steps.Content(source.parent), source.name, headers(kernel), str(kernel), clang
    if (entry := _shipped(*inputs, Unkeyed(kernel))).joinpath(COMPLAINT).exists():
        raise CompileError((entry / COMPLAINT).read_text())
    return entry / OBJECT


@steps.cached("bpf-objects")
def _shipped(
    entry: Path,
    folder: steps.Content,
    name: str,
    include: Path,
    description: str,
    clang: object,
    example: Unkeyed[Build],
) -> None:
    """Every kernel with those headers and that `description` gives the same as the `example`."""
    try:
        shutil.copy(compile_object(example.value, folder.path / name), entry)
    except CompileError as error:
        if not re.search(r":\d+: (fatal )?error: ", str(error)):  # It may have been killed.
            raise
        (entry / COMPLAINT).write_text(str(error))


@steps.cached("bpf-objects")
def _stored(entry: Path, code: bytes) -> None:
    (entry / OBJECT).write_bytes(code)
