"""What dt_binding_check does to each binding alone, and the source of its examples."""

# mypy: disable-error-code="import-not-found, import-untyped"
import contextlib
import io
import json
import re
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

import dtschema
import ruamel.yaml
from dtschema import doc_validate, extract_example
from yamllint import linter
from yamllint.config import YamlLintConfig

CONFIG = Path("Documentation/devicetree/bindings/.yamllint")
STYLE = "scripts/dtc/dt-check-style"
MOST_LINES, MOST_COLUMNS = 10, 600

errors: list[dict[str, object]] = []
complaints: list[dict[str, object]] = []
examples: dict[str, str] = {}


def output_of(program: Callable[[], object], *arguments: str) -> str:
    sys.argv[1:] = arguments
    printed = io.StringIO()
    with (
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
        contextlib.suppress(SystemExit),
    ):
        program()
    return printed.getvalue().replace(f"{Path.cwd()}/", "")


def complain(file: str, output: str) -> None:
    for message in re.findall(r"^\S.*(?:\n\t.*)*", output, re.MULTILINE):
        place = re.match(rf"{re.escape(file)}:(?:(\d+):)?(?:\d+:)? *", message)
        lines = message[place.end() if place else 0 :].splitlines()[:MOST_LINES]
        text = "\n".join(shortened(line) for line in lines)
        complaints.append({"text": text, "file": file, "line": int((place and place[1]) or 0)})


def shortened(line: str) -> str:
    half = MOST_COLUMNS // 2
    return line if len(line) <= MOST_COLUMNS else f"{line[:half]} [...] {line[-half:]}"


def check(file: str) -> None:
    try:
        dtschema.DTSchema(file, line_numbers=True)
    except (ruamel.yaml.YAMLError, TypeError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = mark.line + 1 if mark else 0
        errors.append({"text": f"syntax error: {problem}", "file": file, "line": line})
        return
    if CONFIG.exists():
        for one in linter.run(Path(file).read_text(), YamlLintConfig(file=str(CONFIG))):
            complaints.append(
                {"text": f"[{one.level}] {one.message}", "file": file, "line": one.line}
            )
    try:
        complain(file, output_of(doc_validate.main, "--line-number", file))
        examples[file] = output_of(extract_example.main, file)
    except Exception as error:  # These crash on a binding that lacks such a key as $schema.
        errors.append({"text": f"dtschema cannot load it: {error!r}", "file": file})
        return
    if Path(STYLE).exists():
        complain(file, output_of(lambda: runpy.run_path(STYLE, run_name="__main__"), file))


for name in json.load(sys.stdin):
    check(name)
print(json.dumps([{"errors": errors, "complaints": complaints}, examples]))
