"""Compiling device trees, and the examples of bindings, with the base's own dtc."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import gate, process, sandbox, steps
from patchbed.kbuild.builder import Builder
from patchbed.reviews import linters
from patchbed.reviews.files import toolbox
from patchbed.reviews.files.boards import Board
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree
from patchbed.suites.selftests import treefiles
from patchbed.trust import Trust

FOLDER = "scripts/dtc"
PARSER = f"{FOLDER}/dtc-parser.y"
# What kbuild passes with W=1, which the maintainers ask for.
FLAGS = "-Wno-unique_unit_address", "-Wunique_unit_address_if_enabled"
# Each leaves its program in $out. kbuild would want a config first.
RECIPES = {
    "dtc": """
        bison -o "$out/dtc-parser.tab.c" --defines="$out/dtc-parser.tab.h" -t -l dtc-parser.y
        flex -o "$out/dtc-lexer.lex.c" -L dtc-lexer.l
        gcc -DNO_YAML -I . -I libfdt -I "$out" -o "$out/program" "$out"/*.c \\
            $(ls *.c | grep -v -e ^fdt -e ^yaml)
    """,
    "fdtoverlay": 'gcc -I libfdt -o "$out/program" fdtoverlay.c util.c libfdt/*.c',
}
BUILD = """set -e; out=$(mktemp -d); trap 'rm -r "$out"' EXIT; {}\ncat "$out/program" """
PLACE = r"([^\s:]+):(\d+)[\d.:-]*"
MESSAGE = re.compile(
    rf"^(?:(?P<kind>(?:Lexical e|E)rror: ))?(?:{PLACE}:? |\S+\.dtbo?: )?(?P<text>\S.*)",
    re.MULTILINE,
)
WARNING = re.compile(r"[Ww]arning\b")
ERROR = re.compile(r"(fatal )?error\b|Failed to apply", re.IGNORECASE)
SUMMARY = re.compile(r"Unable to parse input tree|Input tree has errors|Syntax error parsing")


@dataclass(frozen=True)
class Compiled:
    blob: str  # in base64. It is empty if there is an error.
    output: str

    @property
    def warnings(self) -> list[Finding]:
        return [one for one in _messages(self.output) if WARNING.match(one.text)]

    @property
    def errors(self) -> list[Finding]:
        if self.blob:
            return []
        found = [one for one in _messages(self.output) if ERROR.match(one.text)]
        if not found:
            raise linters.failure("dtc", 1, self.output)
        return [one for one in found if not SUMMARY.search(one.text)] or found


def _messages(output: str) -> list[Finding]:
    return [
        Finding(f"{'error: ' if one['kind'] else ''}{one['text']}", one[2] or "", int(one[3] or 0))
        for one in MESSAGE.finditer(output)
    ]


def compile_boards(
    boards: Sequence[Board], tree: Tree, base: Tree, builder: Builder, texts: Mapping[str, str] = {}
) -> dict[str, Compiled]:
    """Compile some boards. `texts` has the sources that are not files of the tree."""
    if not boards:
        return {}
    driver = toolbox.Driver.of("compile_dts", toolbox.DTSCHEMA, builder)
    programs = _built(treefiles.export(base, [FOLDER]), base.trust, builder)
    with toolbox.checked_out(builder, tree, base, ()) as top:

        def compile_some(some: Sequence[Board]) -> dict[str, Compiled]:
            request = {"programs": programs, "flags": FLAGS, "boards": some, "texts": texts}
            kind = dict[str, Compiled]
            return driver.ask(request, kind, cwd=top, trust=tree.trust, read=[programs])

        shares = (boards[start : start + 8] for start in range(0, len(boards), 8))
        answers = toolbox.on_all_cores(compile_some, shares, builder)
    return {name: compiled for answer in answers for name, compiled in answer.items()}


@steps.cached("checks", tools=["gcc", "flex", "bison"])
def _built(entry: Path, sources: Path, trust: Trust, builder: Builder) -> None:
    with builder.progress.step("building the base's dtc"):
        for name, recipe in RECIPES.items():
            command = ["sh", "-c", BUILD.format(recipe)]
            try:
                program = sandbox.run_script(command, cwd=sources / FOLDER, trust=trust)
            except process.CommandFailed as error:
                raise linters.failure(f"building {name}", error.returncode, error.stderr) from None
            with gate.Directory(entry).create(name, 0o755) as file:
                file.write(os.fsencode(program))
