import errno
import struct
from pathlib import Path

import pytest
from layouts import PERF_MAX_TRACE_SIZE, noise, string_at, with_payload, words

from patchbed.kbuild.bpf import compile_object
from pbguest.perf import EVERYONE
from pbguest.workload import POKED

pytestmark = pytest.mark.series("output-data")
HELPER = "bpf_output_data"
KINDS = pytest.mark.parametrize("returns", [False, True], ids=["kprobe", "kretprobe"])


@pytest.fixture
def path_probe(guest, poked):
    """A probe that fetches poke()'s path, at offset 16, and then its number."""
    path, number = map(guest.tracefs.syscall_argument, (0, 1))
    return guest.tracefs.Probe(poked, f"path=+0({path}):ustring", f"number={number}:u16")


def test_payload_follows_the_fetched_arguments(guest, poked, emitter, record):
    program = emitter(HELPER, b"hello, ring")
    probe = guest.tracefs.Probe(poked, f"number={guest.tracefs.syscall_argument(1)}:u32")
    event = record(probe, program.program("emit"))

    guest.workload.poke(0xC0FFEE)

    [sample] = event.samples()
    assert program.get("first_result") == 0
    assert sample.raw[16:] == struct.pack("=I", 0xC0FFEE) + b"hello, ring" + bytes(5)


def test_payload_follows_a_return_value(guest, poked, emitter, record):
    program = emitter(HELPER, b"returned")
    probe = guest.tracefs.Probe(poked, "result=$retval:s64", returns=True)
    event = record(probe, program.program("emit"))

    guest.workload.poke()

    [sample] = event.samples()
    assert sample.raw[24:] == struct.pack("=q", -errno.ENOENT) + b"returned" + bytes(4)


def test_payload_follows_fetched_strings(guest, path_probe, emitter, record):
    program = emitter(HELPER, b"behind")
    event = record(path_probe, program.program("emit"))
    paths = ["/" + "x" * length for length in (1, 2, 7, 8, 100)]

    for path in paths:
        guest.workload.poke(7, path=path)

    for path, sample in zip(paths, event.samples(), strict=True):
        string, end = string_at(sample.raw, 16)
        assert string == path.encode() + b"\0"
        assert sample.raw[20:end] == struct.pack("=H", 7) + string
        assert sample.raw[end:] == with_payload(end, b"behind")


def test_payload_follows_a_kretprobes_string(guest, poked, emitter, record):
    program = emitter(HELPER, b"behind")
    probe = guest.tracefs.Probe(poked, 'text=\\"fetched":string', returns=True)
    event = record(probe, program.program("emit"))

    guest.workload.poke()

    [sample] = event.samples()
    assert sample.raw[28:] == with_payload(28, b"fetched\0behind")


@KINDS
def test_any_size_arrives_with_zero_padding_and_no_length(guest, poked, emitter, record, returns):
    data = noise(4000)
    program = emitter(HELPER, data)
    probe = guest.tracefs.Probe(poked, returns=returns)
    event = record(probe, program.program("emit"))
    sizes = [4000, 513, *range(17, 0, -1)]  # Falling, so that each leaves dirt for the next.

    for size in sizes:
        program.set(first_size=size)
        guest.workload.poke(cpu=0)

    offset = probe.fixed_size()
    expected = [with_payload(offset, data[:size]) for size in sizes]
    assert [sample.raw[offset:] for sample in event.samples()] == expected


@pytest.mark.parametrize(
    ("second", "result", "winner"),
    [(b"short", 0, b"short"), (noise(8500), -errno.ENOMEM, b"the first payload")],
    ids=["second-succeeds", "second-fails"],
)
def test_last_successful_call_wins(guest, poked, emitter, record, second, result, winner):
    program = emitter(HELPER, b"the first payload", second)
    event = record(guest.tracefs.Probe(poked), program.program("emit"))

    guest.workload.poke()

    assert program.get("second_result") == result
    assert [sample.raw[16:] for sample in event.samples()] == [with_payload(16, winner)]


def test_a_run_spans_all_programs_on_the_probe(guest, poked, emitter, record):
    programs = [emitter(HELPER, b"from the first"), emitter(HELPER, b"second"), emitter(HELPER)]
    event = record(guest.tracefs.Probe(poked), *(program.program("emit") for program in programs))

    guest.workload.poke()

    assert [program.get("runs") for program in programs] == [1, 1, 1]
    assert [sample.raw[16:] for sample in event.samples()] == [with_payload(16, b"second")]


@pytest.mark.parametrize("dropper", [0, 1], ids=["first", "last"])
def test_any_program_returning_0_drops_the_record(guest, poked, emitter, record, dropper):
    programs = [emitter(HELPER, b"doomed", keep=int(index != dropper)) for index in range(2)]
    event = record(guest.tracefs.Probe(poked), *(program.program("emit") for program in programs))

    guest.workload.poke()

    assert [program.get("first_result") for program in programs] == [0, 0]
    assert event.samples() == []


@KINDS
def test_a_dropped_payload_does_not_join_the_next_record(guest, poked, emitter, record, returns):
    program = emitter(HELPER, b"stale payload", keep=0)
    probe = guest.tracefs.Probe(poked, returns=returns)
    event = record(probe, program.program("emit"))
    unrelated = record(guest.tracefs.Probe(guest.tracefs.syscall("getppid")))

    guest.workload.poke(cpu=0)
    guest.os.getppid()
    guest.workload.poke()
    program.set(first_size=0, keep=1)
    guest.workload.poke()

    assert [sample.raw[16:] for sample in unrelated.samples()] == [bytes(4)]
    assert [sample.raw[probe.fixed_size() :] for sample in event.samples()] == [bytes(4)]


@KINDS
def test_size_limit_counts_the_record_and_its_length_word(guest, poked, emitter, record, returns):
    data = noise(9000)
    program = emitter(HELPER, data)
    probe = guest.tracefs.Probe(poked, returns=returns)
    event = record(probe, program.program("emit"))
    offset = probe.fixed_size()
    largest = PERF_MAX_TRACE_SIZE - 4 - offset

    for size in (largest, largest + 1, largest + 4, PERF_MAX_TRACE_SIZE, 9000):
        program.set(first_size=size)
        guest.workload.poke()

        [sample] = event.samples()
        expected = (0, data[:size]) if size == largest else (-errno.ENOMEM, bytes(4))
        assert (program.get("first_result"), sample.raw[offset:]) == expected


def test_size_limit_counts_fetched_strings(guest, path_probe, emitter, record):
    path = "/" + "s" * 2999
    end = path_probe.fixed_size() + len(path) + 1
    data = noise(PERF_MAX_TRACE_SIZE - 4 - end)
    program = emitter(HELPER, data)
    event = record(path_probe, program.program("emit"))

    guest.workload.poke(path=path)
    assert program.get("first_result") == 0
    guest.workload.poke(path=path + "s")
    assert program.get("first_result") == -errno.ENOMEM

    fits, too_long = event.samples()
    assert fits.raw[end:] == data
    assert string_at(too_long.raw, 16) == (path.encode() + b"s\0", end + 1)
    assert too_long.raw[end + 1 :] == with_payload(end + 1, b"")


@KINDS
@pytest.mark.parametrize(
    ("measured", "fetched", "kept"),
    [
        (b"brief", b"much longer", b"much \0"),
        (b"much longer", b"brief", b"brief\0"),
        (None, b"brief", b""),
    ],
    ids=["grows", "shrinks", "appears"],
)
def test_a_string_that_changes_keeps_to_the_room_that_the_helper_left_it(
    guest, poked, bpf, record, returns, measured, fetched, kept
):
    program = bpf("bpf/swap.bpf.c")
    locator = record(guest.tracefs.Probe(poked), program.program("locate"))
    guest.workload.poke()
    locator.close()
    [strings], [text] = (words(program.read(name)) for name in ("strings_at", "text_at"))
    program.set(strings=fetched.ljust(32, b"\0") + (measured or b""))
    program.set(text=strings + 32 if measured else 0, later=strings)
    probe = guest.tracefs.Probe(poked, f"text=+0(@{text:#x}):string", returns=returns)
    event = record(probe, program.program("swap"))

    guest.workload.poke()

    [sample] = event.samples()
    end = probe.fixed_size()
    assert string_at(sample.raw, end - 4) == (kept, end + len(kept))
    assert sample.raw[end:] == with_payload(end, kept + b"payload")


def test_uprobes_get_einval(guest, poked, emitter, record):
    # After a kprobe on the same CPU, whose hit must not be taken for the uprobe's.
    record(guest.tracefs.Probe(poked), emitter(HELPER, b"kprobe").program("emit"))
    guest.workload.poke(cpu=0)
    program = emitter(HELPER, b"nowhere to go")
    probe = guest.tracefs.Probe(guest.workload.libc_function(POKED))
    event = record(probe, program.program("emit"))

    guest.workload.poke()

    assert program.get("first_result") == -errno.EINVAL
    assert [sample.raw[16:] for sample in event.samples()] == [bytes(4)]


@pytest.mark.arch("x86_64")
def test_multi_kprobes_get_einval(guest, poked, emitter):
    program = emitter(HELPER, b"nowhere to go", SECTION=f'"kprobe.multi/{poked}"')
    program.attach("emit")

    guest.workload.poke()

    assert program.get("first_result") == -errno.EINVAL


@KINDS
def test_programs_run_only_on_recorded_cpus(guest, poked, emitter, record, returns):
    program = emitter(HELPER, b"data")
    probe = guest.tracefs.Probe(poked, returns=returns)
    event = record(probe, program.program("emit"), pid=EVERYONE, cpu=0)

    guest.workload.poke(times=3, cpu=0)
    guest.workload.poke(times=5, cpu=1)

    assert program.get("runs") == len(event.samples()) == 3


def test_programs_run_only_in_recorded_tasks(guest, poked, emitter, record):
    program = emitter(HELPER, b"data")
    event = record(guest.tracefs.Probe(poked), program.program("emit"))

    guest.workload.poke(times=3, cpu=0)
    guest.workload.Background(guest.workload.poke, times=5, cpu=0).wait()

    assert program.get("runs") == len(event.samples()) == 3


@pytest.mark.parametrize("order", [1, -1], ids=["plain-first", "plain-last"])
def test_one_other_program_makes_them_all_run_everywhere(guest, poked, bpf, emitter, record, order):
    plain, outputs = bpf("bpf/plain.bpf.c"), emitter(HELPER, b"data")
    programs = [plain.program("on_probe"), outputs.program("emit")][::order]
    event = record(guest.tracefs.Probe(poked), *programs, pid=EVERYONE, cpu=0)

    guest.workload.poke(times=5, cpu=1)

    assert (plain.get("runs"), outputs.get("runs"), event.samples()) == (5, 5, [])


def test_a_program_that_may_tail_call_is_never_skipped(guest, poked, bpf, emitter, record):
    caller, callee = bpf("bpf/delegate.bpf.c"), emitter(HELPER, b"callee")
    caller.put_fd("next", 0, callee.program("emit"))
    event = record(guest.tracefs.Probe(poked), caller.program("tail_calls"), pid=EVERYONE, cpu=0)

    guest.workload.poke(cpu=0)
    guest.workload.poke(times=5, cpu=1)

    assert [sample.raw[16:] for sample in event.samples()] == [with_payload(16, b"callee")]
    assert callee.get("runs") == 6


def test_a_program_with_a_replaced_function_is_never_skipped(vm, guest, poked, bpf, record):
    caller = bpf("bpf/delegate.bpf.c").program("calls")
    event = record(guest.tracefs.Probe(poked), caller, pid=EVERYONE, cpu=0)
    compiled = compile_object(vm.kernel, Path(__file__).parent / "bpf/replacement.bpf.c")
    replacement = guest.bpf.Object(compiled.read_bytes(), targets={"replacement": caller})
    replacement.attach("replacement")

    guest.workload.poke(cpu=0)
    guest.workload.poke(times=5, cpu=1)

    assert [sample.raw[16:] for sample in event.samples()] == [with_payload(16, b"replacement")]
    assert replacement.get("runs") == 6


@pytest.mark.arch("x86_64")  # Only a probe on the ftrace site runs with interrupts on.
def test_a_timer_that_interrupts_the_program_gets_einval(guest, poked, bpf, record):
    program = bpf("bpf/timer.bpf.c")
    event = record(guest.tracefs.Probe(poked), program.program("wait_for_timer"))

    guest.workload.poke()

    assert program.get("interrupted") == 1
    assert program.get("timer_result") == -errno.EINVAL
    assert [sample.raw[16:] for sample in event.samples()] == [with_payload(16, b"probe")]


@KINDS
def test_an_argument_that_faults_shows_no_earlier_payload(guest, poked, emitter, record, returns):
    earlier = guest.tracefs.Probe(guest.tracefs.syscall("getppid"))
    record(earlier, emitter(HELPER, noise(100)).program("emit"))
    probe = guest.tracefs.Probe(poked, "unreadable=+0(+0(\\8)):u64", returns=returns)
    event = record(probe, emitter(HELPER, b"payload").program("emit"))
    guest.os.sched_setaffinity(0, [0])

    guest.os.getppid()
    guest.workload.poke()

    [sample] = event.samples()
    end = probe.fixed_size()
    assert sample.raw[end - 8 :] == bytes(8) + with_payload(end, b"payload")


@pytest.mark.guard
@pytest.mark.parametrize("keep", [0, 1])
def test_tracepoint_programs_still_keep_or_drop_their_record(guest, bpf, keep):
    """They go through the function that the series teaches about kprobes' hits."""
    program = bpf("bpf/plain.bpf.c")
    program.set(keep=keep)
    event = guest.perf.Event(guest.tracefs.event(f"syscalls:sys_enter_{POKED}"))
    event.attach(program.program("on_tracepoint"))

    guest.workload.poke(times=3)

    assert (program.get("runs"), event.count()) == (3, 3 * keep)


def test_perf_script_still_parses_the_record(vm, guest, path_probe, emitter):
    program = emitter(HELPER, noise(100))
    guest.perf.Event(path_probe.event(), disabled=True).attach(program.program("emit"))

    script = vm.run(
        f"perf record -o perf.data -qBN --no-bpf-event -e {path_probe.name()} -- "
        """python3 -Sc 'import os; os.truncate("/tmp", 42)'; perf script -F trace"""
    )

    assert program.get("first_result") == 0
    assert script.stdout.strip().endswith(') path="/tmp" number=42')
