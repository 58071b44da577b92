"""The part of libbpf's C interface that we call."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

BTF_KIND_DATASEC = 15
PROG_TYPE_KPROBE = 2
F_MMAPABLE = 1 << 10
_WARN = 0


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
    "bpf_object__next_map": (c_void_p, c_void_p, c_void_p),
    "bpf_map__name": (c_char_p, c_void_p),
    "bpf_map__fd": (c_int, c_void_p),
    "bpf_map__is_internal": (c_bool, c_void_p),
    "bpf_map__map_flags": (c_uint32, c_void_p),
    "bpf_map__set_map_flags": (c_int, c_void_p, c_uint32),
    "bpf_program__fd": (c_int, c_void_p),
    "bpf_program__set_type": (c_int, c_void_p, c_int),
    "bpf_program__set_autoload": (c_int, c_void_p, c_bool),
    "bpf_program__set_attach_target": (c_int, c_void_p, c_int, c_char_p),
    "bpf_program__attach": (c_void_p, c_void_p),
    "bpf_link__destroy": (c_int, c_void_p),
    "bpf_map_update_elem": (c_int, c_int, c_char_p, c_char_p, c_uint64),
    "bpf_map_lookup_elem": (c_int, c_int, c_char_p, c_void_p),
    "bpf_map_get_next_key": (c_int, c_int, c_char_p, c_void_p),
    "bpf_map_create": (c_int, c_int, c_char_p, c_uint32, c_uint32, c_uint32, c_char_p),
    "bpf_prog_load": (c_int, c_int, c_char_p, c_char_p, c_char_p, c_size_t, c_void_p),
    "bpf_prog_test_run_opts": (c_int, c_int, c_void_p),
    "bpf_obj_get_info_by_fd": (c_int, c_int, c_void_p, c_void_p),
    "libbpf_num_possible_cpus": (c_int,),
    "libbpf_set_print": (c_void_p, c_void_p),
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


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Keep libbpf quiet, and add its warnings to an OSError, which alone says little."""
    warnings: list[str] = []

    def collect(level: int, template: bytes, arguments: int) -> int:
        """The template is libbpf's own. A va_list is passed by address on both architectures."""
        if level == _WARN:
            text = ctypes.create_string_buffer(1024)
            ctypes.CDLL(None).vsnprintf(text, c_size_t(len(text)), template, c_void_p(arguments))
            warnings.append(text.value.decode(errors="replace").rstrip())
        return 0

    callback = ctypes.CFUNCTYPE(c_int, c_int, c_char_p, c_void_p)(collect)
    previous = library().libbpf_set_print(callback)
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, "\n".join([str(error.strerror), *warnings[:5]])) from None
    finally:
        library().libbpf_set_print(previous)


def checked(result: int | None, what: str) -> int:
    """libbpf fails with NULL or a negative number, and sets errno either way."""
    if result is None or result < 0:
        errno = ctypes.get_errno()
        raise OSError(errno, f"{what}: {os.strerror(errno)}")
    return result
