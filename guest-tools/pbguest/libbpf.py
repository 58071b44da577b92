"""The part of libbpf's C interface that we call."""

import ctypes
import functools
import os
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

BTF_KIND_DATASEC = 15


class OpenOptions(ctypes.Structure):
    """struct bpf_object_open_opts"""

    _fields_ = (
        ("sz", c_size_t),
        ("unused", c_void_p * 6),
        ("kernel_log_buf", c_void_p),
        ("kernel_log_size", c_size_t),
    )


_PROTOTYPES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "bpf_object__open_mem": (c_void_p, c_char_p, c_size_t, c_void_p),
    "bpf_object__load": (c_int, c_void_p),
    "bpf_object__close": (None, c_void_p),
    "bpf_object__btf": (c_void_p, c_void_p),
    "bpf_object__find_program_by_name": (c_void_p, c_void_p, c_char_p),
    "bpf_object__find_map_fd_by_name": (c_int, c_void_p, c_char_p),
    "bpf_program__fd": (c_int, c_void_p),
    "bpf_program__attach": (c_void_p, c_void_p),
    "bpf_link__destroy": (c_int, c_void_p),
    "bpf_map_update_elem": (c_int, c_int, c_char_p, c_char_p, c_uint64),
    "btf__find_by_name_kind": (c_int, c_void_p, c_char_p, c_uint32),
    "btf__type_by_id": (ctypes.POINTER(c_uint32), c_void_p, c_uint32),
    "btf__name_by_offset": (c_char_p, c_void_p, c_uint32),
}


@functools.cache
def library() -> ctypes.CDLL:
    libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(libbpf, name)
        function.restype, function.argtypes = result, arguments
    return libbpf


def checked(result: int | None, what: str) -> int:
    """libbpf fails with NULL or a negative number, and sets errno either way."""
    if result is None or result < 0:
        errno = ctypes.get_errno()
        raise OSError(errno, f"{what}: {os.strerror(errno)}")
    return result
