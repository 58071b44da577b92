"""Working out what else must change for Kconfig to grant an option.

This only proposes. Kconfig is asked again with the proposal, and has the last word.
"""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from patchbed.kconfig.expressions import MACRO, Expression, Operation, parse
from patchbed.kconfig.parsing import Kconfig

MODULE, BUILT_IN = 1, 2
LEVELS = {"n": 0, "m": MODULE, "y": BUILT_IN}
NEVER_ADDED = {"COMPILE_TEST"}  # It would offer most drivers, and a kernel that may not boot.
MAX_DEPTH = 20
COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# Options and their new values, dependencies first. Empty: nothing need change. None: no way.
Changes = dict[str, str] | None


def to_grant(
    name: str, value: str, kconfig: Kconfig, values: Mapping[str, str], fixed: Iterable[str] = ()
) -> Changes:
    """The fewest changes to `values` that were found. None of them is to an option in `fixed`."""
    modular = value == "m" and values.get("MODULES") == "y"
    solver = _Solver(kconfig, values, {*fixed, *NEVER_ADDED} - {name}, modular=modular)
    if value in ("m", "y"):
        return solver.turn_on(name, LEVELS[value])
    return _all([solver.show(name, MODULE), {name: value}])


class _Solver:
    def __init__(
        self, kconfig: Kconfig, values: Mapping[str, str], fixed: Set[str], *, modular: bool
    ) -> None:
        self._kconfig, self._values, self._fixed = kconfig, values, fixed
        self._known: dict[tuple[str, int], Changes] = {}
        self._modular = modular  # Only a module's dependencies become modules.
        self._depth = 0

    def turn_on(self, name: str, level: int) -> Changes:
        if not self._kconfig.is_tristate(name):
            level = MODULE  # A bool is y even if what it depends on is m.
        if self._level(name) >= level:
            return {}
        if name in self._fixed or self._depth > MAX_DEPTH:
            return None
        if (name, level) not in self._known:
            self._known[name, level] = None  # which ends a cycle
            self._depth += 1
            found = self._set(name, level) or fewest(filter(None, self._imply(name, level)))
            self._known[name, level] = found
            self._depth -= 1
        return self._known[name, level]

    def show(self, name: str, level: int) -> Changes:
        """What gives it a prompt."""
        return fewest(
            self._meet([*entry.conditions, *entry.prompt_conditions], level)
            for entry in self._kconfig.entries.get(name, ())
            if entry.prompt is not None
        )

    def _set(self, name: str, level: int) -> Changes:
        if self._fixed & {*self._kconfig.chosen_over(name, self._values)}:
            return None
        if not all(map(self._level, self._fixed & {*self._kconfig.selected_with(name)})):
            return None
        if not self._kconfig.is_tristate(name):
            return _all([self.show(name, MODULE), {name: "y"}])
        value = "m" if self._modular and level == MODULE else "y"
        return _all([self.show(name, LEVELS[value]), {name: value}])

    def _imply(self, name: str, level: int) -> Iterator[Changes]:
        """The ways to an option that cannot be set: its defaults, and what selects it."""
        for entry in self._kconfig.entries.get(name, ()):
            for default in entry.defaults:
                yield self._meet([*entry.conditions, *default], level)
        # Of two ways that are equally short, the first is taken.
        for selection in sorted(self._kconfig.selectors.get(name, ()), key=self._baggage):
            yield self._meet(selection, level)

    def _baggage(self, selection: tuple[str, str]) -> int:
        """Count the options that a selector would bring along. A whole subsystem has many."""
        return sum(not self._level(name) for name in self._kconfig.selected_with(selection[0]))

    def _turn_off(self, name: str) -> Changes:
        selectors = (selector for selector, _ in self._kconfig.selectors.get(name, ()))
        settable = name not in self._fixed and self.show(name, MODULE) == {}
        return {name: "n"} if settable and not any(map(self._level, selectors)) else None

    def _meet(self, conditions: Iterable[str], level: int) -> Changes:
        return _all(self._make(parse(condition), True, level) for condition in conditions)

    def _make(self, expression: Expression, reach: bool, level: int) -> Changes:
        """Have an expression reach a level, or else stay below it."""
        match expression:
            case str(name) if name == MACRO or (self._level(name) >= level) == reach:
                return {}
            case str(name) if name not in LEVELS:
                return self.turn_on(name, level) if reach else self._turn_off(name)
            case Operation("!", (operand,)):
                return self._make(operand, not reach, 3 - level)
            case Operation("&&" | "||" as joint, operands):
                combine = _all if (joint == "&&") == reach else fewest
                return combine(self._make(operand, reach, level) for operand in operands)
            case Operation("=" | "!=" as sign, (name, "y" | "n" as value)):
                on = (sign == "=") == (value == "y")
                return self._make(name, on == reach, max(MODULE, LEVELS[value]))
            case Operation(sign, (str(left), str(right))):
                return {} if self._compare(sign, left, right) == reach else None
        return None

    def _level(self, name: str) -> int:
        return LEVELS.get(self._values.get(name, name), 0)

    def _compare(self, sign: str, *names: str) -> bool:
        texts = [self._values.get(n, "n" if n in self._kconfig.entries else n) for n in names]
        with contextlib.suppress(ValueError):
            return COMPARE[sign](*(LEVELS[t] if t in LEVELS else int(t, 0) for t in texts))
        return COMPARE[sign](*(text.strip("\"'") for text in texts))


def _all(parts: Iterable[Changes]) -> Changes:
    joined: dict[str, str] = {}
    for part in parts:
        if part is None:
            return None
        for name, value in part.items():
            both = {joined.get(name, value), value}
            if "n" in both and len(both) > 1:
                return None
            joined[name] = "y" if "y" in both else value
    return joined


def fewest(ways: Iterable[Changes]) -> Changes:
    best = None
    for way in ways:
        if way == {}:
            return way
        if way and (best is None or len(way) < len(best)):
            best = way
    return best
