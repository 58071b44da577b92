"""What the records must hold, worked out from docs/helpers.md and not from the kernel."""

import random
import struct

PERF_MAX_TRACE_SIZE = 8192
COMMON = 8  # The fields that all trace events begin with.


def noise(size, seed=0):
    """Bytes that are never 0, so that none can pass for padding."""
    return bytes(random.Random(seed).choices(range(1, 256), k=size))


def with_payload(offset, payload):
    """A raw record from `offset` on. With its u32 length, a record is a multiple of 8 bytes."""
    return payload + bytes(-(4 + offset + len(payload)) % 8)


def bpf_record(payload):
    """An ftrace:bpf record behind its common fields."""
    return struct.pack("=I4x", len(payload)) + with_payload(16, payload.ljust(8, b"\0"))


def string_at(raw, offset):
    """The string that a __data_loc field points to, and where it ends."""
    start, size = struct.unpack_from("=HH", raw, offset)
    return raw[start : start + size], start + size


def words(data):
    return list(struct.unpack(f"={len(data) // 8}Q", data))
