"""The names of tests, as people and CI logs write them."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from patchbed.errors import BadInput, unknown

# test_progs' "#12/3 test/subtest:FAIL", behind whatever CI put first. Its name may hold commas.
NUMBERED = r"[^,#]*#\d+(?:/\d+)?\s+(?P<numbered>[^#]+?|[^,]+?):(?:OK|FAIL|SKIP)\b[^,]*"
ITEM = re.compile(rf"{NUMBERED}|[^,]+")
DECORATION = re.compile(
    r"^[^#/]*#\d+(/\d+)?\s+|:(OK|FAIL|SKIP)\b.*"  # test_progs
    r"|^.*\bselftests: \S+: (?=\S)|\s+# (SKIP|TIMEOUT|exit=).*"  # the kselftest runner
)

Selection = Mapping[str, tuple[str, ...]]  # Each test, and globs for its subtests. None means all.
DENIED = "\0"  # before a glob, for the subtests to leave out


@dataclass(frozen=True)
class Match:
    tests: tuple[str, ...]
    subtest: str = ""  # A glob. Only running a test shows which subtests it has.


def parse(text: str) -> list[str]:
    """The names in a text, which commas or line ends separate."""
    items = (item for line in text.splitlines() for item in ITEM.finditer(line))
    names = [(item["numbered"] or DECORATION.sub("", item[0])).strip() for item in items]
    for name in names:
        if re.fullmatch(r"#?\d+(/\d+)?", name):
            raise BadInput(f"a number such as {name} differs between builds. Give the test's name.")
    return list(dict.fromkeys(filter(None, names)))


def parse_list(text: str) -> list[str]:
    """The names in a file: one a line, with comments."""
    return [name for line in text.splitlines() if (name := line.partition("#")[0].strip())]


def match(name: str, tests: Collection[str], *, subtests: bool) -> Match:
    """Tests that are named by paths can be had by the folder."""
    if whole := [t for t in tests if fnmatchcase(t, name) or fnmatchcase(t, f"{name}/*")]:
        return Match(tuple(sorted(whole)))
    test, _, subtest = name.partition("/")
    return Match(tuple(sorted(t for t in tests if subtests and fnmatchcase(t, test))), subtest)


def select(matches: Iterable[Match]) -> Selection:
    globs: dict[str, list[str]] = {}
    for one in matches:
        for test in one.tests:
            globs.setdefault(test, []).append(one.subtest)
    return {test: tuple(wanted) if all(wanted) else () for test, wanted in globs.items()}


def unmatched(globs: Iterable[str], subtests: Iterable[str]) -> list[str]:
    """Subtests have brackets and question marks in their names, so only * is special."""
    lines = "\n".join(name.partition("/")[2] for name in subtests)
    patterns = {glob: ".*".join(map(re.escape, glob.split("*"))) for glob in globs}
    return [
        glob
        for glob, pattern in patterns.items()
        if not glob.startswith(DENIED) and not (lines and re.search(f"(?m)^{pattern}$", lines))
    ]


def unknown_test(name: str, tests: Collection[str], *, subtests: bool) -> BadInput:
    return unknown("selftest", name.partition("/")[0] if subtests else name, tests)
