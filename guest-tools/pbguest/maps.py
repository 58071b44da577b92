"""BPF maps, by file descriptor."""

import ctypes
import struct
from typing import Self

from pbguest.libbpf import checked, library

PERF_EVENT_ARRAY, RINGBUF = 4, 27
PER_CPU_TYPES = 5, 6, 10  # hash, array and LRU hash


class Map:
    """It does not own its descriptor. Methods return what libbpf does: 0, or -errno."""

    def __init__(self, name: str, fd: int) -> None:
        self.name, self.fd = name, fd
        info, size = ctypes.create_string_buffer(20), ctypes.c_uint32(20)
        checked(library().bpf_obj_get_info_by_fd(fd, info, ctypes.byref(size)), f"the map {name}")
        self.type, self.key_size, self.value_size, self.max_entries = struct.unpack(
            "=I4xIII", info.raw
        )
        if self.type in PER_CPU_TYPES:  # From user space, a value is that of every CPU.
            self.value_size = -(-self.value_size // 8) * 8 * library().libbpf_num_possible_cpus()

    @classmethod
    def create(cls, name: str, kind: int, key: int, value: int, entries: int, flags: int) -> Self:
        options = struct.pack("=Q20xI", 32, flags)  # struct bpf_map_create_opts, up to map_flags
        fd = library().bpf_map_create(kind, name.encode()[:15], key, value, entries, options)
        return cls(name, checked(fd, f"creating the map {name}"))

    def lookup(self, key: bytes) -> tuple[int, bytes]:
        value = ctypes.create_string_buffer(self.value_size)
        return library().bpf_map_lookup_elem(self.fd, key, value), value.raw

    def next_key(self, key: bytes | None) -> tuple[int, bytes]:
        following = ctypes.create_string_buffer(self.key_size)
        return library().bpf_map_get_next_key(self.fd, key, following), following.raw

    def update(self, key: bytes, value: bytes, flags: int = 0) -> int:
        return int(library().bpf_map_update_elem(self.fd, key, value, flags))

    def put_fd(self, index: int, fd: int) -> None:
        """Put a perf event or a program into an array of them, or raise OSError."""
        checked(
            self.update(struct.pack("=I", index), struct.pack("=I", fd)), f"the map {self.name}"
        )
