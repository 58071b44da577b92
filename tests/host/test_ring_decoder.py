"""The ring reader, against a writer modelled on <linux/perf_event.h>."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pbguest import ring
from pbguest.records import Decoder, Field, Lost, Other, Sample

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
U32, U64 = st.integers(0, 2**32 - 1), st.integers(0, 2**64 - 1)
PAGE = 4096


def framed(kind, body):
    return struct.pack("=IHH", kind, 0, 8 + len(body)) + body


@st.composite
def samples(draw, fields):
    body, values = b"", {}
    for bit, name in (
        (0, "ip"),
        (1, "tid"),
        (2, "time"),
        (3, "addr"),
        (6, "id"),
        (7, "cpu"),
        (8, "period"),
    ):
        if not fields >> bit & 1:
            continue
        if name == "tid":
            values["pid"], values["tid"] = draw(U32), draw(U32)
            body += struct.pack("=II", values["pid"], values["tid"])
        else:
            values[name] = draw(U32 if name == "cpu" else U64)
            body += struct.pack("=Q", values[name])
    if fields >> 5 & 1:
        chain = values["callchain"] = tuple(draw(st.lists(U64, max_size=4)))
        body += struct.pack(f"=Q{len(chain)}Q", len(chain), *chain)
    if fields >> 10 & 1:
        raw = draw(st.binary(max_size=60))
        raw = values["raw"] = raw + bytes((4 - len(raw)) % 8)
        body += struct.pack("=I", len(raw)) + raw
    return framed(9, body), Sample(body, **values)


LOST = U64.map(lambda count: (framed(2, struct.pack("=QQ", 7, count)), Lost(count)))
THROTTLE = st.just((framed(5, bytes(24)), Other(5, bytes(24))))


class Writer:
    def __init__(self, size, position):
        self.memory = bytearray(b"\xee" * (PAGE + size))
        self.size, self.head = size, position
        struct.pack_into("=4Q", self.memory, 1024, position, position, PAGE, size)

    def write(self, data):
        for byte in data:
            self.memory[PAGE + self.head % self.size] = byte
            self.head = (self.head + 1) % 2**64
        struct.pack_into("=Q", self.memory, 1024, self.head)


@seeded
@given(
    st.data(), st.sets(st.sampled_from(list(Field))).map(sum), st.integers(0, 127), st.booleans()
)
def test_what_is_written_is_read_wherever_it_wraps(data, fields, word, counter_wraps):
    writer = Writer(1024, 8 * word + (2**64 - 1024) * counter_wraps)
    batch = st.lists(samples(fields) | LOST | THROTTLE, max_size=5)

    for written in data.draw(st.lists(batch, min_size=1, max_size=4)):
        writer.write(b"".join(encoded for encoded, _ in written))

        assert Decoder(fields).decode(ring.take(writer.memory)) == [record for _, record in written]
        assert ring.take(writer.memory) == b""


@pytest.mark.parametrize("position", range(0, 64, 8))
def test_a_full_ring_split_at_every_word(position):
    writer = Writer(64, position)
    writer.write(bytes(range(64)))

    assert ring.take(writer.memory) == bytes(range(64))


def test_an_overrun_is_an_error():
    writer = Writer(64, 0)
    writer.write(bytes(72))

    with pytest.raises(ValueError, match="72 bytes are pending"):
        ring.take(writer.memory)


@seeded
@given(samples(sum(Field)), st.sampled_from([-8, 8]))
def test_a_sample_of_the_wrong_length_is_an_error(sample, change):
    body = sample[1].body

    with pytest.raises(ValueError, match=r"cut short|bytes of fields"):
        Decoder(sum(Field)).decode(framed(9, (body + bytes(8))[: len(body) + change]))


@pytest.mark.parametrize("size", [0, 12, 64])
def test_an_impossible_header_is_an_error(size):
    with pytest.raises(ValueError, match="impossible size"):
        Decoder(0).decode(struct.pack("=IHH", 9, 0, size) + bytes(8))


def test_fields_that_it_cannot_decode_are_refused():
    with pytest.raises(ValueError, match="0x10"):
        Decoder(Field.IP | 1 << 4)
