"""The parts of the guest's recorder that need no kernel."""

import struct

import pytest

from pbguest import ftrace
from pbguest.record import shell


@pytest.mark.parametrize(
    "line", ["dd if=a of=b", "cat <a >b 2>&1", "sh -c 'a; b'", 'cat "a|\\"&" b\\;', "/bin/sh x"]
)
def test_a_lone_program_takes_the_shells_place(line):
    assert shell.arguments(f" {line}\n") == ["/bin/sh", "-c", f"exec {line}"]


@pytest.mark.parametrize(
    "line",
    [
        *("cat a; cat b", "cat a | cat", "cat a &", "cat a\ncat b", "cat # it's\ncat # it's"),
        *("A=b cat", "cd /", "exit 3", "echo 'a\\n'", "no-such-program", " "),
    ],
)
def test_any_other_line_is_left_to_the_shell(line):
    assert shell.arguments(line) == ["/bin/sh", "-c", line]


def test_each_kind_of_entry_in_an_ftrace_page():
    def entry(kind, delta, *words, data=b""):
        return struct.pack(f"<{1 + len(words)}I", delta << 5 | kind, *words) + data

    entries = [
        entry(2, 5, data=b"shortest"),
        entry(30, 1, 2),  # a long pause
        entry(0, 1, 124, data=b"long" * 30),
        entry(29, 1, 8, data=b"gone"),
        entry(31, 7, 3),  # an absolute time
        entry(1, 0, data=b"last"),
    ]
    body, missed = b"".join(entries), 1 << 31
    page = struct.pack("<QQ", 1000, len(body) | missed) + body + entry(1, 0, data=b"past")

    assert list(ftrace.decode(page)) == [
        (1005, b"shortest"),
        (1007 + (2 << 27), b"long" * 30),
        (7 + (3 << 27), b"last"),
    ]
