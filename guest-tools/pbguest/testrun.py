"""Raw BPF instructions, loaded and run once by the kernel with BPF_PROG_TEST_RUN.

They are loaded as "syscall" programs, whose context is plain memory: r1 points to bytes of the
caller's choosing, which come back as the program left them. Those that read a packet are loaded as
socket filters.
"""

import ctypes
import os
from collections.abc import Iterable
from ctypes import c_char_p, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass

from pbguest.libbpf import checked, library

PROG_TYPE_SOCKET_FILTER, PROG_TYPE_SYSCALL = 1, 31
ETHERNET_HEADER = bytes(14)  # A socket filter's packet begins after it.
F_SLEEPABLE = 1 << 4
LOG_SIZE = 1 << 18


class _LoadOptions(ctypes.Structure):
    """struct bpf_prog_load_opts"""

    _fields_ = (
        ("sz", c_size_t),
        ("unused", c_uint32 * 3),
        ("prog_flags", c_uint32),
        ("unused_too", c_uint32 * 16),
        ("log_level", c_uint32),
        ("log_size", c_uint32),
        ("log_buf", c_void_p),
    )


class _RunOptions(ctypes.Structure):
    """struct bpf_test_run_opts"""

    _fields_ = (
        ("sz", c_size_t),
        ("data_in", c_char_p),
        ("data_out", c_void_p),
        ("data_size_in", c_uint32),
        ("data_size_out", c_uint32),
        ("ctx_in", c_void_p),
        ("ctx_out", c_void_p),
        ("ctx_size_in", c_uint32),
        ("ctx_size_out", c_uint32),
        ("retval", c_uint32),
    )


@dataclass
class Outcome:
    retval: int = 0  # The kernel reports only the low half of r0.
    context: bytes = b""
    refusal: str = ""  # The error and the verifier's log, if the program was not loaded.


def run_each(programs: Iterable[tuple[bytes, bytes, bytes]]) -> list[Outcome]:
    """Run each (code, context, packet). A batch costs the host a single round trip."""
    log = ctypes.create_string_buffer(LOG_SIZE)
    options = _LoadOptions(  # At log level 0, libbpf asks for a log only after a refusal.
        sz=ctypes.sizeof(_LoadOptions),
        log_size=LOG_SIZE,
        log_buf=ctypes.addressof(log),
    )
    load, outcomes = library().bpf_prog_load, []
    for code, context, packet in programs:
        if len(code) % 8:
            raise ValueError(f"{len(code)} bytes are not a whole number of instructions")
        log[0] = b"\0"
        kind = PROG_TYPE_SOCKET_FILTER if packet else PROG_TYPE_SYSCALL
        options.prog_flags = 0 if packet else F_SLEEPABLE
        fd = load(kind, None, b"GPL", code, len(code) // 8, ctypes.byref(options))
        if fd < 0:
            verdict = log.value.decode(errors="replace")
            outcomes.append(Outcome(refusal=f"{os.strerror(-fd)}\n{verdict}"))
            continue
        try:
            outcomes.append(_run(fd, context, packet))
        finally:
            os.close(fd)
    return outcomes


def _run(fd: int, context: bytes, packet: bytes) -> Outcome:
    buffer = ctypes.create_string_buffer(context, len(context))
    options = _RunOptions(
        sz=ctypes.sizeof(_RunOptions),
        ctx_in=ctypes.addressof(buffer) if context else None,
        ctx_size_in=len(context),
    )
    if packet:
        options.data_in, options.data_size_in = (frame := ETHERNET_HEADER + packet), len(frame)
    checked(library().bpf_prog_test_run_opts(fd, ctypes.byref(options)), "running a program")
    return Outcome(options.retval, buffer.raw)
