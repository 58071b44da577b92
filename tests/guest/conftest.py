import pytest

from pbguest.records import Field
from pbguest.workload import POKED

pytest.register_assert_rewrite("layouts", "streams")


@pytest.fixture
def poked(guest):
    """The kernel function that guest.workload.poke() calls."""
    return guest.tracefs.syscall(POKED)


@pytest.fixture
def record(guest):
    """record(probe, programs...) records a probe in the guest's Python, with programs attached.

    An event takes one program, so the others come on events that record nothing.
    """

    def open_event(probe, *programs, fields=Field.RAW, **options):
        event = guest.perf.Event(probe.event(), fields=fields, **options)
        for program in programs[:1]:
            event.attach(program)
        for program in programs[1:]:
            guest.perf.Event(probe.event(), disabled=True).attach(program)
        return event

    return open_event


@pytest.fixture
def emitter(bpf):
    """emitter(helper, first, second) loads bpf/emit.bpf.c, set to output these payloads."""

    def load(helper, first=b"", second=b"", *, keep=1, **defines):
        program = bpf("bpf/emit.bpf.c", FIRST=helper, **defines)
        program.set(first=first, first_size=len(first), keep=keep)
        program.set(second=second, second_size=len(second))
        return program

    return load
