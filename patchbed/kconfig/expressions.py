"""Kconfig's expressions, as trees."""

import functools
import re
from collections import deque
from dataclasses import dataclass

MACRO = "$"  # stands for any $(...), whose value only Kconfig knows
COMPARISONS = "=", "!=", "<", "<=", ">", ">="
TOKEN = re.compile(r"""&&|\|\||[!<>]=|[!=<>()$]|"[^"]*"|'[^']*'|[\w-]+""")
INNERMOST_MACRO = re.compile(r"\$\([^()]*\)")


@dataclass(frozen=True)
class Operation:
    operator: str  # !, &&, || or a comparison
    operands: tuple["Expression", ...]


Expression = Operation | str  # A string is a symbol, a constant or MACRO.


@functools.cache
def parse(text: str) -> Expression:
    """An empty condition holds. What Kconfig would refuse gives some tree all the same."""
    while (simpler := INNERMOST_MACRO.sub(MACRO, text)) != text:
        text = simpler
    return _joined("||", deque(TOKEN.findall(text) or ["y"]))


def _joined(operator: str, tokens: deque[str]) -> Expression:
    operand = functools.partial(_joined, "&&") if operator == "||" else _term
    operands = [operand(tokens)]
    while tokens and tokens[0] == operator:
        tokens.popleft()
        operands.append(operand(tokens))
    return Operation(operator, tuple(operands)) if operands[1:] else operands[0]


def _term(tokens: deque[str]) -> Expression:
    token = _take(tokens)
    if token == "!":
        return Operation("!", (_term(tokens),))
    if token == "(":
        inner = _joined("||", tokens)
        _take(tokens)
        return inner
    if tokens and tokens[0] in COMPARISONS:
        return Operation(tokens.popleft(), (token, _take(tokens)))
    return token


def _take(tokens: deque[str]) -> str:
    return tokens.popleft() if tokens else "n"
