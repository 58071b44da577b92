"""Both output helpers under load."""

import mmap

import pytest
from layouts import words
from streams import HELPERS, Stream

from pbguest.perf import CPU_CLOCK, CYCLES, EVERYONE
from pbguest.records import Field

pytestmark = pytest.mark.parametrize("helper", HELPERS)


def test_payloads_past_the_wrap(guest, bpf, poked, helper):
    stream = Stream(guest, bpf, helper, poked)
    event = stream.open(pages=1)
    samples = []

    for _ in range(20):
        guest.workload.poke(times=5)
        samples += event.samples()

    assert stream.numbers(samples) == list(range(100))
    assert sum(len(sample.body) for sample in samples) > 5 * mmap.PAGESIZE


def test_produced_is_received_plus_lost(guest, bpf, poked, helper):
    stream = Stream(guest, bpf, helper, poked)
    event = stream.open(pages=1)

    guest.workload.poke(times=500)
    records = event.records()
    guest.workload.poke()  # The kernel reports a loss along with the next record.
    records += event.records()

    received = stream.numbers([record for record in records if hasattr(record, "raw")])
    lost = sum(getattr(record, "lost", 0) for record in records)
    assert stream.program.get("produced") == 501 == len(received) + lost
    assert lost > 400
    assert received[-1] == 500


def test_both_cpus_at_once(guest, bpf, poked, helper):
    stream = Stream(guest, bpf, helper, poked)
    events = [stream.open(pid=EVERYONE, cpu=cpu, pages=128) for cpu in (0, 1)]

    for worker in [
        guest.workload.Background(guest.workload.poke, times=500, cpu=cpu) for cpu in (0, 1)
    ]:
        worker.wait()

    rings = [event.samples() for event in events]
    assert [[sample.cpu for sample in ring] for ring in rings] == [[0] * 500, [1] * 500]
    assert sorted(stream.numbers(rings[0] + rings[1])) == list(range(1000))


def storm(guest, stream, source):
    """Run 200 lingering programs among interrupts and tracepoints. Return when those came."""
    stream.program.set(linger_ns=1_000_000)
    event = stream.open(pages=128, disabled=True)
    tracepoints = map(guest.tracefs.event, ("timer:hrtimer_expire_entry", "raw_syscalls:sys_enter"))
    others = [
        guest.perf.Event(
            source, fields=Field.TIME | Field.CALLCHAIN, period=700_000, pages=512, disabled=True
        ),
        *(
            guest.perf.Event(tp, fields=Field.TIME | Field.RAW, pages=512, disabled=True)
            for tp in tracepoints
        ),
    ]

    guest.workload.during([event, *others], guest.workload.poke, times=200, cpu=1)

    assert stream.program.get("produced") == 200
    assert stream.numbers(event.samples()) == list(range(200))
    times = [[sample.time for sample in other.samples()] for other in others]
    assert all(times)
    return times


@pytest.mark.arch("x86_64")
def test_records_stay_intact_when_interrupts_overlap_the_program(vm, guest, bpf, poked, helper):
    stream = Stream(guest, bpf, helper, poked)
    assert b"[FTRACE]" in vm.read("/sys/kernel/debug/kprobes/list")

    overflows, timer_tracepoints, _ = storm(guest, stream, CPU_CLOCK)

    bounds = words(stream.program.read("lingered"))
    after_the_call = list(map(range, bounds[::2], bounds[1::2]))
    for times in (overflows, timer_tracepoints):
        assert sum(any(time in span for time in times) for span in after_the_call) >= 20


@pytest.mark.parametrize(
    "source", [CPU_CLOCK, pytest.param(CYCLES, marks=pytest.mark.pmu)], ids=["cpu-clock", "cycles"]
)
def test_records_of_a_breakpoint_stay_intact_among_interrupts(
    vm, guest, bpf, poked, helper, source
):
    optimization = "/proc/sys/debug/kprobes-optimization"
    # On x86_64, the ftrace site is the first 5 bytes, and a probe past it would become a jump.
    place = poked if vm.kernel.arch == "arm64" else f"{poked}+5"
    vm.run(f"! test -e {optimization} || echo 0 > {optimization}")
    try:
        stream = Stream(guest, bpf, helper, place)
        listed = vm.read("/sys/kernel/debug/kprobes/list").decode()
        assert poked in listed
        assert "[" not in listed
        storm(guest, stream, source)
    finally:
        vm.run(f"! test -e {optimization} || echo 1 > {optimization}")
