"""Filesystems and block devices. The guest's own disks are left alone."""

import contextlib
import errno
import fcntl
import functools
import mmap
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from pbguest.exercise.system import Step, attempt, closing, libc, listed, read, run, write

LOOP_SET_FD, LOOP_CLR_FD, LOOP_CTL_GET_FREE = 0x4C00, 0x4C01, 0x4C82
BLKRRPART, BLKFLSBUF, BLKDISCARD, BLKZEROOUT = 0x125F, 0x1261, 0x1277, 0x127F
FS_IOC_FIEMAP = 0xC020660B
MS_RDONLY, MS_REMOUNT = 1, 32
PUNCH_HOLE, ZERO_RANGE = 3, 16
IMAGE_BYTES, CHUNK = 320 << 20, 64 << 10  # XFS takes no less than 300 MiB. The image is sparse.
FILESYSTEMS = Path("/proc/filesystems")
MKFS_OPTIONS = {
    "ext2": "-F -N 128",
    "ext3": "-F -N 128 -J size=4 -E lazy_journal_init",
    "ext4": "-F -N 128 -J size=4 -b 4096 -E lazy_journal_init",
    "btrfs": "-f",
    "f2fs": "-f",
    "xfs": "-f",
}


def filesystem(kind: str) -> Iterator[Step]:
    """Make one, mount it and use it."""
    top = Path(f"/tmp/exercise-{os.getpid()}")
    for name in ("mount", "lower", "upper", "work"):
        (top / name).mkdir(parents=True)
    layers = f"lowerdir={top}/lower,upperdir={top}/upper,workdir={top}/work"
    target, data = bytes(top / "mount"), (layers if kind == "overlay" else "").encode()
    (top / "lower/old").write_bytes(bytes(CHUNK))

    if kind not in FILESYSTEMS.read_text().split():
        run(f"modprobe fs-{kind}")

    with contextlib.ExitStack() as stack:
        source = "none"
        if f"\t{kind}" in FILESYSTEMS.read_text().split("\n"):
            source = stack.enter_context(_loop_device())
            run(f"mkfs.{kind} {MKFS_OPTIONS.get(kind, '')} {source}")

        @contextlib.contextmanager
        def mounted() -> Iterator[None]:
            libc("mount", source.encode(), target, kind.encode(), 0, data)
            try:
                yield
            finally:
                libc("umount", target)

        def mount_again() -> None:
            with mounted():
                for entry in listed(top / "mount")[:5]:
                    attempt(entry.stat)
                if source != "none":  # Any other may share its superblock with the guest's own.
                    libc("mount", None, target, None, MS_REMOUNT | MS_RDONLY, None)
                    libc("mount", None, target, None, MS_REMOUNT, None)

        with mounted():
            for use in (_use_data, _use_names):
                yield functools.partial(use, top / "mount")
            with contextlib.suppress(OSError):
                (top / "mount/kept").write_bytes(bytes(CHUNK))
        yield mount_again


def _use_data(top: Path) -> None:
    path = top / "data"
    with closing(os.open(path, os.O_RDWR | os.O_CREAT)) as file:
        attempt(os.write, file, b"x" * CHUNK)
        attempt(os.pwrite, file, b"y" * 100, 8 * CHUNK)
        attempt(os.fsync, file)
        for mode in (0, PUNCH_HOLE, ZERO_RANGE):
            attempt(libc, "fallocate", file, mode, 5000, CHUNK // 4)
        attempt(os.posix_fadvise, file, 0, 0, os.POSIX_FADV_DONTNEED)
        attempt(os.pread, file, CHUNK, 0)
        attempt(os.lseek, file, 0, os.SEEK_HOLE)
        attempt(os.copy_file_range, file, file, 4096, 0, 4 * CHUNK)
        extents = struct.pack("QQIIII", 0, 1 << 30, 0, 0, 4, 0) + bytes(4 * 56)
        attempt(fcntl.ioctl, file, FS_IOC_FIEMAP, extents)
        attempt(fcntl.lockf, file, fcntl.LOCK_EX)
        attempt(fcntl.flock, file, fcntl.LOCK_SH)
        with contextlib.suppress(OSError, ValueError), mmap.mmap(file, CHUNK) as memory:
            os.preadv(file, [memory], 8 * CHUNK)  # A store could end in SIGBUS, and this cannot.
            memory.flush()
        attempt(_direct, path)
        attempt(os.ftruncate, file, 100)
        attempt(libc, "syncfs", file)
        path.unlink()


def _use_names(top: Path) -> None:
    folder, file = top / "folder", top / "folder/file"
    folder.mkdir(exist_ok=True)
    attempt(file.write_bytes, b"x")
    attempt(os.link, file, folder / "link")
    attempt(os.symlink, "x" * 200, folder / "symlink")
    attempt(os.readlink, folder / "symlink")
    attempt(os.mkfifo, folder / "fifo")
    attempt(os.chmod, file, 0o600)
    attempt(os.chown, file, 1, 1)
    for name in ("user.a", "trusted.b"):
        attempt(os.setxattr, file, name, bytes(300))
        attempt(os.getxattr, file, name)
    attempt(os.listxattr, file)
    attempt(os.removexattr, file, "user.a")
    attempt(os.rename, file, folder / ("long" * 30))
    attempt(os.rename, top / "old", folder / "old")
    attempt(os.statvfs, top)
    for entry in listed(folder):
        attempt(os.unlink, entry.path)
    folder.rmdir()


def disks() -> Iterator[Step]:
    """Write and read one block device of each driver, under each I/O scheduler."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.enter_context(_loop_device())
        names = [entry.name for entry in listed("/sys/block") if _is_spare(entry.name)]
        for name in {re.sub(r"\d+", "", name): name for name in reversed(names)}.values():
            yield functools.partial(use_disk, name)
            schedulers = Path(f"/sys/block/{name}/queue/scheduler")
            for choice in re.findall(
                r"[\w-]+", schedulers.read_text() if schedulers.exists() else ""
            ):
                yield functools.partial(_use_disk_under, name, schedulers, choice)


def use_disk(name: str) -> None:
    if not _is_spare(name):
        raise OSError(errno.EBUSY, f"{name} is empty, or is one of the guest's own")
    with closing(os.open(f"/dev/{name}", os.O_RDWR | os.O_EXCL)) as disk:
        attempt(os.pwrite, disk, b"x" * CHUNK, 512)
        attempt(os.fsync, disk)
        attempt(_direct, Path("/dev", name))
        attempt(fcntl.ioctl, disk, BLKFLSBUF)
        attempt(os.pread, disk, CHUNK, 0)
        for request in (BLKZEROOUT, BLKDISCARD):
            attempt(fcntl.ioctl, disk, request, struct.pack("QQ", 0, 2 * CHUNK))
        attempt(fcntl.ioctl, disk, BLKRRPART)


def _use_disk_under(name: str, schedulers: Path, choice: str) -> None:
    write(schedulers, choice)
    use_disk(name)


def _is_spare(name: str) -> bool:
    """Tell whether a disk has room, and exists only in the guest's memory."""
    device = Path("/sys/class/block", name).resolve()
    is_hardware = re.search("/pci|virtio|mmio", str(device))
    return not is_hardware and int(read(device / "size")) > 0


def _direct(path: Path) -> None:
    with closing(os.open(path, os.O_RDWR | os.O_DIRECT)) as file, mmap.mmap(-1, 8192) as aligned:
        os.pwritev(file, [aligned], CHUNK)
        os.preadv(file, [aligned], 0)


@contextlib.contextmanager
def _loop_device() -> Iterator[str]:
    with closing(os.open("/dev/loop-control", os.O_RDWR)) as control:
        path = f"/dev/loop{fcntl.ioctl(control, LOOP_CTL_GET_FREE)}"
    with closing(os.memfd_create("image")) as image, closing(os.open(path, os.O_RDWR)) as device:
        os.ftruncate(image, IMAGE_BYTES)
        fcntl.ioctl(device, LOOP_SET_FD, image)
    try:
        yield path  # A kernel may refuse to mount a device that is open for writing.
    finally:
        with closing(os.open(path, os.O_RDONLY)) as device:
            attempt(fcntl.ioctl, device, LOOP_CLR_FD)


ACTIONS = filesystem, disks
