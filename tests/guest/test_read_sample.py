import errno
import struct
import time

import pytest
from layouts import words

from pbguest.perf import CPU_CLOCK, CYCLES, PAGE_FAULTS
from pbguest.records import Field

pytestmark = pytest.mark.series("read-sample")

WORDS = [Field.IP, Field.TID, Field.TIME, Field.ADDR, Field.CPU, Field.PERIOD]
READABLE = sum(WORDS) | Field.CALLCHAIN
UNTOUCHED = b"\xaa" * 64
INTERRUPTS = pytest.mark.parametrize(
    "source", [CPU_CLOCK, pytest.param(CYCLES, marks=pytest.mark.pmu)], ids=["cpu-clock", "cycles"]
)


@pytest.fixture
def watch(guest, bpf):
    """Open a disabled event with a program of bpf/read.bpf.c on it."""

    def open_event(name, fields, source=PAGE_FAULTS, **options):
        program = bpf("bpf/read.bpf.c")
        event = guest.perf.Event(source, fields=fields, disabled=True, **options)
        event.attach(program.program(name))
        return program, event

    return open_event


@pytest.fixture
def read_one(guest, watch):
    """Call the helper on a page fault: its result, that for NULL, the buffer, the sample."""

    def call(flags, *, sampled, size=64):
        program, event = watch("read_one", sampled)
        program.set(flags=flags, size=size, buffer=UNTOUCHED)
        guest.workload.during([event], guest.workload.touch_pages, 1)
        results = program.get("result"), program.get("result_for_null")
        return *results, program.read("buffer"), event.samples()[-1]

    return call


def read_by(program):
    """What read_all got from the helper for each sample."""
    slots, lengths = program.read("slots"), words(program.read("lengths"))
    return [slots[run * 1280 :][: lengths[run]] for run in range(program.get("runs"))]


@pytest.mark.parametrize(
    ("flags", "sampled", "error"),
    [
        pytest.param(0, Field.IP, errno.EINVAL, id="no-bit"),
        pytest.param(Field.IP | Field.ADDR, Field.IP | Field.ADDR, errno.EINVAL, id="two-bits"),
        pytest.param(Field.IP | 1 << 32, Field.IP, errno.EINVAL, id="second-bit-is-high"),
        pytest.param(Field.TID | Field.CPU, Field.IP, errno.EINVAL, id="einval-before-enoent"),
        pytest.param(Field.IP, Field.ADDR, errno.ENOENT, id="not-sampled"),
        pytest.param(Field.ADDR, Field.IP, errno.ENOENT, id="filled-in-but-not-sampled"),
        pytest.param(Field.ID, Field.IP, errno.ENOENT, id="enoent-before-enosys"),
        pytest.param(Field.ID, Field.ID, errno.ENOSYS, id="unsupported"),
    ],
)
def test_errors_in_their_order(read_one, flags, sampled, error):
    result, result_for_null, buffer, _ = read_one(flags, sampled=sampled)

    assert (result, result_for_null, buffer) == (-error, -error, UNTOUCHED)


@pytest.mark.parametrize("field", WORDS, ids=lambda field: field.name)
def test_field_is_8_bytes_and_equals_the_ring(read_one, field):
    result, result_for_null, buffer, sample = read_one(field, sampled=field)

    assert (result, result_for_null) == (8, 8)
    assert buffer == sample.body + UNTOUCHED[8:]


@pytest.mark.parametrize("size", [0, 3, 8])
def test_copies_no_more_than_size(read_one, size):
    result, _, buffer, sample = read_one(Field.ADDR, sampled=Field.ADDR, size=size)

    assert (result, buffer) == (size, sample.body[:size] + UNTOUCHED[size:])


def test_callchain_has_its_own_size_and_can_be_cut(read_one):
    result, result_for_null, buffer, sample = read_one(
        Field.CALLCHAIN, sampled=Field.CALLCHAIN, size=20
    )

    assert result_for_null == 8 + 8 * len(sample.callchain) >= 24
    assert (result, buffer) == (20, sample.body[:20] + UNTOUCHED[20:])


@pytest.mark.parametrize("entry", ["read_callchain", "tail_calls"])
@pytest.mark.parametrize("get_stack", [1, 0], ids=["both", "task-stack"])
@pytest.mark.parametrize("before", [1, 0], ids=["before", "after"])
def test_callchain_outlasts_helpers_that_unwind(guest, bpf, before, get_stack, entry):
    """6.1 takes the callchain early for a program that calls bpf_get_stack(), else on demand."""
    program = bpf("bpf/unwind.bpf.c", BEFORE=before, GET_STACK=get_stack)
    program.put_fd("next", 0, program.program("read_callchain"))
    event = guest.perf.Event(PAGE_FAULTS, fields=Field.IP | Field.CALLCHAIN, disabled=True)
    event.attach(program.program(entry))

    guest.workload.during([event], guest.workload.touch_pages, 1)

    sample, context_user = event.samples()[-1], 2**64 - 512
    assert list(sample.callchain[:2]) == [context_user, sample.ip]
    assert program.read("callchain")[: program.get("length")] == sample.body[8:]
    assert program.get("from_task") > 0
    assert (program.get("from_sample") > 0) == get_stack


@pytest.mark.linux(before="6.2")  # Later kernels take it before every program, patched or not.
def test_a_filter_takes_the_callchain_only_of_samples_that_it_keeps(guest, watch, callchains_taken):
    program, event = watch("filter", Field.ADDR | Field.CALLCHAIN)
    addresses = guest.workload.touch_pages(10)  # The next mapping takes this one's place.
    program.set(flags=Field.ADDR, first=addresses[3], last=addresses[6])

    assert guest.workload.during([event], guest.workload.touch_pages, 10) == addresses

    assert callchains_taken() == len(event.samples()) == 4


@pytest.mark.parametrize("cpu", [0, 1])
def test_all_fields_of_a_page_fault_equal_the_ring(guest, watch, cpu):
    program, event = watch("read_all", READABLE)
    guest.os.sched_setaffinity(0, [cpu])

    touched = guest.workload.during([event], guest.workload.touch_pages, 5)

    samples, pid = event.samples(), guest.os.getpid()
    assert read_by(program) == [sample.body for sample in samples]
    ours = [(s.addr, s.pid, s.tid, s.cpu, s.period) for s in samples if s.addr in touched]
    assert ours == [(address, pid, pid, cpu, 1) for address in touched]


@INTERRUPTS
def test_all_fields_of_an_overflow_interrupt_equal_the_ring(guest, watch, source):
    program, event = watch("read_all", READABLE, source, period=2_000_000)

    while program.get("runs") < 10:
        guest.workload.during([event], guest.workload.spin, 0.1)

    samples = event.samples()
    assert read_by(program) == [sample.body for sample in samples]
    assert {(sample.addr, sample.period) for sample in samples} == {(0, 2_000_000)}


def test_filter_by_data_address(guest, watch):
    program, event = watch("filter", Field.ADDR)
    addresses = guest.workload.touch_pages(10)  # The next mapping takes this one's place.
    program.set(flags=Field.ADDR, first=addresses[3], last=addresses[6])

    assert guest.workload.during([event], guest.workload.touch_pages, 10) == addresses

    assert [sample.addr for sample in event.samples()] == addresses[3:7]


@INTERRUPTS
def test_filter_by_code_address_keeps_exactly_the_samples_in_range(guest, watch, source):
    program, event = watch("filter", Field.IP, source, period=2_000_000)
    kernel = range(1 << 63, 1 << 64)
    program.set(flags=Field.IP, first=kernel[0], last=kernel[-1])

    while program.get("runs") < 100:
        guest.workload.during([event], guest.workload.spin, 0.1)

    seen = words(program.read("seen"))[: program.get("runs")]
    kept = [sample.ip for sample in event.samples()]
    assert kept == [ip for ip in seen if ip in kernel]
    assert 0 < len(kept) < len(seen)


@pytest.fixture
def two_clocks(guest, watch):
    """The samples of two events with different clocks on the same page faults."""
    clocks = time.CLOCK_MONOTONIC, time.CLOCK_REALTIME
    pairs = [watch("read_all", READABLE, clock=clock) for clock in clocks]
    touched = guest.workload.during([event for _, event in pairs], guest.workload.touch_pages, 3)
    return touched, [(read_by(program), event.samples()) for program, event in pairs]


def test_events_that_share_a_sample_each_read_what_their_ring_holds(two_clocks):
    touched, events = two_clocks

    for read, samples in events:
        assert read == [sample.body for sample in samples]
        assert set(touched) <= {sample.addr for sample in samples}


@pytest.mark.linux(before="6.2")
def test_events_that_share_a_sample_keep_their_own_clocks(guest, two_clocks):
    _, events = two_clocks

    for clock, (read, _) in zip((time.CLOCK_MONOTONIC, time.CLOCK_REALTIME), events, strict=True):
        times = [struct.unpack_from("=Q", body, 16)[0] for body in read]
        assert times == pytest.approx([guest.time.clock_gettime_ns(clock)] * len(read), abs=120e9)


@pytest.mark.linux(since="6.3")
def test_agrees_with_core_access_to_the_sample(guest, bpf):
    program = bpf("bpf/oracle.bpf.c")
    event = guest.perf.Event(PAGE_FAULTS, fields=READABLE, disabled=True)
    event.attach(program.program("oracle"))

    guest.workload.during([event], guest.workload.touch_pages, 5)

    assert program.get("agreed") == 4 * len(event.samples()) >= 20
    assert program.get("differed") == 0
