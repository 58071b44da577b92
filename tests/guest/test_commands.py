"""The commands on the guest's PATH."""

import itertools
import json
import re
import struct

import pytest

from pbguest.perf import EVERYONE, NAMED

TWO_WRITERS = (
    "sh -c 'echo noise; for n in 1 2; do dd if=/dev/zero of=$n bs=512 count=4; done; exit 7'"
)


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_intervals_match_times(writes):
    """The program reads the clock before each record is stamped, and after the one before it."""
    assert writes[0]["interval_ns"] == 0
    elapsed = list(itertools.accumulate(write["interval_ns"] for write in writes))
    assert elapsed == sorted(set(elapsed))
    # So the program's first reading, which we do not know, lies between these two.
    earliest = max(write["time"] - later for write, later in zip(writes, elapsed[1:], strict=False))
    latest = min(write["time"] - since for write, since in zip(writes, elapsed, strict=True))
    assert earliest <= latest


@pytest.mark.series("output-data")
def test_bpf_output_data(vm):
    result = vm.run(f"bpf-output-data --json {TWO_WRITERS}", check=False)

    writes = records(result)
    assert result.status == 7
    assert [write["position"] for write in writes] == [0, 512, 1024, 1536] * 2
    assert_intervals_match_times(writes[:4])
    assert_intervals_match_times(writes[4:])


@pytest.mark.series("output-sample")
def test_bpf_output_sample(vm):
    writes = records(vm.run("bpf-output-sample --json"))

    assert [write["size"] for write in writes] == [8, 8, 8]
    assert_intervals_match_times(writes)


@pytest.mark.series("read-sample")
@pytest.mark.parametrize("field", ["ip", "addr"])
def test_bpf_read_sample(vm, field):
    # A static busybox is loaded at 0x400000, and its stack and the kernel lie far above.
    result = vm.run(f"bpf-read-sample --json --{field} 400000-7fffff")

    kept, seen = map(int, re.fullmatch(r"kept (\d+) of (\d+) samples\n", result.stderr).groups())
    addresses = [sample[field] for sample in records(result)]
    assert 0 < len(addresses) == kept < seen
    assert all(0x400000 <= address <= 0x7FFFFF for address in addresses)


@pytest.mark.without_series("output-data")
def test_a_command_says_that_the_kernel_lacks_its_helper(vm):
    result = vm.run("bpf-output-data", check=False)

    assert result.status == 2
    assert "undeclared function 'bpf_output_data'" in result.stderr


@pytest.mark.series("read-sample")
@pytest.mark.parametrize("name", NAMED)
def test_bpf_read_sample_opens_no_event_that_allows_large_pebs(vm, guest, record, name):
    """Its attributes are seen as it passes them to the kernel, so this needs no PMU."""
    attr = guest.tracefs.syscall_argument(0)
    fetch = f"type=+u0({attr}):u32", f"config=+u8({attr}):u64", f"flags=+u40({attr}):u64"
    probe = guest.tracefs.Probe(guest.tracefs.syscall("perf_event_open"), *fetch)
    events = [record(probe, pid=EVERYONE, cpu=cpu) for cpu in guest.perf.online_cpus()]

    vm.run(f"bpf-read-sample --event {name}", check=False)

    opened = [struct.unpack_from("=IQQ", s.raw, 16) for event in events for s in event.samples()]
    precise_ip = {flags >> 15 & 3 for *event, flags in opened if tuple(event) == NAMED[name][0]}
    assert precise_ip == {0}
