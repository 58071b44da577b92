"""What all actions use: system calls, files and programs."""

import contextlib
import ctypes
import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path

# An action sets something up, and yields steps that use it. A step can be done again and again,
# whichever part of it has failed before. An OSError is the kernel's refusal, and no finding.
Step = Callable[[], object]
Action = Callable[..., Iterator[Step]]

_LIBC = ctypes.CDLL(None, use_errno=True)
PATH = "/usr/sbin", "/usr/bin"


def libc(name: str, *arguments: object) -> int:
    if (result := int(getattr(_LIBC, name)(*arguments))) == -1:
        raise OSError(number := ctypes.get_errno(), f"{name}: {os.strerror(number)}")
    return result


def attempt(call: Callable[..., object], *arguments: object) -> bool:
    """Return whether the kernel has let it be done."""
    try:
        call(*arguments)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def read(path: Path | str, size: int = 1 << 16) -> bytes:
    with closing(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)) as file:
        return os.read(file, size)


def write(path: Path | str, value: object, flags: int = 0) -> None:
    with closing(os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)) as file:
        os.write(file, value if isinstance(value, bytes) else str(value).encode())


def listed(directory: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def in_child(work: Step) -> None:
    """Do something in a process of its own, which goes on with this one's count of allocations."""
    own, count = "/proc/self/fail-nth", 0
    with contextlib.suppress(OSError):
        count = int(read(own))
    if not (child := os.fork()):
        try:
            if count:
                write(own, count)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    if count:
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        write(own, int(read(f"/proc/{child}/fail-nth")))
    if os.waitpid(child, 0)[1]:
        raise OSError(errno.EINVAL, "a child process has failed")


def run(line: str) -> None:
    """Run a program. No word of its command line has a space."""
    name, *arguments = line.split()
    found = (path for folder in PATH if (path := Path(folder, name)).exists())
    if not (program := next(found, None)):
        raise LookupError(f"the guest has no {name}")

    try:
        in_child(lambda: os.execv(program, [name, *arguments]))
    except OSError:
        raise OSError(errno.EINVAL, f"{line} has failed") from None


def batch(program: str, *commands: str) -> None:
    """Give `ip` or `tc` all of some commands at once: under emulation, starting it is the cost."""
    with closing(os.memfd_create("commands", 0)) as file:
        os.write(file, "".join(f"{command}\n" for command in commands).encode())
        run(f"{program} -force -details -statistics -batch /proc/self/fd/{file}")
