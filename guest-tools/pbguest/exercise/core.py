"""CPUs, clocks, memory, processes and the rest of what every kernel has."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import mmap
import os
import select
import signal
import socket
import struct
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from pbguest.exercise.system import Step, attempt, closing, in_child, libc, listed, read, run, write

CLOCKS = range(17)  # up to the first auxiliary one
SETTABLE_CLOCKS = 0, 16
OPTIONAL_CLOCKS = "/sys/kernel/time/*/0/*enable"
ADJ_FREQUENCY, ADJ_SETOFFSET, TIMEX_BYTES = 0x2, 0x100, 208
NAMESPACES = 0x80, 0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000  # CLONE_NEW*
# MADV_HUGEPAGE, POPULATE_WRITE, COLD, PAGEOUT, WILLNEED, COLLAPSE, FREE and DONTNEED
ADVICE = 14, 23, 20, 21, 3, 25, 8, 4
CGROUPS = Path("/sys/fs/cgroup")
STRESS_SECONDS, STRESS_OPERATIONS = 2, 200


def cpus() -> Iterator[Step]:
    """Take the last CPU offline, and bring it back."""
    switch = max(Path("/sys/devices/system/cpu").glob("cpu[1-9]*/online"), default=None)
    if not switch:
        raise OSError(errno.ENOSYS, "no CPU can be taken offline")

    def cycle() -> None:
        attempt(write, switch, 0)
        write(switch, 1)

    yield cycle
    yield cycle
    write(switch, 1)


def clocks() -> Iterator[Step]:
    """Read, set and adjust each clock, and let a timer on it expire."""
    switches = list(Path("/").glob(OPTIONAL_CLOCKS[1:]))
    yield lambda: [attempt(write, switch, 1) for switch in switches]
    for clock in CLOCKS:
        yield functools.partial(_use_clock, clock)
    yield lambda: [attempt(write, switch, 0) for switch in switches]


def _use_clock(clock: int) -> None:
    time.clock_getres(clock)
    now = time.clock_gettime_ns(clock)
    if clock in SETTABLE_CLOCKS:
        attempt(time.clock_settime_ns, clock, now)
    for modes in (0, ADJ_FREQUENCY, ADJ_SETOFFSET):
        timex = ctypes.create_string_buffer(struct.pack("I", modes), TIMEX_BYTES)
        attempt(libc, "clock_adjtime", clock, timex)
    soon, timer = struct.pack("4q", 0, 0, 0, 100_000), ctypes.c_void_p()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    if attempt(libc, "timer_create", clock, None, ctypes.byref(timer)):
        attempt(libc, "timer_settime", timer, 0, soon, None)
        time.sleep(0.002)
        libc("timer_delete", timer)
    with contextlib.suppress(OSError), closing(libc("timerfd_create", clock, 0)) as file:
        libc("timerfd_settime", file, 0, soon, None)
        select.select([file], [], [], 0.1)


def memory() -> Iterator[Step]:
    """Map memory in each way, share it with a child, and have the kernel reclaim and compact."""
    for flags in (mmap.MAP_PRIVATE, mmap.MAP_SHARED):
        yield functools.partial(_use_mapping, flags)
    yield functools.partial(write, "/proc/sys/vm/drop_caches", 2)
    yield functools.partial(write, "/proc/sys/vm/compact_memory", 1)


def _use_mapping(flags: int) -> None:
    with mmap.mmap(-1, 4 << 20 if flags == mmap.MAP_PRIVATE else 1 << 18, flags) as area:
        for advice in ADVICE:
            attempt(area.madvise, advice)
            if advice == ADVICE[1]:
                attempt(in_child, lambda: area.write(b"x"))
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(area)) + mmap.PAGESIZE)
        attempt(libc, "mlock", address, mmap.PAGESIZE)
        attempt(libc, "mprotect", address, 2 * mmap.PAGESIZE, mmap.PROT_READ)
        attempt(area.resize, mmap.PAGESIZE)
        attempt(area.resize, 1 << 17)


def processes() -> Iterator[Step]:
    """Make namespaces and a cgroup, talk through pipes and IPC, and read about a process."""
    yield lambda: in_child(lambda: libc("unshare", sum(NAMESPACES)))
    yield from (_use_cgroup, _use_pipe, _use_ipc, _use_scheduler)
    files = [entry.path for entry in listed("/proc/self") if entry.is_file(follow_symlinks=False)]
    yield lambda: [attempt(read, path, 4096) for path in files]


def _use_cgroup() -> None:
    for controller in read(CGROUPS / "cgroup.controllers").decode().split():
        attempt(write, CGROUPS / "cgroup.subtree_control", f"+{controller}")
    (group := CGROUPS / "exercise").mkdir(exist_ok=True)
    try:
        write(group / "cgroup.procs", 0)
        for entry in listed(group):
            attempt(read, entry.path)
    finally:
        write(CGROUPS / "cgroup.procs", 0)
        group.rmdir()


def _use_pipe() -> None:
    out, into = os.pipe2(os.O_NONBLOCK)
    with closing(out), closing(into), closing(os.eventfd(1)) as event, select.epoll() as poller:
        for file in (out, event):
            poller.register(file)
        attempt(fcntl.fcntl, into, fcntl.F_SETPIPE_SZ, 1 << 17)
        os.write(into, bytes(10000))
        poller.poll(0)
        with closing(os.memfd_create("spliced")) as file:
            os.splice(out, file, 10000)
            os.sendfile(into, file, 0, 5000)


def _use_ipc() -> None:
    private, create, remove, no_wait = 0, 0o1600, 0, 0o4000
    message = ctypes.create_string_buffer(struct.pack("q", 1), 72)
    queue = libc("msgget", private, create)
    attempt(libc, "msgsnd", queue, message, 64, no_wait)
    attempt(libc, "msgrcv", queue, message, 64, 0, no_wait)
    libc("msgctl", queue, remove, None)
    semaphores = libc("semget", private, 2, create)
    attempt(libc, "semop", semaphores, struct.pack("Hhh", 0, 1, 0x1000), 1)  # with SEM_UNDO
    libc("semctl", semaphores, 0, remove)
    segment = libc("shmget", private, 1 << 16, create)
    attempt(in_child, lambda: libc("shmat", segment, None, 0))
    libc("shmctl", segment, remove, None)


def _use_scheduler() -> None:
    allowed = os.sched_getaffinity(0)
    for policy, priority in ((os.SCHED_FIFO, 1), (os.SCHED_IDLE, 0), (os.SCHED_OTHER, 0)):
        attempt(os.sched_setscheduler, 0, policy, os.sched_param(priority))
        for cpu in allowed:
            attempt(os.sched_setaffinity, 0, {cpu})
    os.sched_setaffinity(0, allowed)


def terminal(discipline: str = "0") -> Iterator[Step]:
    """Talk through a pseudo-terminal, under the line discipline of that number."""

    def use() -> None:
        master, slave = os.openpty()
        with closing(master), closing(slave):
            fcntl.ioctl(slave, termios.TIOCSETD, struct.pack("i", int(discipline)))
            for source, sink in ((master, slave), (slave, master)):
                os.set_blocking(source, False)
                attempt(os.write, source, b"some text\n")
                if select.select([sink], [], [], 0.1)[0]:
                    attempt(os.read, sink, 100)

    yield use


def key(kind: str) -> Iterator[Step]:
    yield functools.partial(run, f"keyctl add {kind} exercise:key payload @p")


def crypto(*drivers: str) -> Iterator[Step]:
    """Hash or encrypt some bytes with each driver."""
    for driver in drivers:
        for kind in ("hash", "skcipher"):
            yield functools.partial(_use_algorithm, kind, driver)


def _use_algorithm(kind: str, driver: str) -> None:
    with socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET) as algorithm:
        algorithm.bind((kind, driver))
        keys = (bytes(range(size)) for size in (32, 16, 24, 8, 64))
        any(attempt(algorithm.setsockopt, socket.SOL_ALG, socket.ALG_SET_KEY, one) for one in keys)
        with algorithm.accept()[0] as request:
            request.settimeout(1)
            for size in (16, 4096, 1001):
                request.sendmsg_afalg([bytes(size)], op=socket.ALG_OP_ENCRYPT)
                attempt(request.recv, size)


def stress(*stressors: str) -> Iterator[Step]:
    """Run some of stress-ng's stressors, briefly."""
    for name in stressors:
        limits = f"--{name}-ops {STRESS_OPERATIONS} --timeout {STRESS_SECONDS}"
        yield functools.partial(run, f"stress-ng --temp-path /tmp --oom-avoid --{name} 1 {limits}")


ACTIONS = cpus, clocks, memory, processes, terminal, key, crypto, stress
