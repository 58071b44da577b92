"""Compile device trees as kbuild does: with cpp, dtc and fdtoverlay."""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PREFIXES = "scripts/dtc/include-prefixes"
CPP = "gcc", "-E", "-nostdinc", "-I", PREFIXES, "-undef", "-D__DTS__", "-x", "assembler-with-cpp"

request = json.load(sys.stdin)


def make(board: dict[str, Any], scratch: Path) -> dict[str, str]:
    printed: list[str] = []

    def run(*command: str | Path) -> bool:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        printed.append(done.stderr)
        return not done.returncode

    def compile_part(source: str, flags: list[str], blob: Path) -> bool:
        expanded, original = blob.with_suffix(".tmp"), Path(source)
        if source in request["texts"]:
            original = blob.with_suffix(".dts")
            original.write_text(f'#line 1 "{source}"\n{request["texts"][source]}')
        folders = f"-i{Path(source).parent}", f"-i{PREFIXES}"
        dtc = f"{request['programs']}/dtc", f"-o{blob}", "-b", "0", *folders, *request["flags"]
        return run(*CPP, "-o", expanded, original) and run(*dtc, *flags, expanded)

    parts = {scratch / f"{number}.dtb": part for number, part in enumerate(board["parts"])}
    result = next(iter(parts))
    made = all(compile_part(part["source"], part["flags"], blob) for blob, part in parts.items())
    if made and len(parts) > 1:
        result = scratch / "all.dtb"
        made = run(f"{request['programs']}/fdtoverlay", "-o", result, "-i", *parts)
    output = re.sub(rf"{scratch}/(\d+)\.\w+", lambda at: name_of(board, at), "".join(printed))
    output = re.sub(r"[\w./+,-]+(?=:\d)", lambda path: real(path[0]), output)
    return {
        "blob": base64.b64encode(result.read_bytes()).decode() if made else "",
        "output": output,
    }


def name_of(board: dict[str, Any], temporary: re.Match[str]) -> str:
    return re.sub(r"\.dts(o?)$", r".dtb\1", board["parts"][int(temporary[1])]["source"])


def real(path: str) -> str:
    """Name a file as the tree does, and not by way of include-prefixes."""
    return os.path.relpath(os.path.realpath(path)) if Path(path).exists() else path


answer = {}
for one in request["boards"]:
    with tempfile.TemporaryDirectory() as folder:
        answer[one["name"]] = make(one, Path(folder))
print(json.dumps(answer))
