import errno
import re
import struct

import pytest
from layouts import COMMON, bpf_record, noise, with_payload
from streams import Stream

from pbguest.perf import EVERYONE, PAGE_FAULTS
from pbguest.records import Field
from pbguest.workload import POKED

pytestmark = pytest.mark.series("output-sample")
HELPER = "bpf_output_sample"


@pytest.fixture
def attach(guest, poked):
    """Attach a program to a probe that nobody records."""

    def to_probe(program, place=poked, returns=False):
        probe = guest.tracefs.Probe(place, returns=returns)
        guest.perf.Event(probe.event(), disabled=True).attach(program.program("emit"))
        return program

    return to_probe


@pytest.fixture
def listen(guest):
    return lambda **options: guest.perf.Event(
        guest.tracefs.event("ftrace:bpf"), fields=Field.RAW, **options
    )


def bodies(event):
    return [sample.raw[COMMON:] for sample in event.samples()]


def test_a_program_with_both_helpers_runs_where_either_is_recorded(guest, emitter, attach, listen):
    program = attach(emitter("bpf_output_data", b"data", b"sample", SECOND=HELPER))
    event = listen(pid=EVERYONE, cpu=0)

    guest.workload.poke(times=3, cpu=0)
    guest.workload.poke(times=5, cpu=1)

    assert bodies(event) == [bpf_record(b"sample")] * 3
    assert program.get("runs") == 3


def test_tracefs_describes_the_record(vm, guest, emitter, attach, listen):
    attach(emitter(HELPER, b"described"))
    event = listen()

    guest.workload.poke()

    [sample] = event.samples()
    layout = guest.tracefs.layout("ftrace:bpf")
    assert b"field:u32 size;" in vm.read("/sys/kernel/tracing/events/ftrace/bpf/format")
    assert struct.unpack_from("=H", sample.raw)[0] == guest.tracefs.event("ftrace:bpf")[1]
    assert struct.unpack_from("=I", sample.raw, layout["size"][0]) == (9,)
    assert sample.raw[layout["data"][0] :] == b"described" + bytes(3)


@pytest.mark.parametrize("returns", [False, True], ids=["kprobe", "kretprobe"])
@pytest.mark.parametrize("keep", [0, 1])
def test_each_call_writes_a_record_whatever_is_returned(
    guest, emitter, attach, listen, returns, keep
):
    program = attach(emitter(HELPER, b"one", b"and another", keep=keep), returns=returns)
    event = listen()

    guest.workload.poke()

    assert (program.get("first_result"), program.get("second_result")) == (0, 0)
    assert bodies(event) == [bpf_record(b"one"), bpf_record(b"and another")]


def test_any_size_arrives_with_zero_padding(guest, poked, emitter, attach, listen, record):
    # This probe's records go through the same buffer, and dirty the hole and the padding.
    record(guest.tracefs.Probe(poked, *(f"dirt{n}=\\-1:s64" for n in range(4))))
    data = noise(4096)
    program = attach(emitter(HELPER, data))
    event = listen()
    sizes = [4096, 4095, 513, *range(17, 0, -1)]

    for size in sizes:
        program.set(first_size=size)
        guest.workload.poke(cpu=0)

    assert bodies(event) == [bpf_record(data[:size]) for size in sizes]


def test_a_sample_has_the_registers_of_its_own_writing(vm, guest, emitter, attach):
    attach(emitter(HELPER, b"from where?"))
    event = guest.perf.Event(guest.tracefs.event("ftrace:bpf"), fields=Field.IP)

    guest.workload.poke()

    [sample] = event.samples()
    symbols = (line.split() for line in vm.read("/proc/kallsyms").decode().splitlines())
    below = [(int(at, 16), name) for at, _, name, *_ in symbols if int(at, 16) <= sample.ip]
    assert max(below)[1] in ("perf_bpf_event_submit", HELPER)


def test_uprobe_programs_write_records_too(guest, emitter, attach, listen):
    attach(emitter(HELPER, b"preemptible"), guest.workload.libc_function(POKED))
    event = listen()

    guest.workload.poke()

    assert bodies(event) == [bpf_record(b"preemptible")]


def test_e2big_above_4096_bytes(guest, emitter, attach, listen):
    program = attach(emitter(HELPER, noise(4097), noise(4096)))
    event = listen()

    guest.workload.poke()

    assert (program.get("first_result"), program.get("second_result")) == (-errno.E2BIG, 0)
    assert bodies(event) == [bpf_record(noise(4096))]


def test_enoent_when_nobody_records(guest, emitter, attach, listen):
    program = attach(emitter(HELPER, b"unheard"))
    results = []

    def poke():
        guest.workload.poke()
        results.append(program.get("first_result"))

    poke()
    event = listen()
    poke()
    event.close()
    poke()

    assert results == [-errno.ENOENT, 0, -errno.ENOENT]


def test_enoent_when_other_events_have_the_closed_ones_memory(guest, emitter, attach, listen):
    program = attach(emitter(HELPER, b"unheard"))
    listen().close()
    others = [
        guest.perf.Event(guest.tracefs.event(f"syscalls:sys_{end}_{name}"))
        for name in ("chroot", "linkat", "mknodat", "umount")
        for end in ("enter", "exit")
    ]

    guest.workload.poke()

    assert program.get("first_result") == -errno.ENOENT
    assert [event.count() for event in others] == [0] * len(others)


def test_enoent_on_a_cpu_that_is_not_recorded(guest, emitter, attach, listen):
    program = attach(emitter(HELPER, b"unheard"))
    event = listen(pid=EVERYONE, cpu=0)

    guest.workload.poke(cpu=1)

    assert (program.get("first_result"), bodies(event)) == (-errno.ENOENT, [])


def test_enoent_in_a_task_that_is_not_recorded(guest, emitter, attach, listen):
    program = attach(emitter(HELPER, b"unheard"))
    event = listen()

    guest.workload.Background(guest.workload.poke).wait()

    assert (program.get("first_result"), bodies(event)) == (-errno.ENOENT, [])


def test_ebusy_inside_another_event_of_the_same_context(guest, emitter, attach, listen):
    program = attach(emitter(HELPER, b"nested"), "perf_event_output_forward")
    event = listen()
    faults = guest.perf.Event(PAGE_FAULTS, fields=Field.ADDR, disabled=True)

    touched = guest.workload.during([faults], guest.workload.touch_pages, 3)

    assert (program.get("first_result"), bodies(event)) == (-errno.EBUSY, [])
    assert set(touched) <= {sample.addr for sample in faults.samples()}


@pytest.mark.parametrize(
    "helpers", [("bpf_output_data", HELPER), (HELPER, "bpf_output_data")], ids="-".join
)
def test_both_helpers_in_one_run(guest, poked, emitter, listen, record, helpers):
    # So large that they would overlap if they shared perf's trace buffer.
    payloads = {"bpf_output_data": noise(8000, seed=1), HELPER: noise(4096, seed=2)}
    program = emitter(helpers[0], *map(payloads.get, helpers), SECOND=helpers[1])
    probed, event = record(guest.tracefs.Probe(poked), program.program("emit")), listen()

    guest.workload.poke()

    assert [s.raw[16:] for s in probed.samples()] == [with_payload(16, payloads["bpf_output_data"])]
    assert bodies(event) == [bpf_record(payloads[HELPER])]


def test_opening_and_closing_while_programs_fire(guest, bpf, poked):
    stream = Stream(guest, bpf, HELPER, poked)
    guest.os.sched_setaffinity(0, [0])
    firing = guest.workload.Background(guest.workload.poke, times=10**9, cpu=1)
    numbers, rounds_heard = [], 0

    while rounds_heard < 40:
        event = stream.open(pid=EVERYONE, cpu=1, pages=2)
        samples = [record for record in event.records() if hasattr(record, "raw")]
        event.close()
        numbers += stream.numbers(samples)
        rounds_heard += bool(samples)
    firing.close()

    assert numbers == sorted(set(numbers))
    assert len(numbers) <= stream.program.get("produced") < stream.program.get("attempts")


def test_perf_script_prints_the_posted_line(vm, emitter, attach):
    attach(emitter(HELPER, struct.pack("=Q", 0x542B426), b"\x2a"), "generic_perform_write")

    script = vm.run(
        "perf record -o perf.data -qBN --no-bpf-event -e ftrace:bpf -- "
        "dd if=/dev/zero of=test bs=4k count=3 && perf script"
    )

    lines = [
        re.sub(r"^ *dd +\d+ \[\d+\] +[\d.]+: ", "", line) for line in script.stdout.splitlines()
    ]
    assert lines == 3 * [
        "ftrace:bpf: 8: (000000000542b426, ...)",
        "ftrace:bpf: 1: (000000000000002a, ...)",
    ]
