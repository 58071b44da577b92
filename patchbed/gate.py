"""The one way in and out of a directory that a stranger's code has written, or could write.

Any name in such a directory may be a link to a file of the host, and any name that is read from
its files may hold "..". So the gate opens a path one component at a time, and never lets the
kernel follow a link. No other module opens, copies or deletes there: tests/host/audit.py checks it.
"""

import errno
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from patchbed import process
from patchbed.errors import BadInput

MAX_READ_BYTES = 256 << 20
MAX_LINKS = 40  # in one path, as in Linux
MAX_DEPTH = 100  # of the directories in a walk
DISCARDED = ".discarded-"

Name = str | os.PathLike[str]  # relative to the directory
ABSENT = FileNotFoundError, NotADirectoryError

_sweeper = ThreadPoolExecutor(1)  # Python waits for it at exit.


class Refused(BadInput):
    """A name leads out of its directory, or to something that is not a regular file."""


@dataclass(frozen=True)
class Directory:
    root: Path
    # Source trees have links among their own files. With this set, the gate resolves such a link
    # itself, for reading only, and refuses one that leads outside.
    inner_links: bool = False

    def stat(self, name: Name) -> os.stat_result | None:
        """Return the status of a name, or None if there is none. A link is not followed."""
        with suppress(*ABSENT), self._parent(self._resolved(name)) as (parent, last):
            return os.stat(last, dir_fd=parent, follow_symlinks=False)
        return None

    def is_file(self, name: Name) -> bool:
        """Tell whether a name is a regular file that the gate would read."""
        return self._is(name, stat.S_ISREG)

    def is_dir(self, name: Name) -> bool:
        return self._is(name, stat.S_ISDIR)

    def names(self, name: Name = ".") -> list[str]:
        """List one directory. An absent one is empty."""
        with suppress(*ABSENT), self._directory(self._resolved(name)) as descriptor:
            return sorted(os.listdir(descriptor))  # noqa: PTH208 (it is a descriptor)
        return []

    def walk(self, name: Name = ".", *, since: int = 0) -> Iterator[str]:
        """Yield everything under a directory that is not itself a directory, links included.

        With `since`, in nanoseconds, only what has changed then or later.
        """

        def is_wanted(one: "os.DirEntry[str]") -> bool:
            if not since or one.is_dir(follow_symlinks=False):
                return True
            with suppress(FileNotFoundError):
                return one.stat(follow_symlinks=False).st_ctime_ns >= since
            return False

        pending = [self._parts(name)]
        while pending:
            if len(parts := pending.pop()) > MAX_DEPTH:
                raise Refused(f"{self.root} has directories over {MAX_DEPTH} levels deep")
            entries, real = [], self._resolved(PurePosixPath(*parts))
            with suppress(*ABSENT), self._directory(real) as at, os.scandir(at) as scan:
                wanted = filter(is_wanted, scan)
                entries = sorted((one.name, one.is_dir(follow_symlinks=False)) for one in wanted)
            pending += ((*parts, last) for last, is_dir in reversed(entries) if is_dir)
            yield from ("/".join((*parts, last)) for last, is_dir in entries if not is_dir)

    def open(self, name: Name, *, for_update: bool = False) -> BinaryIO:
        """Open a regular file for reading, or with `for_update` also for writing in place."""
        parts = self._parts(name) if for_update else self._resolved(name)
        flags = os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_RDWR if for_update else os.O_RDONLY)
        with self._parent(parts) as (parent, last):
            if not stat.S_ISREG(os.stat(last, dir_fd=parent, follow_symlinks=False).st_mode):
                raise self._refusal(name)
            descriptor = os.open(last, flags, dir_fd=parent)
        return os.fdopen(descriptor, "r+b" if for_update else "rb")

    def read(self, name: Name) -> bytes:
        with self.open(name) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_READ_BYTES:
                raise Refused(f"{self.root / name} is over {MAX_READ_BYTES >> 20} MiB")
            return file.read(size)

    def text(self, name: Name) -> str:
        """Read a file as text. An absent file, or a directory, is empty."""
        found = self.stat(name)
        if not found or stat.S_ISDIR(found.st_mode):
            return ""
        return self.read(name).decode(errors="replace")

    def create(self, name: Name, mode: int = 0o644) -> BinaryIO:
        """Open a new, empty file in place of whatever has that name, making its directories."""
        self.remove(name)
        with self._parent(self._parts(name), create=True) as (parent, last):
            descriptor = os.open(last, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
        return os.fdopen(descriptor, "wb")

    def write(self, name: Name, content: bytes | str) -> None:
        with self.create(name) as file:
            file.write(os.fsencode(content))

    def mkdir(self, name: Name) -> None:
        with self._directory(self._parts(name), create=True):
            pass

    def remove(self, *names: Name) -> None:
        """Delete files, links or whole directories. They need not exist."""
        for name in names:
            with suppress(*ABSENT), self._parent(self._parts(name)) as (parent, last):
                if stat.S_ISDIR(os.stat(last, dir_fd=parent, follow_symlinks=False).st_mode):
                    delete(self.root / name)
                else:
                    os.unlink(last, dir_fd=parent)

    def rename(self, old: Name, new: Name) -> None:
        with self._parent(self._parts(old)) as source, self._parent(self._parts(new)) as target:
            os.replace(source[1], target[1], src_dir_fd=source[0], dst_dir_fd=target[0])

    def link(self, old: Name, new: Name) -> None:
        """Make a hard link, in place of whatever has the new name."""
        self.remove(new)
        with (
            self._parent(self._parts(old)) as (parent, last),
            self._parent(self._parts(new)) as (to, name),
        ):
            os.link(last, name, src_dir_fd=parent, dst_dir_fd=to, follow_symlinks=False)

    def copy_out(self, name: Name, target: Path) -> None:
        """Copy a file, or all under a directory, to a place of our own. It need not exist."""
        for file in self.walk(name) if self.is_dir(name) else [os.fspath(name)]:
            if not self.stat(file) or self.is_dir(file):
                continue
            copy = target / PurePosixPath(file).relative_to(name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with self.open(file) as source, copy.open("wb") as output:
                _copy(source, output)

    def copy_in(
        self, source: Path, name: Name = ".", *, without: Callable[[str], bool] = lambda _: False
    ) -> None:
        """Copy the files under another directory to here. Links stay links."""
        original = Directory(source)
        self.mkdir(name)
        for file in (file for file in original.walk() if not without(file)):
            copy = PurePosixPath(name, file)
            if (text := original._link_text(original._parts(file))) is None:
                with original.open(file) as content, self.create(copy) as output:
                    _copy(content, output)
            else:
                self.remove(copy)
                with self._parent(self._parts(copy), create=True) as (parent, last):
                    os.symlink(text, last, dir_fd=parent)

    def _is(self, name: Name, test: Callable[[int], bool]) -> bool:
        with suppress(Refused):
            return bool((found := self.stat(name)) and test(found.st_mode))
        return False

    def _parts(self, name: Name) -> tuple[str, ...]:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or "\0" in str(path):
            raise self._refusal(name)
        return path.parts

    def _resolved(self, name: Name) -> tuple[str, ...]:
        """Return the components of a name, with the inner links resolved if they are allowed."""
        if not self.inner_links:
            return self._parts(name)
        done: list[str] = []
        rest, links = list(self._parts(name)), 0
        while rest:
            if (part := rest.pop(0)) == "..":
                if not done:
                    raise self._refusal(name)
                done.pop()
            elif (text := self._link_text((*done, part))) is None:
                done.append(part)
            else:
                target = PurePosixPath(text)
                if target.is_relative_to(self.root):
                    done, target = [], target.relative_to(self.root)
                if target.is_absolute() or (links := links + 1) > MAX_LINKS:
                    raise self._refusal(name)
                rest[:0] = target.parts
        return tuple(done)

    def _link_text(self, parts: tuple[str, ...]) -> str | None:
        with suppress(OSError), self._parent(parts) as (parent, last):
            return os.readlink(last, dir_fd=parent)
        return None

    @contextmanager
    def _parent(self, parts: tuple[str, ...], *, create: bool = False) -> Iterator[tuple[int, str]]:
        with self._directory(parts[:-1], create=create) as descriptor:
            yield descriptor, parts[-1] if parts else "."

    @contextmanager
    def _directory(self, parts: tuple[str, ...], *, create: bool = False) -> Iterator[int]:
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=descriptor)
                if stat.S_ISLNK(os.stat(part, dir_fd=descriptor, follow_symlinks=False).st_mode):
                    raise self._refusal("/".join(parts))
                flags, outer = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, descriptor
                descriptor = os.open(part, flags, dir_fd=outer)
                os.close(outer)
            yield descriptor
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise self._refusal("/".join(parts)) from None
            if isinstance(error.filename, str):  # It is a single component, which says little.
                error.filename = str(self.root.joinpath(*parts, error.filename))
            raise
        finally:
            os.close(descriptor)

    def _refusal(self, name: Name) -> Refused:
        return Refused(f"{self.root}/{os.fspath(name)} is not a file within its tree")


@contextmanager
def scratch(within: Path | None = None) -> Iterator[Directory]:
    """Make a temporary directory for a tree's files and for what is built from them."""
    root = Path(tempfile.mkdtemp(prefix=".scratch-", dir=within))
    try:
        yield Directory(root, inner_links=True)
    finally:
        delete(root)


def clone(source: Path, target: Path) -> None:
    """Replace a directory with an exact copy of another, with its times and its links."""
    delete(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    process.run(["cp", "--archive", "--reflink=auto", "--", source, target])


def retime(directory: Path, *, since: int) -> dict[int, int]:
    """Date the files that were written since some time to this moment, and keep their order.

    Return the new time for each old one, in nanoseconds.
    """

    def each() -> Iterator[tuple[int, str, os.stat_result]]:
        for _, _, names, parent in os.fwalk(directory):
            for name in names:
                found = os.stat(name, dir_fd=parent, follow_symlinks=False)
                if found.st_mtime_ns >= since:
                    yield parent, name, found

    old = {found.st_ino: found.st_mtime_ns for _, _, found in each()}
    new = {then: now for now, then in enumerate(sorted({*old.values()}), start=time.time_ns())}
    for parent, name, found in each():
        now = new[old[found.st_ino]]
        os.utime(name, ns=(now, now), dir_fd=parent, follow_symlinks=False)
    return new


def renew(directory: Path) -> None:
    """Replace a directory with an empty one."""
    delete(directory)
    directory.mkdir(parents=True)


def discard(directory: Path) -> None:
    """Free a directory's name at once, and delete it while other work goes on.

    That also deletes what a command that was killed had discarded beside it.
    """
    with suppress(FileNotFoundError):
        directory.rename(directory.with_name(DISCARDED + secrets.token_hex(8)))
    for discarded in directory.parent.glob(f"{DISCARDED}*"):
        _sweeper.submit(_remove, discarded)


def delete(directory: Path) -> None:
    """Delete a directory, if it exists, even if a build has made parts of it read-only."""
    try:
        shutil.rmtree(directory)
    except (FileNotFoundError, PermissionError, RecursionError):
        if directory.exists():
            _remove(directory)


def _remove(directory: Path) -> None:
    process.run(
        ["sh", "-c", 'rm -rf -- "$0" || { chmod -R u+rwX -- "$0"; rm -rf -- "$0"; }', directory]
    )


def _copy(source: BinaryIO, target: BinaryIO) -> None:
    """Copy the content, the times and the right to execute, but no other permission."""
    found = os.fstat(source.fileno())
    shutil.copyfileobj(source, target, 1 << 20)
    target.flush()
    os.fchmod(target.fileno(), 0o755 if found.st_mode & stat.S_IXUSR else 0o644)
    os.utime(target.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))
