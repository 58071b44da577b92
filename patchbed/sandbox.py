"""Running a stranger's code under bubblewrap, and handling the files that it leaves."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from patchbed import process
from patchbed.errors import BadInput, HostError

# Where compilers are, and what they need to start. Home folders are not among them.
SYSTEM = "/usr /opt /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache"


def environment() -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": "/tmp", "LC_ALL": "C"}


def wrap(
    command: process.Command,
    *,
    cwd: Path,
    read: Iterable[Path] = (),
    write: Mapping[Path, Path] = {},
) -> list[str]:
    """The command with no network, seeing the system, `cwd` and `read`, and a /tmp of its own.

    `write` maps a folder as the command sees it to the one that really takes its writes.
    All of its processes have ended by the time that it has.
    """
    line = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    line += ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc", "--tmpfs", "/tmp"]
    for path in map(str, (*SYSTEM.split(), cwd, *read)):
        line += ["--ro-bind-try", path, path]
    for seen, real in write.items():
        line += ["--bind", str(real), str(seen)]
    return [*line, "--remount-ro", "/", "--chdir", str(cwd), "--", *map(str, command)]


def run_script(command: process.Command, *, cwd: Path, confined: bool, stdin: bytes = b"") -> str:
    """Run one of a tree's own scripts, which only has to read."""
    if confined:
        return process.run(wrap(command, cwd=cwd), stdin=stdin, env=environment())
    return process.run(command, stdin=stdin, cwd=cwd)


def require() -> None:
    try:
        run_script(["true"], cwd=Path("/usr"), confined=True)
    except HostError as error:
        raise HostError(
            "an imported series runs its own code as it builds, and bubblewrap cannot run here to "
            f"confine it: {getattr(error, 'stderr', error)}\n"
            "To let that code run with all your rights, add --no-sandbox."
        ) from None


def inside(folder: Path, name: str | Path) -> Path:
    """A file for us to read or write, in a folder where a stranger may have laid links."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()) or path.is_fifo():
        raise BadInput(f"{path} is not a file within its tree")
    return path
