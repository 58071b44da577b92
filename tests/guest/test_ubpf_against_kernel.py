"""Our interpreter, on the host, against whatever runs BPF in the guest's kernel.

For a longer run: RANDOM_PROGRAMS=10000 invoke test -k random_programs
"""

import os

import pytest
from random_programs import (
    EXIT,
    FORMS,
    JMP,
    PACKET_FORMS,
    PROBE_READ_KERNEL,
    Form,
    Program,
    generate,
    generate_filter,
    insn,
)

from patchbed.source.series import version
from pbguest.ubpf import machine
from pbguest.ubpf.memory import Memory

PROGRAMS = int(os.environ.get("RANDOM_PROGRAMS", "400"))
BATCH = 1_000
ENOTSUPP = "Unknown error 524"  # which is not meant to reach user space, and so has no name there
# The interpreter has none of these: gotox, and load-acquire and store-release of 2 bytes and of 1.
NEWER_OPCODES = {0x0D, 0xCB, 0xD3}


def refused_forms(guest):
    """The verifier's word on each form that it refuses, in a program made of that form."""
    outcomes = guest.testrun.run_each([generate(0, [form]) for form in FORMS])
    return {form: out.refusal for form, out in zip(FORMS, outcomes, strict=True) if out.refusal}


def known_opcodes(guest):
    """Try all 256. Few make a valid program, but the verifier says which it has never heard of."""
    outcomes = guest.testrun.run_each([Program(insn(n) + insn(JMP | EXIT)) for n in range(256)])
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
        packet=program.packet,
        reached=reached,
    )
    return describe(r0 & 0xFFFFFFFF, context), set(map(program.form_at, reached))


def describe(retval, context):
    return hex(retval), context.hex(" ", 8)


@pytest.mark.deadline(120 + PROGRAMS // 10)
def test_random_programs_agree(vm, guest):
    refused = refused_forms(guest)
    assert refused == {} or version(vm.kernel.base) < version("6.12")
    forms = sorted(FORMS.keys() - refused.keys())
    executed = set()
    for first in range(0, PROGRAMS, BATCH):
        seeds = range(first, min(first + BATCH, PROGRAMS))
        programs = [generate(seed, forms) if seed % 20 else generate_filter(seed) for seed in seeds]
        outcomes = guest.testrun.run_each(programs)
        for seed, program, kernel in zip(seeds, programs, outcomes, strict=True):
            assert not kernel.refusal, f"seed {seed}: {kernel.refusal}"
            ours, used = interpret(program)
            assert ours == describe(kernel.retval, kernel.context), (
                f"seed {seed}, context {program.context.hex(' ', 8)}\n{program.listing()}"
            )
            executed |= used

    assert executed == {*forms, *PACKET_FORMS, Form(JMP | EXIT)}
    # A stable kernel's verifier can know more than its JIT: 6.1's takes gotol, but not on arm64.
    uncompiled = {form for form, why in refused.items() if why.startswith(ENOTSUPP)}
    newer = NEWER_OPCODES if version(vm.kernel.base) > version("6.12") else set()
    assert {form.opcode for form in executed | uncompiled} == known_opcodes(guest) - newer
