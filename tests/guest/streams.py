"""The numbered payloads of bpf/stream.bpf.c, through either output helper."""

import struct

import pytest
from layouts import COMMON, bpf_record, noise, with_payload

from pbguest.records import Field

PATTERN = noise(251 + 600)
HELPERS = [
    pytest.param("bpf_output_data", marks=pytest.mark.series("output-data")),
    pytest.param("bpf_output_sample", marks=pytest.mark.series("output-sample")),
]


def payload(number):
    return struct.pack("=I", number) + PATTERN[number % 251 :][: number * 37 % 600]


class Stream:
    def __init__(self, guest, bpf, helper, place):
        self.guest, self.helper = guest, helper
        self.program = bpf("bpf/stream.bpf.c", HELPER=helper)
        self.program.set(pattern=PATTERN)
        probe = guest.tracefs.Probe(place)
        guest.perf.Event(probe.event(), disabled=True).attach(self.program.program("stream"))
        if helper == "bpf_output_data":
            self.event, self.offset = probe.event(), probe.fixed_size()
        else:
            self.event, self.offset = guest.tracefs.event("ftrace:bpf"), 16

    def open(self, **options):
        return self.guest.perf.Event(self.event, fields=Field.RAW | Field.CPU, **options)

    def numbers(self, samples):
        """The numbers of these samples, each of which must be intact."""
        numbers = [struct.unpack_from("=I", sample.raw, self.offset)[0] for sample in samples]
        for number, sample in zip(numbers, samples, strict=True):
            if self.helper == "bpf_output_data":
                assert sample.raw[self.offset :] == with_payload(self.offset, payload(number))
            else:
                assert sample.raw[COMMON:] == bpf_record(payload(number))
        return numbers
