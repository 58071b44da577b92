"""Cycles, read from BPF. The same tests serve a real and an emulated PMU."""

import pytest
from layouts import COMMON, bpf_record, with_payload, words

from pbguest.perf import CYCLES
from pbguest.records import Field

pytestmark = pytest.mark.pmu

# Linux 6.12.122 offers the second to no program, and the compiler then drops its prototype.
OFFERED = pytest.mark.symbol("bpf_perf_event_read_value_proto")
READERS = pytest.mark.parametrize(
    "reader",
    [
        pytest.param({}, id="bpf_perf_event_read"),
        pytest.param({"READ_VALUE": 1}, id="bpf_perf_event_read_value", marks=OFFERED),
    ],
)


@pytest.fixture
def count(guest, bpf, record):
    """Read cycles around getrandom(), whose work grows with the size that it is asked for."""

    def prepare(**defines):
        program, counter = bpf("bpf/counter.bpf.c", **defines), guest.perf.Event(CYCLES, period=0)
        program.put_fd("counter", 0, counter.fileno())
        program.set(pid=guest.os.getpid())
        function = guest.tracefs.syscall("getrandom")
        record(guest.tracefs.Probe(function), program.program("on_entry"))
        returns = record(guest.tracefs.Probe(function, returns=True), program.program("on_return"))

        def measure(size):
            """Read by user space, by BPF on entry and on return, and by user space."""
            before, after = guest.workload.counted(counter, guest.os.getrandom, size)
            return [before, *words(program.read("readings")), after]

        return measure, program, returns

    return prepare


@READERS
def test_cycles_grow_with_the_work(count, reader):
    measure, *_ = count(**reader)

    def cycles(size):
        return min(readings[2] - readings[1] for readings in map(measure, [size] * 3))

    little, some, much = map(cycles, (1 << 10, 1 << 18, 1 << 22))
    assert 0 < 4 * little < 2 * some < much


@READERS
def test_cycles_agree_with_user_space(count, reader):
    measure, *_ = count(**reader)

    runs = [measure(1 << 22) for _ in range(3)]

    for readings in runs:
        assert readings == sorted(set(readings))
    assert max((r[2] - r[1]) / (r[3] - r[0]) for r in runs) > 0.5


@pytest.mark.series("output-data")
def test_cycles_reach_the_ring_through_output_data(count):
    measure, program, returns = count(OUTPUT="bpf_output_data")

    readings = measure(1 << 16)

    assert readings == sorted(set(readings))
    assert [s.raw[24:] for s in returns.samples()] == [with_payload(24, program.read("readings"))]


@pytest.mark.series("output-sample")
def test_cycles_reach_the_ring_through_output_sample(guest, count):
    measure, program, _ = count(OUTPUT="bpf_output_sample")
    event = guest.perf.Event(guest.tracefs.event("ftrace:bpf"), fields=Field.RAW)

    readings = measure(1 << 16)

    assert readings == sorted(set(readings))
    assert [s.raw[COMMON:] for s in event.samples()] == [bpf_record(program.read("readings"))]
