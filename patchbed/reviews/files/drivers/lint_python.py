"""Compile Python scripts without running them, and ask pyflakes about those that compile."""

# mypy: disable-error-code="import-not-found, import-untyped"
import ast
import json
import sys
import warnings
from pathlib import Path

from pyflakes import checker, messages

errors: list[dict[str, object]] = []
complaints: list[dict[str, object]] = []


def check(file: str) -> None:
    source = Path(file).read_bytes()
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            compile(source, file, "exec", dont_inherit=True)
    except SyntaxError as error:
        text = f"{type(error).__name__}: {error.msg}"
        errors.append({"text": text, "file": file, "line": error.lineno or 0})
        return
    found = [(one.lineno, f"{one.category.__name__}: {one.message}") for one in warned]
    for one in checker.Checker(ast.parse(source), file).messages:
        if not isinstance(one, messages.ImportStarUsage):  # It is said of every imported name.
            found.append((one.lineno, one.message % one.message_args))
    waived = {number for number, line in enumerate(source.splitlines(), 1) if b"noqa" in line}
    complaints.extend(
        {"text": text, "file": file, "line": line} for line, text in found if line not in waived
    )


for name in json.load(sys.stdin):
    check(name)
print(json.dumps({"errors": errors, "complaints": complaints}))
