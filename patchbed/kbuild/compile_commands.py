"""A compile_commands.json for clangd, which names the user's own files."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from patchbed import doctor, process
from patchbed.errors import BadInput
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.toolchain import Toolchain

NAME = "compile_commands.json"
# Of what clang makes of flags and a config that are gcc's.
QUIET = (
    "-Wno-unknown-warning-option",
    "-Wno-ignored-optimization-argument",
    "-Wno-duplicate-decl-specifier",
)
REFUSED = re.compile(r"error: (?:unknown argument:?|unsupported option|unknown target ABI) '(.*?)'")


def of(kernel: Build, builder: Builder) -> tuple[Path, list[dict[str, Any]]]:
    """The top of the tree that the commands are for, and the commands.

    The generated headers stay in the cache's object tree.
    """
    if kernel.trust.sandboxed:
        raise BadInput("the tree is not trusted, so its commands are not handed to your editor")
    tree = kernel.require_tree()
    clang = Toolchain(kernel.toolchain.arch, llvm=True).cc
    doctor.require([doctor.clang()])
    with builder.configured(kernel.target, tree) as kbuild:
        builder.compile(kbuild)
        kbuild.make(NAME)
        entries = json.loads(kbuild.files.read(NAME))
    top = tree.user_folders[0] if tree.user_folders else kbuild.source
    lines = {entry["file"]: shlex.split(entry["command"]) for entry in entries}
    target = f"--target={kernel.toolchain.arch.triple}"
    refused = _refused(clang, target, {word for words in lines.values() for word in words})

    def in_users_tree(word: str) -> str:
        """kbuild runs one folder below the top."""
        return re.sub(r"^(-I)?\.\.(?=/|$)", lambda found: f"{found[1] or ''}{top}", word)

    commands = []
    for file, (_wrapper, _compiler, *words) in lines.items():
        kept = (word for word in words if word not in refused and not word.startswith("-Wp,-M"))
        generated = Path(file).is_relative_to(kbuild.objects)
        commands.append(
            {
                "directory": str(kbuild.objects),
                "file": file if generated else str(top / Path(file).relative_to(kbuild.source)),
                "arguments": [clang, target, *map(in_users_tree, kept), *QUIET],
            }
        )
    return top, commands


def _refused(clang: str, target: str, words: Iterable[str]) -> set[str]:
    """gcc's own flags, over which clangd would mark every file."""
    flags = sorted(word for word in words if word.startswith(("-f", "-m")))
    try:
        process.run([clang, target, "-fsyntax-only", "-ferror-limit=0", "-xc", *flags, "/dev/null"])
    except process.CommandFailed as failure:
        names = set(REFUSED.findall(failure.stderr))
        return {flag for flag in flags if names & {flag, *re.split(r"(?<==)", flag)}}
    return set()
