"""The corners of the instruction set, and all that the kernel's verifier would have refused.

tests/guest/test_ubpf_against_kernel.py covers the results of ordinary instructions.
"""

import contextlib
import itertools
import struct

import pytest

from pbguest.ubpf import machine
from pbguest.ubpf.memory import Fault, Memory


def insn(opcode, dst=0, src=0, offset=0, imm=0):
    return struct.pack("<BBhi", opcode, src << 4 | dst, offset, imm)


def mov(dst, imm):
    return insn(0xB7, dst, imm=imm)


def copy(dst, src):
    return insn(0xBF, dst, src)


def add(dst, src):
    return insn(0x0F, dst, src)


def load(dst, base, offset):
    return insn(0x79, dst, base, offset)


def store(base, offset, imm):
    return insn(0x7A, base, 0, offset, imm)


def call(distance):
    return insn(0x85, src=1, imm=distance)


EXIT = insn(0x95)


def run(*code, args=(), **options):
    return machine.run(b"".join(code), args, **{"memory": Memory(), "helpers": {}} | options)


def fault(*code, **options):
    with pytest.raises(Fault) as caught:
        run(*code, **options)
    return f"{caught.value.pc}: {caught.value.message}"


CORNERS = {  # the instruction, r1, r2, and r1 afterwards
    "division by zero": (insn(0x3F, 1, 2), 7, 0, 0),
    "modulo zero": (insn(0x9F, 1, 2), -7, 0, -7),
    "32-bit modulo zero": (insn(0x9C, 1, 2), 2**32 + 7, 2**32, 7),
    "signed modulo zero": (insn(0x9F, 1, 2, 1), -7, 0, -7),
    "signed division truncates": (insn(0x3F, 1, 2, 1), -7, 2, -3),
    "signed modulo truncates": (insn(0x9F, 1, 2, 1), -7, 2, -1),
    "signed division overflows": (insn(0x3F, 1, 2, 1), -(2**63), -1, -(2**63)),
    "a 64-bit operation extends imm": (insn(0x37, 1, imm=-1), 2**63, 0, 0),
    "a 32-bit operation does not": (insn(0x34, 1, imm=-1), -1, 0, 1),
    "shifts wrap": (insn(0x6C, 1, 2), 1, 33, 2),
    "32-bit arithmetic shift": (insn(0xC4, 1, imm=4), 2**31, 0, 0xF800_0000),
    "32-bit sign extension": (insn(0xBC, 1, 2, 8), 0, 0x180, 0xFFFF_FF80),
    "to little-endian truncates": (insn(0xD4, 1, imm=16), 0x112233, 0, 0x2233),
    "byte swap": (insn(0xD7, 1, imm=16), 0x112233, 0, 0x3322),
    "64-bit immediate": (insn(0x18, 1, imm=-1) + insn(0, imm=1), 0, 0, 2**33 - 1),
}


@pytest.mark.parametrize(("code", "r1", "r2", "expected"), CORNERS.values(), ids=CORNERS)
def test_corners(code, r1, r2, expected):
    assert run(code, copy(0, 1), EXIT, args=(r1, r2)) == expected % 2**64


def test_the_long_jump_goes_beyond_16_bits():
    assert run(insn(0x06, imm=40_000), EXIT * 40_000, mov(0, 1), EXIT) == 1


def test_only_what_runs_from_the_entry_is_reached():
    reached = set()
    code = mov(0, 1), mov(0, 2), insn(0x05, offset=1), insn(0xFF), EXIT
    assert run(*code, entry=1, reached=reached) == 2
    assert reached == {1, 2, 4}


def test_a_helper_gets_five_registers_and_may_fail():
    helpers = {7: lambda *args: -sum(args)}
    assert run(insn(0x85, imm=7), EXIT, args=(1, 2, 4, 8, 16), helpers=helpers) == 2**64 - 31


def test_a_helpers_fault_is_placed_at_the_call():
    def helper(*_):
        raise Fault("no")

    assert fault(mov(0, 0), insn(0x85, imm=1), EXIT, helpers={1: helper}) == "1: no"


@pytest.mark.parametrize("register", range(6, 10))
def test_a_call_preserves_registers_and_the_frame(register):
    caller = mov(register, 1), store(10, -8, 2), call(3), load(0, 10, -8), add(0, register), EXIT
    assert run(*caller, mov(register, 10), store(10, -8, 20), EXIT) == 3


def test_a_callee_can_be_lent_its_callers_frame():
    assert run(copy(1, 10), call(2), load(0, 10, -512), EXIT, store(1, -512, 5), EXIT) == 5


def test_recursion_is_bounded():
    countdown = insn(0x15, 1, offset=3), insn(0x17, 1, imm=1), call(-3), insn(0x07, imm=1), EXIT
    assert run(*countdown, args=[machine.MAX_FRAMES - 1]) == machine.MAX_FRAMES - 1
    assert fault(*countdown, args=[machine.MAX_FRAMES]).startswith("2: calls are nested")


def test_steps_are_bounded():
    assert run(mov(0, 1), EXIT, max_steps=2) == 1
    assert fault(mov(0, 1), EXIT, max_steps=1) == "1: still running after 1 steps"
    assert fault(insn(0x05, offset=-1)) == "0: still running after 1,000,000 steps"


FAULTS = {
    "0: 8-byte read at offset 512 of the stack,": [load(0, 10, 0)],
    "0: 8-byte write at offset -1 of the stack,": [store(10, -513, 0)],
    "2: 8-byte read at offset 508 of the stack frame at depth 1": [call(1), EXIT, load(0, 10, -4)],
    "1: 8-byte read at 0x2000001f8, where nothing": [call(1), load(0, 0, -8), copy(0, 10), EXIT],
    "0: 8-byte read at 0x0, where nothing": [insn(0xDB, 1, 2)],
    "0: goes to instruction -1, outside": [insn(0x05, offset=-2), EXIT],
    "0: goes to instruction 6, outside": [call(5), EXIT],
    "1: goes to instruction 2, outside": [mov(0, 0), mov(0, 0)],
    "0: goes to instruction 0, outside": [EXIT[:7]],
    "2: malformed": [insn(0x05, offset=1), insn(0x18), insn(0), EXIT],
    "0: calls helper 9, which does not exist": [insn(0x85, imm=9)],
    "0: calls a function of the kernel's": [insn(0x85, src=2)],
    "0: calls through a register": [insn(0x8D, 1)],
    "0: loads from a packet": [insn(0x20)],
    "0: loads the address of a map": [insn(0x18, src=1), insn(0)],
}


@pytest.mark.parametrize(("expected", "code"), FAULTS.items(), ids=FAULTS)
def test_faults(expected, code):
    assert fault(*code).startswith(expected)


@pytest.mark.parametrize(
    "code",
    [
        mov(10, 0),
        insn(0xDC, 10, imm=16),
        load(10, 10, -8),
        insn(0x18, 10) + insn(0),
        insn(0xDB, 10, 10, -8, imm=0x01),
    ],
    ids=bytes.hex,
)
def test_r10_is_read_only(code):
    assert fault(code, EXIT).startswith("0: writes to r10")


MALFORMED = {
    "no such operation": insn(0xE7),
    "no such condition": insn(0xF5),
    "no such register": copy(0, 11),
    "src beside imm": insn(0x07, src=1),
    "imm beside src": insn(0x1D, imm=1),
    "an offset in an addition": insn(0x0F, offset=1),
    "negation of a source": insn(0x8F),
    "sign extension of imm": insn(0xB7, offset=8),
    "sign extension from 32 bits to 32": insn(0xBC, offset=32),
    "a swap of 8 bits": insn(0xDC, imm=8),
    "a direction in an unconditional swap": insn(0xDF, imm=16),
    "an offset in a long jump": insn(0x06, offset=1),
    "a 32-bit call": insn(0x86),
    "a 32-bit exit": insn(0x96),
    "a sign-extending load of 64 bits": insn(0x99, 0, 10, -8),
    "a sign-extending store": insn(0x83, 10, 0, -8),
    "an atomic byte": insn(0xD3, 10, 0, -8),
    "an exchange without fetch": insn(0xDB, 10, 0, -8, imm=0xE0),
    "half an immediate": insn(0x18),
    "an immediate whose second half is an instruction": insn(0x18) + EXIT,
}


@pytest.mark.parametrize("code", MALFORMED.values(), ids=MALFORMED)
def test_malformed_instructions(code):
    assert fault(code).startswith("0: malformed instruction")


def test_any_instruction_runs_or_faults_and_leaves_no_region():
    memory = Memory()
    before = memory.map("probe", b"", writable=False)
    memory.unmap(before)
    for fields in itertools.product(range(256), (0, 10, 15), (0, 1, 10), (0, -8), (0, -1, 16)):
        with contextlib.suppress(Fault):
            assert 0 <= run(insn(*fields), EXIT, memory=memory, max_steps=5) < 2**64
    assert memory.map("probe", b"", writable=False) == before
