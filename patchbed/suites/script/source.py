"""From a script's file to a BPF object."""

import re
from pathlib import Path

from patchbed.errors import BadInput, unknown
from patchbed.kbuild import bpf
from patchbed.kbuild.kernel import Build
from patchbed.workspace import GUEST_TOOLS
from pbguest.record.plan import HELPERS

MAX_SCRIPT_BYTES = 16 << 20
INCLUDE = GUEST_TOOLS / "include"


def read(script: Path, kernel: Build) -> bytes:
    """The object, compiled first if this is a C file."""
    if not script.is_file():
        raise BadInput(f"there is no script {script}")
    if script.stat().st_size > MAX_SCRIPT_BYTES:
        raise BadInput(f"{script} is larger than the limit of {MAX_SCRIPT_BYTES >> 20} MiB")
    if script.suffix.lower() != ".c":
        return script.read_bytes()

    major, minor, patch = kernel.version
    defines = {"LINUX_VERSION_CODE": major << 16 | minor << 8 | min(patch, 255)}
    flags = ["-x", "c", f"-I{INCLUDE}", "-include", str(INCLUDE / "prelude.h")]
    try:
        return bpf.compile_object(kernel, script, defines, flags).read_bytes()
    except bpf.CompileError as error:
        if missing := re.search(r"declar\w+ (?:of )?function '(\w+)'", str(error)):
            raise BadInput(f"{error}\n{_hint(missing[1], kernel)}") from None
        raise


def _hint(function: str, kernel: Build) -> str:
    declared = (bpf.headers(kernel) / "bpf/bpf_helper_defs.h").read_text()
    known = {*re.findall(r"(bpf_\w+)\)\(", declared), "bpf_printk"}
    known |= {f"ubpf_{name}" for name in HELPERS}
    if function in known:
        return f"{function} needs #include <patchbed.h>"
    return str(unknown("helper", function, known))
