"""What a kselftest's output makes of its verdict. In each text, "|" ends a line."""

import pytest

from patchbed.runs.report import Outcome
from patchbed.suites import ktap
from patchbed.suites.selftests import kselftest_output
from patchbed.suites.selftests.kselftest_output import UPSTREAM

ENDINGS = {0: "ok 1 {}", 1: "not ok 1 {} # exit=1", 4: "ok 1 {} # SKIP"}
TAP = "TAP version 13|"


def judged(text, status=0, newline="\n"):
    own = "".join(f"# {line}{newline}" for line in text.split("|"))
    title = "selftests: demo: t"
    printed = f"TAP version 13\n1..1\n# {title}\n{own}{ENDINGS[status].format(title)}\n"
    return kselftest_output.of_runner("t", printed, 45)


def leaves(case):
    return {leaf.name: str(leaf.outcome) for leaf in case.leaves}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("no TAP at all|ok|okay 1|1..3 of them", ["t"]),
        (f"{TAP}ok 1 a|ok 2 - b # rcode=0|1..2", ["t/a", "t/b"]),
        (f"1..2|# a seed|{TAP}ok 1 a|ok 2 b", ["t/a", "t/b"]),
        ("1..2|it looks ok 1 time|ok 1 a|Testing...ok 2 b", ["t/a", "t/b"]),
        ("ok 1 a|1..1|ok 1 b|1..1", ["t/a", "t/b"]),
        (f"{TAP}1..2|ok 1|ok|ok 2 # XFAIL known", ["t/case 1", "t/case 2"]),
        ("1..2|ok|ok - b", ["t/case 1", "t/b"]),
        ("1..0 # SKIP not this program|ok 1 CPU#1 is #2", ["t/CPU#1 is #2"]),
        (f"{TAP}1..1|{TAP}1..2|ok 1 a|ok 2 b|ok 1 program", ["t/a", "t/b", "t/program"]),
        (f"{TAP}# {TAP}# 1..1|# ok 1 a|# [PASS]|ok 1 p|# done|ok 2 q|1..2", ["t/p/a", "t/q"]),
        (f"{TAP}# {TAP}ok 1 p|1..1", ["t/p"]),
        ("1..1|# Subtest: p|    1..1|    ok 1 a|ok 1 p", ["t/p/a"]),
        ("  1..1|  ok 1 a", ["t/a"]),
    ],
)
def test_what_passes(text, names, newline):
    assert leaves(judged(text, newline=newline)) == dict.fromkeys(names, "passed")


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        ("1..2|ok 1 a|not ok 2 b", "t/b", "not ok 2 b"),
        ("1..2|ok 1 a|Diff too high: 26..not ok 2 b", "t/b", "not ok 2 b"),
        ("not ok - b", "t/b", "not ok - b"),
        ("not ok 1 # error no memory", "t/case 1", "not ok 1 # error no memory"),
        (f"{TAP}1..3", "t", "its plan is 1..3, but it reported 0"),
        (f"{TAP}ok 1 a|1..2", "t", "its plan is 1..2, but it reported 1"),
        ("1..1|ok 1 a|ok 2 b", "t", "its plan is 1..1, but it reported 2"),
        (f"{TAP}1..2|ok 1 a|{TAP}ok 1 b", "t", "its plan is 1..2, but it reported 1"),
        (f"1..{'9' * 5000}|ok 1 a", "t", f"its plan is 1..{'9' * 18}, but it reported 1"),
        (f"{TAP}1..1|ok 1 a|Bail out! no mmap", "t", "Bail out! no mmap"),
        (f"{TAP}1..1|ok 1 a|{TAP}1..1|not ok 1 b", "t/b", "not ok 1 b"),
        ("1..1|  1..1|  not ok 1 a|ok 1 p", "t/p/a", "not ok 1 a"),
        ("1..1|# 1..1|# # not ok 1 a|# ok 1 p|ok 1 q", "t/q/p/a", "not ok 1 a"),
        ("1..1|# 1..2|# ok 1 a|ok 1 p", "t/p", "its plan is 1..2, but it reported 1"),
        ("1..1|# Bail out! no mmap|ok 1 p", "t/p", "Bail out! no mmap"),
        ("1..1|  ok 1 a|not ok 1 p", "t/p", "not ok 1 p"),
        ("1..1|ok 1 a|  not ok 1 late", "t/late", "not ok 1 late"),
    ],
    ids=lambda value: value[:40],
)
def test_what_fails_though_it_exits_0(text, name, reason):
    case = judged(text)

    failed = {leaf.name: leaf.reason for leaf in case.leaves if leaf.outcome.bad}
    assert (case.outcome, failed) == (Outcome.FAILED, {name: f"{reason} ({UPSTREAM})"})


@pytest.mark.parametrize(
    "text",
    [
        "1..0 # SKIP no root",
        "1..3|ok 1 # SKIP why|not ok 2 b # skipped|ok 3 c #SKIP",
        "1..2|not ok 1 a # TODO later|not ok 2 b # XFAIL",
        "1..1|# 1..1|# ok 1 a # SKIP|ok 1 p",
        "1..1|# 1..0 # SKIP no huge pages|ok 1 p",
    ],
)
def test_what_is_skipped_though_it_exits_0(text):
    case = judged(text)

    assert {one.outcome for one in (case, *case.subtests)} == {Outcome.SKIPPED}
    assert all(UPSTREAM in leaf.reason for leaf in case.leaves)


@pytest.mark.parametrize(
    ("text", "status", "expected"),
    [
        ("1..1|ok 1 a", 1, {"t/a": "passed", "t": "failed"}),
        ("1..1|not ok 1 a", 1, {"t/a": "failed"}),
        ("1..1|not ok 1 a", 4, {"t/a": "failed"}),
        ("1..5|ok 1 # SKIP no root", 4, {"t/case 1": "skipped"}),  # ksft_exit_skip()
        ("1..1|# 1..5|# ok 1 # SKIP|ok 1 p # SKIP", 4, {"t/p/case 1": "skipped"}),
    ],
)
def test_other_exit_statuses(text, status, expected):
    case = judged(text, status)

    assert leaves(case) == expected
    assert not any(UPSTREAM in leaf.reason for leaf in case.leaves)


def test_a_failed_subtest_has_the_lines_around_it():
    case = judged("1..3|# first|ok 1 a|# before|not ok 2 b|# after|ok 3 c")

    assert case.subtests[1].log == "# before\nnot ok 2 b\n# after\n"


def test_endless_nesting_and_endless_results_end(monkeypatch):
    monkeypatch.setattr(ktap, "MAX_LINES", 2000)
    deep = "|".join(f"{' ' * depth}not ok 1 a" for depth in range(1500, 0, -1))

    assert judged(deep).outcome is Outcome.FAILED
    assert "over 2000 results" in judged("ok 1 a|" * 2001).reason
