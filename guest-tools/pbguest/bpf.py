"""BPF objects, loaded by libbpf."""

import contextlib
import ctypes
import mmap
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from pbguest.libbpf import (
    BTF_KIND_DATASEC,
    F_MMAPABLE,
    PROG_TYPE_KPROBE,
    OpenOptions,
    checked,
    explained,
    library,
)
from pbguest.maps import Map

LOG_BYTES = 1 << 24  # Before Linux 6.4, a log that does not fit loses its end.
LOG_LINES = 20
EXPLANATION = "\nVerification failed: "  # On Linux 7.3, this follows the error and runs to the end.


class Object:
    """The programs, maps and global variables of one compiled file, loaded into the kernel.

    If the verifier refuses it, the OSError's message has the end of the verifier's log.
    """

    def __init__(
        self,
        elf: bytes,
        *,
        kprobes: Iterable[str] = (),
        skip: Iterable[str] = (),
        targets: Mapping[str, int] = {},
    ) -> None:
        """Programs in `kprobes` get that type, whatever their section. `skip` are not loaded.

        `targets` gives each freplace program the file descriptor of the program that it extends.
        """
        self._libbpf = libbpf = library()
        self._log = log = mmap.mmap(-1, LOG_BYTES, mmap.MAP_PRIVATE)
        options = OpenOptions(
            sz=ctypes.sizeof(OpenOptions),
            kernel_log_buf=ctypes.addressof(ctypes.c_char.from_buffer(log)),
            kernel_log_size=len(log),
        )
        with explained(), contextlib.ExitStack() as stack:
            opened = libbpf.bpf_object__open_mem(elf, len(elf), ctypes.byref(options))
            self._object = checked(opened, "opening a BPF object")
            stack.callback(libbpf.bpf_object__close, self._object)
            for name in kprobes:
                libbpf.bpf_program__set_type(self._program(name), PROG_TYPE_KPROBE)
            for name in skip:
                libbpf.bpf_program__set_autoload(self._program(name), False)
            for name, target in targets.items():
                checked(
                    libbpf.bpf_program__set_attach_target(self._program(name), target, None), name
                )
            self._share_statics()
            if error := libbpf.bpf_object__load(self._object):
                ending = _log_ending(log[: log.find(b"\0")].decode(errors="replace"))
                raise OSError(-error, "\n".join(["the BPF object was refused", *ending]))
            self._variables = dict(self._map_variables(stack))
            self._links = stack.enter_context(contextlib.ExitStack())
            self._resources = stack.pop_all()

    def program(self, name: str) -> int:
        """A program's file descriptor, for perf.Event.attach()."""
        return checked(self._libbpf.bpf_program__fd(self._program(name)), name)

    def attach(self, name: str) -> None:
        """Have libbpf attach a program where its section says, until the object is closed."""
        with explained():
            link = self._libbpf.bpf_program__attach(self._program(name))
            self._links.callback(self._libbpf.bpf_link__destroy, checked(link, f"attaching {name}"))

    def detach(self) -> None:
        """Undo every attach()."""
        self._links.close()

    def map(self, name: str) -> Map:
        """A map, or a section of globals. It is the object's to close."""
        return Map(name, self._map(name))

    def maps(self) -> Iterator[Map]:
        libbpf, each = self._libbpf, None
        while each := libbpf.bpf_object__next_map(self._object, each):
            if not libbpf.bpf_map__is_internal(each):
                yield Map(libbpf.bpf_map__name(each).decode(), libbpf.bpf_map__fd(each))

    def put_fd(self, array: str, index: int, fd: int) -> None:
        self.map(array).put_fd(index, fd)

    def read(self, name: str) -> bytes:
        """The bytes of a global variable."""
        memory, place = self._variables[name]
        return memory[place]

    def get(self, name: str) -> int:
        """The value of a global variable, as a signed integer."""
        return int.from_bytes(self.read(name), sys.byteorder, signed=True)

    def set(self, **values: int | bytes) -> None:
        """Set global variables. Bytes fill theirs from the start."""
        for name, value in values.items():
            memory, place = self._variables[name]
            size = place.stop - place.start
            if isinstance(value, int):
                value = value.to_bytes(size, sys.byteorder, signed=value < 0)
            if len(value) > size:
                raise ValueError(f"{name} holds {size} bytes, not {len(value)}")
            memory[place.start : place.start + len(value)] = value

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _program(self, name: str) -> int:
        found = self._libbpf.bpf_object__find_program_by_name(self._object, name.encode())
        return checked(found, f"the program {name}")

    def _map(self, name: str) -> int:
        fd = self._libbpf.bpf_object__find_map_fd_by_name(self._object, name.encode())
        return checked(fd, f"the map {name}")

    def _share_statics(self) -> None:
        """Since libbpf 1.1, a section of globals cannot be mapped if all of them are static."""
        libbpf, each = self._libbpf, None
        while each := libbpf.bpf_object__next_map(self._object, each):
            if libbpf.bpf_map__is_internal(each):
                libbpf.bpf_map__set_map_flags(each, libbpf.bpf_map__map_flags(each) | F_MMAPABLE)

    def _map_variables(
        self, stack: contextlib.ExitStack
    ) -> Iterator[tuple[str, tuple[mmap.mmap, slice]]]:
        """Find the writable globals in the BTF, where a struct btf_type is three words."""
        libbpf = self._libbpf
        btf = libbpf.bpf_object__btf(self._object)
        for section in (".bss", ".data") if btf else ():
            type_id = libbpf.btf__find_by_name_kind(btf, section.encode(), BTF_KIND_DATASEC)
            if type_id < 0:
                continue
            words = libbpf.btf__type_by_id(btf, type_id)
            memory = stack.enter_context(mmap.mmap(self._map(section), words[2]))
            for index in range(words[1] & 0xFFFF):
                variable, offset, size = words[3 * index + 3 : 3 * index + 6]
                name = libbpf.btf__name_by_offset(btf, libbpf.btf__type_by_id(btf, variable)[0])
                yield name.decode(), (memory, slice(offset, offset + size))


def _log_ending(log: str) -> list[str]:
    """The last lines of a verifier's log, and the source line that they belong to."""
    trace, heading, explanation = log.partition(EXPLANATION)
    lines = trace.splitlines()
    earlier, ending = lines[:-LOG_LINES], lines[-LOG_LINES:] + (heading + explanation).splitlines()
    sources = [line for line in lines if line.startswith("; ")]
    if earlier and sources and sources[-1] not in ending:
        return [sources[-1], "...", *ending]
    return ending
