import mmap

import pytest

from pbguest.ubpf.memory import Fault, Memory


@pytest.fixture
def memory():
    return Memory()


@pytest.mark.parametrize("make", [bytearray, lambda size: mmap.mmap(-1, size)])
def test_a_region_is_used_in_place(memory, make):
    data = make(8)
    address = memory.map("data", data, writable=True)
    memory.write(address + 6, b"yz")
    data[:2] = b"ab"
    assert data[6:] == b"yz"
    assert memory.read(address, 8) == b"ab\0\0\0\0yz"
    assert memory.string(address) == b"ab"


@pytest.mark.parametrize(("offset", "size"), [(-1, 1), (-1, 2), (7, 2), (8, 1), (0, 2**32)])
def test_a_stray_read_names_the_nearest_region(memory, offset, size):
    _, address, _ = (memory.map(name, bytes(8), writable=False) for name in "abc")
    with pytest.raises(Fault) as caught:
        memory.read(address + offset, size)
    assert caught.value.message == f"{size}-byte read at offset {offset} of b, whose size is 8"
    assert caught.value.pc is None


def test_a_refused_write_changes_nothing(memory):
    data = bytearray(4)
    with pytest.raises(Fault, match="4-byte write at offset 1 of data"):
        memory.write(memory.map("data", data, writable=True) + 1, b"abcd")
    with pytest.raises(Fault, match="of rodata, which is read-only"):
        memory.write(memory.map("rodata", data, writable=False), b"a")
    assert data == bytes(4)


def test_nothing_is_mapped_elsewhere(memory):
    address = memory.map("data", bytes(8), writable=False)
    with pytest.raises(Fault, match=r"at 0x4, where nothing is mapped \(a null pointer"):
        memory.read(4, 1)
    memory.unmap(address)
    for stray in address, 2**64 - 1:
        with pytest.raises(Fault, match=r"nothing is mapped$"):
            memory.read(stray, 1)


def test_empty_regions_have_addresses_of_their_own(memory):
    first, second = (memory.map(name, b"", writable=False) for name in ("first", "second"))
    assert 0 != first != second
    with pytest.raises(Fault, match="of first, whose size is 0"):
        memory.read(first, 1)


def test_no_bytes_need_no_address(memory):
    memory.write(0, b"")
    assert memory.read(0, 0) == memory.string(0, 0) == b""


def test_a_string_ends_within_its_region(memory):
    address = memory.map("text", b"ab\0cd", writable=False)
    assert memory.string(address, 100) == b"ab"
    assert memory.string(address + 3, 2) == b"cd"
    for limit in None, 3:
        with pytest.raises(Fault, match="offset 3 of text has no terminating NUL"):
            memory.string(address + 3, limit)


def test_bytes_cannot_be_writable(memory):
    with pytest.raises(TypeError, match="immutable"):
        memory.map("text", b"ab", writable=True)
