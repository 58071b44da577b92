"""Our interpreter, on the host, against whatever runs BPF in the guest's kernel."""

import pytest
from random_programs import (
    ABS,
    EXIT,
    FORMS,
    IND,
    JMP,
    LD,
    PROBE_READ_KERNEL,
    B,
    Form,
    H,
    W,
    generate,
    insn,
)

from pbguest.ubpf import machine
from pbguest.ubpf.memory import Memory

PROGRAMS = 10_000
BATCH = 1_000

# Only socket programs may use these, and a hook has no packet for them to read.
PACKET_LOADS = {LD | mode | size for mode in (ABS, IND) for size in (B, H, W)}


def refused_forms(guest):
    """The verifier's word on each form that it refuses, in a program made of that form."""
    outcomes = guest.testrun.run_each([generate(0, [form]) for form in FORMS])
    return {form: out.refusal for form, out in zip(FORMS, outcomes, strict=True) if out.refusal}


def known_opcodes(guest):
    """Try all 256. Few make a valid program, but the verifier says which it has never heard of."""
    outcomes = guest.testrun.run_each([(insn(n) + insn(JMP | EXIT), b"") for n in range(256)])
    unknown = "unknown opcode", "BPF_LDX uses reserved fields"  # A load's mode is checked first.
    return {n for n, out in enumerate(outcomes) if not any(s in out.refusal for s in unknown)}


def interpret(program):
    """Return what the kernel would report, and the forms that were executed."""
    memory, context, reached = Memory(), bytearray(program.context), set()

    def probe_read_kernel(to, size, source, *_):
        memory.write(to, memory.read(source, size))
        return 0

    r0 = machine.run(
        program.code,
        [memory.map("the context", context, writable=True)],
        memory=memory,
        helpers={PROBE_READ_KERNEL: probe_read_kernel},
        reached=reached,
    )
    return describe(r0 & 0xFFFFFFFF, context), set(map(program.form_at, reached))


def describe(retval, context):
    return hex(retval), context.hex(" ", 8)


@pytest.mark.linux(since="6.12")
def test_the_kernel_has_every_form(guest):
    assert refused_forms(guest) == {}


@pytest.mark.deadline(600)
def test_random_programs_agree(guest):
    forms = sorted(FORMS.keys() - refused_forms(guest).keys())
    executed = set()
    for first in range(0, PROGRAMS, BATCH):
        programs = [generate(seed, forms) for seed in range(first, first + BATCH)]
        outcomes = guest.testrun.run_each(programs)
        for seed, (program, kernel) in enumerate(zip(programs, outcomes, strict=True), first):
            assert not kernel.refusal, f"seed {seed}: {kernel.refusal}"
            ours, used = interpret(program)
            assert ours == describe(kernel.retval, kernel.context), (
                f"seed {seed}, context {program.context.hex(' ', 8)}\n{program.listing()}"
            )
            executed |= used

    assert executed == {*forms, Form(JMP | EXIT)}
    assert {form.opcode for form in executed} == known_opcodes(guest) - PACKET_LOADS
