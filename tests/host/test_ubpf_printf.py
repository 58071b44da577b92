import ctypes
import itertools

import pytest

from pbguest.ubpf.memory import Fault, Memory
from pbguest.ubpf.printf import render

FLAGS = ["".join(flags) for n in range(6) for flags in itertools.combinations("-+ #0", n)]


def ours(template, *args):
    memory = Memory()
    address, *registers = (
        memory.map("text", arg, writable=False) if isinstance(arg, bytes) else arg % 2**64
        for arg in (template.encode() + b"\0", *args)
    )
    return render(memory, address, registers)


def libc(template, *args):
    snprintf = ctypes.CDLL(None).snprintf
    buffer = ctypes.create_string_buffer(100)
    registers = (arg if isinstance(arg, bytes) else ctypes.c_uint64(arg) for arg in args)
    size = snprintf(buffer, ctypes.c_size_t(len(buffer)), template.encode(), *registers)
    return buffer.raw[:size]


@pytest.mark.parametrize("kind", "diuoxX")
def test_flags_widths_and_precisions_are_as_in_c(kind):
    for parts in itertools.product(FLAGS, ("", "1", "7"), ("", ".", ".0", ".4")):
        template = f"%{''.join(parts)}{kind}"
        for value in 0, 8, -42, 123456:
            assert ours(template, value) == libc(template, value), (template, value)


@pytest.mark.parametrize("length", ["hh", "h", "", "l", "ll", "j", "z", "t"])
def test_lengths_are_as_in_c(length):
    for kind, value in itertools.product("dux", (-1, 2**63, 0x1234_5678_9ABC_DEF0)):
        assert ours(f"%{length}{kind}", value) == libc(f"%{length}{kind}", value)


@pytest.mark.parametrize(
    ("template", "args", "expected"),
    [
        ("100%% plain\n", [7], b"100% plain\n"),
        ("%c%3c%-2c|", [0x141, 0, 66], b"A  \0B |"),
        ("%s|%5s|%-5s|%.1s", [b"%d\0"] * 4, b"%d|   %d|%d   |%"),
        ("%.2s", [b"ab"], b"ab"),
        ("%.*s", [2**31 - 1, b"ab\0"], b"ab"),
        ("%*d|%*d|", [3, 1, -3, 2], b"  1|2  |"),
        ("%.*d|%03.*d", [3, 1, -1, 2], b"001|002"),
        ("%p %6p %p", [2**40, 255, 0], b"0x10000000000   0xff (nil)"),
    ],
)
def test_conversions(template, args, expected):
    assert ours(template, *args) == expected


@pytest.mark.parametrize(
    ("template", "args", "complaint"),
    [
        ("%hhn", [0], "'%hhn': printf may not write"),
        ("%.2f", [0], "no floating point"),
        ("%d %x", [1], "'%x': no argument is left"),
        ("%*d", [1], "no argument is left"),
        ("50%", [], "ends in the middle"),
        ("%y", [0], "no such conversion"),
        ("%ls", [b"a\0"], "no such conversion"),
        ("%1$d", [0], "no such conversion"),
        ("%s", [0], "'%s': .* null pointer"),
        ("%s", [b"ab"], "no terminating NUL"),
        ("%*d", [2**31, 0], "at most 65536"),
        pytest.param(f"%.{'9' * 5000}d", [0], "at most 65536", id="long precision"),
    ],
)
def test_faults(template, args, complaint):
    with pytest.raises(Fault, match=complaint):
        ours(template, *args)
