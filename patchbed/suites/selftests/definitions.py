"""Splitting C, shell and Python into definitions, and following the names from one to the next."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from patchbed.kconfig.conditionals import without_comments

WORD = re.compile(r"[A-Za-z_]\w*")
LITERAL = re.compile(r""""(?:\\.|[^"\\\n])*"|'\\?.'""")
ATTRIBUTE = re.compile(r"\b__(?:attribute__|aligned|\w*alloc_size|printf|scanf|section)\([^)]*\)+")
# What a C definition is named by: the first of these that its text has, up to any brace.
C_NAMES = (
    re.compile(r"\A#\s*define\s+(\w+)"),
    re.compile(r"\A[^(=]*\b[A-Z][A-Z0-9_]+\(\s*(\w+)"),  # as in SYSCALL_DEFINE1(close, ...)
    re.compile(r"\A[^(=]*?(\w+)\s*\("),
    re.compile(r"(\w+)(?:\[[^\]]*\])*(?:\s+__\w+)*\s*(?:[=;]|\Z)"),
)
SCRIPT_COMMENT = re.compile(r'(?m)(?:^|(?<=\s))#.*|"""(?s:.*?)"""')
SCRIPT_FUNCTION = re.compile(
    r"^(?:function +)?(\w+) *\(\)\s*\{ *\n(?s:.*?)^\}|^(?:def|class) (\w+).*\n(?:[ \t)].*\n|\n)*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Definition:
    """A function, a macro, a type or a variable. Other code at the top of a file has no name."""

    name: str
    text: str  # without comments

    @functools.cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.text))

    @property
    def is_static(self) -> bool:
        return bool(re.match(r"[^({=]*\bstatic\b", self.text))


def in_c(source: str) -> Iterator[Definition]:
    """A prototype defines nothing, and so has no name."""
    lines, depth, is_macro = list[str](), 0, False
    for line in [*without_comments(source).split("\n"), ""]:
        if line := line.rstrip():
            is_macro = is_macro if lines else line.startswith("#")
            lines.append(line)
        if "{" in line or "}" in line:
            code = LITERAL.sub("", line)
            depth += code.count("{") - code.count("}")
            depth = 0 if line[0] == "}" and "{" not in code else depth  # #if may unbalance them.
        goes_on = line.endswith("\\") if is_macro else depth > 0 or line[-1:] not in ("", ";", "}")
        if lines and not goes_on:
            text = "\n".join(lines)
            yield Definition(_c_name(text), text)
            lines, depth = [], 0


def in_script(source: str) -> Iterator[Definition]:
    code = script_code(source)
    yield Definition("", SCRIPT_FUNCTION.sub("", code))
    yield from (Definition(one[1] or one[2], one[0]) for one in SCRIPT_FUNCTION.finditer(code))


def script_code(source: str) -> str:
    return SCRIPT_COMMENT.sub("", f"{source}\n")


def used(names: Iterable[str], definitions: Iterable[Definition]) -> list[Definition]:
    """Return the definitions of some names, and all that those use in turn."""
    by_name = defaultdict(list)
    for definition in definitions:
        by_name[definition.name].append(definition)
    found = [one for name in sorted(names) for one in by_name.pop(name, ())]
    for definition in found:
        found += (
            one for name in sorted(definition.words & by_name.keys()) for one in by_name.pop(name)
        )
    return found


def _c_name(text: str) -> str:
    head, brace, _ = ATTRIBUTE.sub("", text[:1000]).partition("{")
    for form, pattern in enumerate(C_NAMES):
        if found := pattern.search(head):
            return "" if form == 2 and not brace else found[1]
        if head.startswith("#"):
            break
    return ""
