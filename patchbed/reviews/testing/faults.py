"""Small faults to plant in C code, for mutation testing. Line numbers stay the same."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

NOT_CODE = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|^#[^\n]*""", re.S | re.M
)
CONDITION = re.compile(r"\b(?:if|while) \(")
BOUND = re.compile(r"(?<=\s)[<>]=?(?=\s)")
OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
ACTION = re.compile(
    r"""
    [;{}):]\s*\n\t+(?:else\s+)?
    (   (?!(?:if|for|while|switch|return|sizeof)\b)[*\w][\w.>\[\]-]*
        (?:\(|\ [-+|&]?=\ |\+\+|--)[^;{}]*  # A call or an assignment, but no declaration.
    );
    """,
    re.VERBOSE,
)
EARLY_EXIT = re.compile(r"\)\n\t+((?:return|goto|break|continue)\b[^;]*);")


@dataclass(frozen=True)
class Fault:
    line: int
    description: str
    source: str  # the whole file, with the fault in it


def find(source: str) -> Iterator[Fault]:
    code = NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source)

    def fault(start: int, end: int, replacement: str, description: str) -> Fault:
        line = source.count("\n", 0, start) + 1
        return Fault(line, description, source[:start] + replacement + source[end:])

    for found in CONDITION.finditer(code):
        start = found.end()
        if end := _closing_parenthesis(code, start):
            yield fault(start, end, f"!({source[start:end]})", "the condition flipped")
    for found in BOUND.finditer(code):
        other = OFF_BY_ONE[found[0]]
        yield fault(*found.span(), other, f"{found[0]} made {other}")
    for pattern in (ACTION, EARLY_EXIT):
        position = 0
        while statement := pattern.search(code, position):
            position = statement.end(1)  # The next match begins with this statement's semicolon.
            nothing = "(void)0" + "\n" * statement[1].count("\n")
            yield fault(*statement.span(1), nothing, "the statement dropped")


def _closing_parenthesis(code: str, start: int) -> int | None:
    depth = 1
    for found in re.compile(r"[()]").finditer(code, start):
        depth += 1 if found[0] == "(" else -1
        if not depth:
            return found.start()
    return None
