"""Which lines of a source file are code, and the #if branch that each of them is in."""

import ast
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

COMMENT_OR_LITERAL = re.compile(
    r"""(/\*.*?\*/|//[^\n]*)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif|error)\b(.*)", re.DOTALL)
ASSEMBLER_COMMENT = re.compile(r"\s*#(?!\s*(define|undef|include|pragma)\b)")
MOST_CHANGES = 3  # How many options are changed together in the search for a branch's config.

Config = Mapping[str, str]  # By the option's name, without CONFIG_. What is missing is off.


@dataclass(frozen=True)
class Branch:
    """The lines between two directives of one conditional, such as #else and #endif."""

    lines: range
    conditions: tuple[str, ...]  # All must hold. Those of the enclosing branches come first.

    def ruled_out_by(self, config: Config | None) -> bool:
        """With None: whether every config rules it out, as with `#if 0`."""
        return False in self._values(config)

    def config_changes(self, config: Config) -> Iterator[dict[str, str]]:
        """The changes to a config that would select this branch, smallest first."""
        names = dict.fromkeys(re.findall(r"\bCONFIG_(\w+)", " ".join(reversed(self.conditions))))
        opposites = {"y": "n", "n": "y", "m": "ny"}
        single = [(name, to) for name in names for to in opposites.get(config.get(name, "n"), "")]
        now = self._values(config)
        found: list[set[tuple[str, str]]] = []
        for size in range(1, MOST_CHANGES + 1):
            for change in itertools.combinations(single[:12], size):
                values = self._values({**config, **dict(change)})
                helps = any(old != new and not old for old, new in zip(now, values, strict=True))
                if helps and False not in values and not any(less <= {*change} for less in found):
                    found.append({*change})
                    yield dict(change)

    def _values(self, config: Config | None) -> list[bool | None]:
        return [evaluate(condition, config) for condition in self.conditions]


def without_comments(text: str) -> str:
    """Every line keeps its number."""
    return COMMENT_OR_LITERAL.sub(
        lambda found: re.sub(r"[^\n]+", " ", found[0]) if found[1] else found[0], text
    )


def code_lines(file: str, text: str) -> dict[int, Branch | None]:
    """By line number, the innermost branch. None: it is compiled whenever the file is.

    Comments are not code, nor is what no config can compile: `#if 0` blocks and #error.
    """
    code: dict[int, Branch | None] = {}
    open_ifs: list[_OpenIf] = []

    def end_branch(number: int) -> None:
        conditions = tuple(condition for each in open_ifs for condition in each.conditions)
        branch = Branch(range(open_ifs[-1].start, number), conditions)
        if not branch.ruled_out_by(None):
            code.update(dict.fromkeys(open_ifs[-1].code, branch))

    for numbers, line in _logical_lines(without_comments(text)):
        directive = None if file.endswith(".rs") else DIRECTIVE.match(line)
        if not directive:
            if not line.strip() or (file.endswith(".S") and ASSEMBLER_COMMENT.match(line)):
                continue
            if open_ifs:
                open_ifs[-1].code += numbers
            else:
                code.update(dict.fromkeys(numbers))
            continue
        keyword, rest = directive[1], " ".join(directive[2].split())
        condition = {"ifdef": f"defined({rest})", "ifndef": f"!defined({rest})"}.get(keyword, rest)
        if keyword.startswith("if"):
            open_ifs.append(_OpenIf(numbers.stop, [condition], []))
        elif keyword in ("elif", "else", "endif") and open_ifs:
            end_branch(numbers.start)
            *earlier, last = open_ifs.pop().conditions
            if keyword != "endif":
                own = [condition] if keyword == "elif" else []
                open_ifs.append(_OpenIf(numbers.stop, [*earlier, f"!({last})", *own], []))
        if "if" in keyword and keyword != "endif" and evaluate(condition, None) is None:
            code.update(dict.fromkeys(numbers))
    for unterminated in open_ifs:
        code.update(dict.fromkeys(unterminated.code))
    return code


@dataclass
class _OpenIf:
    """The branch that is being read, of a conditional whose #endif is still to come."""

    start: int
    conditions: list[str]
    code: list[int]


def _logical_lines(text: str) -> Iterator[tuple[range, str]]:
    """Lines that end in a backslash are joined with the next."""
    start, parts = 1, []
    for number, line in enumerate([*text.replace("\r\n", "\n").split("\n"), ""], start=1):
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield range(start, number + 1), " ".join(parts)
            start, parts = number + 1, []


def evaluate(condition: str, config: Config | None) -> bool | None:
    """The value of an #if's condition, or None if the config alone does not decide it."""
    python = re.sub(r"\bdefined\s+(\w+)", r"defined(\1)", condition)
    python = re.sub(r"!(?!=)", " not ", python).replace("&&", " and ").replace("||", " or ")
    try:
        return _evaluate(ast.parse(python.strip(), mode="eval").body, config)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # It is C that Python lacks.
        return None


def _evaluate(node: ast.expr, config: Config | None) -> bool | None:
    match node:
        case ast.Constant(int(number)):
            return bool(number)
        case ast.UnaryOp(ast.Not(), operand):
            value = _evaluate(operand, config)
            return None if value is None else not value
        case ast.BoolOp(operator, operands):
            values = [_evaluate(operand, config) for operand in operands]
            decisive = isinstance(operator, ast.Or)
            return decisive if decisive in values else None if None in values else not decisive
        case ast.Call(ast.Name(test), [ast.Name(macro)]) if config is not None:
            return _test_option(test, macro, config)
    return None


def _test_option(test: str, macro: str, config: Config) -> bool | None:
    if (name := macro.removeprefix("CONFIG_")) == macro:
        return None
    value = config.get(name, "n")
    as_module = name.endswith("_MODULE") and config.get(name.removesuffix("_MODULE")) == "m"
    return {
        "defined": value not in ("n", "m") or as_module,
        "IS_ENABLED": value in ("y", "m"),
        "IS_BUILTIN": value == "y",
        "IS_MODULE": value == "m",
        "IS_REACHABLE": None if value == "m" else value == "y",
    }.get(test)
