"""All three helpers on all CPUs, while events, programs and CPUs come and go."""

import json
import shutil
import struct
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import pytest
from load import FIELDS, FRAME

from patchbed.kbuild.bpf import compile_object
from pbguest.records import Decoder, Sample

pytestmark = [pytest.mark.series("output-sample"), pytest.mark.deadline(3600)]

HERE = Path(__file__).parent
HEADER = struct.Struct("=IIII")  # struct payload: checksum, producer, number, size
SAMPLE_OFFSET = 16


class Run:
    """Every record that came out of the guest has been found intact."""

    def __init__(self, vm, tmp_path, records, mode):
        if vm.run("test -e /sys/devices/system/cpu/cpu1/online", check=False).status:
            pytest.fail("no CPU can go offline. Build with --profile debug", pytrace=False)
        program = shutil.copy(
            compile_object(vm.kernel, HERE / "stress.bpf.c"), tmp_path / "stress.o"
        )
        self.numbers, self.cpus, self.intact = defaultdict(list), set(), 0
        with tempfile.TemporaryFile() as frames:
            errors, copy = bytearray(), [HERE / "load.py", program]
            command = f"python3 load.py {records} {mode}"
            assert not vm.stream(command, frames.write, errors.extend, copy=copy), errors.decode()
            self.totals = json.loads(errors)
            frames.seek(0)
            while head := frames.read(FRAME.size):
                sample, own, length = FRAME.unpack(head)
                for record in Decoder(FIELDS).decode(frames.read(length)):
                    if isinstance(record, Sample):
                        self._check(record, sample, own)

    def _check(self, record, sample, own):
        raw, start = record.raw, SAMPLE_OFFSET if sample else self.totals["offset"]
        checksum, producer, number, size = HEADER.unpack_from(raw, start)
        end = start + HEADER.size + size
        assert zlib.adler32(raw[start + 4 : end]) == checksum, f"corrupt: {raw.hex()}"
        assert raw[end:] == bytes(-(4 + end) % 8), f"wrongly padded: {raw.hex()}"
        assert not sample or raw[8:start] == struct.pack("=I4x", end - start)
        self.intact += 1
        self.cpus.add(record.cpu)
        if own:
            self.numbers[2 * producer + sample].append(number)

    def __str__(self):
        return (
            "{intact:,} intact records, {reads:,} callchains read, {events:,} events opened, "
            "{programs:,} programs attached, a CPU offline {hotplugs} times"
        ).format(intact=self.intact, **self.totals)


def test_every_record_is_intact_and_accounted_for(vm, tmp_path, pytestconfig):
    wanted = pytestconfig.getoption("--records")

    run = Run(vm, tmp_path, wanted, "steady")

    produced, lost = run.totals["produced"], run.totals["lost"]
    received = [run.numbers[ring] for ring in range(len(produced))]
    for numbers, made, missed in zip(received, produced, lost, strict=True):
        assert numbers == sorted(set(numbers))
        assert numbers[-1] < made == len(numbers) + missed
    assert sum(map(len, received)) >= wanted
    assert run.cpus == set(range(vm.settings.cpus))
    assert run.totals["misreads"] == 0 < run.totals["reads"]
    print(f"{sum(produced):,} produced = {sum(map(len, received)):,} received + {sum(lost):,} lost")
    print(run)


def test_the_first_event_opens_and_the_last_closes_under_load(vm, tmp_path, pytestconfig):
    run = Run(vm, tmp_path, pytestconfig.getoption("--records") // 10, "flicker")

    assert run.intact
    assert run.totals["misreads"] == 0
    print(run)
