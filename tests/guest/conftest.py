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
def callchains_taken(vm, guest):
    """callchains_taken() is how often perf has unwound a stack since the test began.

    Inside a software event, perf counts no hit of a probe and runs no program. tracefs counts all.
    """
    probe = guest.tracefs.Probe("get_perf_callchain")
    guest.perf.Event(probe.event(), period=0)  # This arms the probe.

    def count():
        profile = vm.run("cat /sys/kernel/tracing/kprobe_profile").stdout
        hits = {name: int(hit) for name, hit, _missed in map(str.split, profile.splitlines())}
        return hits[probe.name().partition(":")[2]]

    return count


@pytest.fixture
def emitter(bpf):
    """emitter(helper, first, second) loads bpf/emit.bpf.c, set to output these payloads."""

    def load(helper, first=b"", second=b"", *, keep=1, **defines):
        program = bpf("bpf/emit.bpf.c", FIRST=helper, **defines)
        program.set(first=first, first_size=len(first), keep=keep)
        program.set(second=second, second_size=len(second))
        return program

    return load
