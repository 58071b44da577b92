"""Dividing a console among KUnit's suites. tests/system runs them on a real kernel."""

import pytest

from patchbed.suites.kunit import console, sharing


def stamped(text):
    return "".join(f"[    1.234567] {line}\n" for line in text.strip("\n").split("\n"))


def test_each_suite_gets_its_lines_and_one_that_was_cut_short_has_no_result():
    log = stamped("""
Run of the boot
KTAP version 1
1..4
    KTAP version 1
    # Subtest: first one
        # Subtest: with_parameters
        not ok 1 a
    not ok 1 with_parameters
not ok 1 first one
    # no_cases: failed to initialize (-19)
not ok 2 no_cases
    # Subtest: skipped
ok 3 skipped # SKIP
    # Subtest: last
BUG: kernel NULL pointer dereference, address: 0
""")

    sections = console.sections(log)

    ends = [(section.name, section.failed) for section in sections]
    assert ends == [("first one", True), ("no_cases", True), ("skipped", False), ("last", None)]
    assert ["BUG" in section.text for section in sections] == [False, False, False, True]


def test_cases_are_named_by_suite_case_and_parameter():
    log = stamped("""
KTAP version 1
1..5
    KTAP version 1
    # Subtest: list
    1..3
    # add: EXPECTATION FAILED at lib/list.c:3
    not ok 1 add
        KTAP version 1
        # Subtest: sort
        ok 1 two items
        ok 2 no items # SKIP too few
    ok 2 sort
        # Subtest: no_parameters
    ok 3 no_parameters
not ok 1 list
    # Subtest: old
    1..1
    ok 1 - dashed
ok 2 - old
    # Subtest: short
    1..2
    ok 1 only
ok 3 short
    # Subtest: empty
    1..0
ok 4 empty # SKIP
    # Subtest: crashes
    1..1
        # Subtest: midway
        ok 1 first
""")

    cases = console.cases(log, None, [])

    assert [(c.name, str(c.outcome), c.reason) for case in cases for c in case.leaves][:7] == [
        ("list.add", "failed", "EXPECTATION FAILED at lib/list.c:3"),
        ("list.sort/two items", "passed", ""),
        ("list.sort/no items", "skipped", "too few"),
        ("list.no_parameters", "failed", "failed"),
        ("old.dashed", "passed", ""),
        ("short.only", "passed", ""),
        ("short", "failed", "some of its results are missing"),
    ]
    assert [str(case.outcome) for case in cases[3:]] == ["skipped", "failed"]
    assert [case.name for case in cases[4].leaves] == ["crashes.midway/first", "crashes"]


def test_the_list_outlasts_another_message():
    log = stamped("""
before.it
KTAP version 1
my suite.a
input: a mouse on port.0
list.b
Freeing memory, as of 7.3
""")

    names = console.listed(log)

    assert (names[0], names[-1]) == (("my suite", "a"), ("list", "b"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--only", "a,b"], "takes one glob"),
        (["--only", "a init=/bin/sh"], "takes one glob"),
        (["--kunitconfig", "lib/nothing"], "lib/nothing/.kunitconfig: there is no such file"),
        (["--no-build"], "needs CONFIG_KUNIT=y"),
    ],
)
def test_bad_input_is_refused(box, words, cause):
    box.build()

    assert cause in box.refuses("kunit", *words)


@pytest.mark.parametrize(
    ("chosen", "guests", "expected"),
    [
        (["list", "hlist", "klist", "kunit"], 2, ["[k]*", "[!k]*"]),
        (["klist", "kunit"], 4, ["k[u]*", "k[l]*"]),
        (["list", "hlist", "klist"], 2, []),  # [k]* would also run kunit.
        (["list", "hlist", "klist", "kunit"], 1, []),
    ],
)
def test_guests_share_exactly_the_chosen_suites(chosen, guests, expected):
    cases = ["list", "hlist", "klist", "kunit", "kunit"]

    assert sharing.globs(chosen, cases, guests) == expected
