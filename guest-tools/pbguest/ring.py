"""The reader's side of a perf ring buffer."""

import mmap

# In struct perf_event_mmap_page, counted in 64-bit words.
HEAD, TAIL, DATA_OFFSET, DATA_SIZE = range(128, 132)


def take(ring: mmap.mmap | bytearray) -> bytes:
    """Consume all that the kernel has written, joined up where it wraps.

    Python has no memory barriers. Each word is loaded or stored whole, and on a
    weakly ordered CPU we rely on the interpreter's work between the accesses.
    """
    with memoryview(ring) as view, view.cast("Q") as words:
        head, tail = words[HEAD], words[TAIL]
        offset, size = words[DATA_OFFSET], words[DATA_SIZE]
        length = (head - tail) % 2**64
        if length > size:
            raise ValueError(f"{length} bytes are pending in a ring of {size}")
        start = tail % size
        first = min(length, size - start)
        data = bytes(view[offset + start : offset + start + first])
        data += view[offset : offset + length - first]
        words[TAIL] = head
    return data
