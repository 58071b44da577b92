"""Programs that call none of the helpers. These tests pass with and without the series."""

import struct
import time

import pytest

from pbguest.perf import EVERYONE, PAGE_FAULTS
from pbguest.records import Field


@pytest.mark.parametrize("returns", [False, True], ids=["kprobe", "kretprobe"])
def test_a_probe_opened_on_cpu_0_runs_its_program_on_all_cpus(guest, bpf, poked, record, returns):
    """As libbpf and BCC open theirs."""
    program = bpf("bpf/plain.bpf.c")
    probe = guest.tracefs.Probe(poked, returns=returns)
    event = record(probe, program.program("on_probe"), pid=EVERYONE, cpu=0)

    guest.workload.poke(times=3, cpu=0)
    guest.workload.poke(times=5, cpu=1)

    assert (program.get("runs"), len(event.samples())) == (8, 3)


def test_a_program_keeps_or_drops_a_probes_record(guest, bpf, poked, record):
    program = bpf("bpf/plain.bpf.c")
    path, number = map(guest.tracefs.syscall_argument, (0, 1))
    probe = guest.tracefs.Probe(poked, f"number={number}:u32", f"path=+0({path}):ustring")
    event = record(probe, program.program("on_probe"))

    guest.workload.poke(1, path="/kept")
    program.set(keep=0)
    guest.workload.poke(2, path="/dropped")

    expected = struct.pack("=IHH", 1, 24, 6) + b"/kept\0" + bytes(6)
    assert [sample.raw[16:] for sample in event.samples()] == [expected]


@pytest.mark.linux(before="6.2")  # Later kernels take it before every program, patched or not.
@pytest.mark.parametrize("keep", [0, 1], ids=["dropped", "kept"])
def test_only_a_sample_that_is_kept_costs_a_callchain(guest, bpf, callchains_taken, keep):
    program = bpf("bpf/plain.bpf.c")
    program.set(keep=keep)
    event = guest.perf.Event(PAGE_FAULTS, fields=Field.CALLCHAIN, disabled=True)
    event.attach(program.program("on_sample"))

    guest.workload.during([event], guest.workload.touch_pages, 5)

    assert program.get("runs") >= 5
    assert callchains_taken() == len(event.samples()) == keep * program.get("runs")


@pytest.fixture
def times_on_two_clocks(guest, bpf):
    """The time stamps that two events, both with a program, give to one page fault."""
    program = bpf("bpf/plain.bpf.c")
    events = [
        guest.perf.Event(PAGE_FAULTS, fields=Field.ADDR | Field.TIME, clock=clock, disabled=True)
        for clock in (time.CLOCK_MONOTONIC, time.CLOCK_REALTIME)
    ]
    for event in events:
        event.attach(program.program("on_sample"))
    [address] = guest.workload.during(events, guest.workload.touch_pages, 1)
    return [next(s.time for s in event.samples() if s.addr == address) for event in events]


@pytest.mark.linux(before="6.2")
def test_software_events_keep_their_own_clocks(guest, times_on_two_clocks):
    now = [guest.time.monotonic_ns(), guest.time.time_ns()]

    assert times_on_two_clocks == pytest.approx(now, abs=120e9)


@pytest.mark.linux(since="6.12", before="7.4")
def test_software_events_share_the_first_ones_time(times_on_two_clocks):
    first, second = times_on_two_clocks

    assert first == second > 0
