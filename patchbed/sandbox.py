"""Running a stranger's code under bubblewrap. gate.py handles the files that it leaves."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from patchbed import gate, mounts, process
from patchbed.errors import HostError
from patchbed.process import CommandFailed
from patchbed.trust import Trust

NO_SANDBOX = "To let the tree's code run with all your rights, add --no-sandbox."
OBJECT_TREES = ".obj"  # Their names begin so. They lie in the checkout, and hold the user's work.

# Ubuntu's. Changing the host's security policy is for the user to do, and not for doctor.
APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
ALLOW_IN_APPARMOR = """\
AppArmor keeps user namespaces from it. To allow them to bubblewrap alone, on Ubuntu 24.04:
  sudo apt-get install apparmor-profiles
  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser --replace /etc/apparmor.d/bwrap-userns-restrict"""


def environment() -> dict[str, str]:
    """Return the environment of a tree's code: only the variables that choose tools."""
    kept = {name: os.environ[name] for name in mounts.SEARCH_PATHS if name in os.environ}
    return kept | {"HOME": "/tmp", "RUSTUP_HOME": str(mounts.rustup_home()), "LC_ALL": "C"}


def wrap(
    command: process.Command,
    *,
    cwd: Path | None = None,
    read: Iterable[Path] = (),
    write: Mapping[Path, Path] = {},
    terminal: bool = False,
) -> list[str]:
    """Return the line that runs a command in the sandbox. Its processes all end when it does.

    It has no network and a /tmp of its own, which is also the default for `cwd`. It can read
    the system's directories, the user's build tools, `cwd` and `read`, but no object tree in them.
    `write` maps a directory as the command sees it to the one that takes its writes. With
    `terminal` it keeps the user's terminal and gets Ctrl-C, which is safe only for a program that
    runs none of the tree's code.
    """
    line = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    line += ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc", "--tmpfs", "/tmp"]
    for path in mounts.SYSTEM:
        line += ["--ro-bind-try", path, path]
    shown = [*([cwd] if cwd else []), *read]
    line += mounts.read_only([*mounts.for_tools(), *shown])
    for others in (path for at in shown for path in _object_trees(at)):
        line += ["--tmpfs", str(others), "--remount-ro", str(others)]
    for seen, real in write.items():
        line += ["--bind", str(real), str(seen)]
    line += ["--remount-ro", "/", "--chdir", str(cwd or "/tmp")]
    words = list(map(str, command))
    if terminal:
        return ["env", "--ignore-signal=INT", *line, "--", "env", "--default-signal=INT", *words]
    return [*line, "--new-session", "--", *words]


def _object_trees(path: Path) -> list[Path]:
    folder = gate.Directory(path)
    names = (name for name in folder.names() if name.startswith(OBJECT_TREES))
    return [path / name for name in names if folder.is_dir(name)]


def run_script(
    command: process.Command,
    *,
    cwd: Path,
    trust: Trust,
    stdin: bytes = b"",
    read: Iterable[Path] = (),
) -> str:
    """Return the output of a tree's script, or of a tool such as gcov that reads a tree's files.

    In the sandbox, it can read `cwd` and `read`, and can write nowhere.
    """
    command, env = _as_script(command, cwd, trust, read)
    return process.run(command, stdin=stdin, cwd=cwd, env=env, limits=process.SCRIPT)


def attempt(
    command: process.Command, *, cwd: Path, trust: Trust, stdin: str = "", read: Iterable[Path] = ()
) -> tuple[int, str]:
    """Like run_script(), for one that may well fail. Return its status and all that it printed."""
    (command, env), given = _as_script(command, cwd, trust, read), os.fsencode(stdin)
    return process.attempt(command, stdin=given, cwd=cwd, env=env, limits=process.SCRIPT)


def _as_script(
    command: process.Command, cwd: Path, trust: Trust, read: Iterable[Path]
) -> tuple[process.Command, dict[str, str]]:
    if trust.sandboxed:
        return wrap(command, cwd=cwd, read=read), environment()
    # Without a home directory, such files as ~/.checkpatch.conf have no say.
    return command, environment() | {"HOME": "/nonexistent"}


def why_not() -> str | None:
    """Why bubblewrap cannot run on this host, if it cannot."""
    try:
        process.run(wrap(["true"]), env=environment())
    except CommandFailed as error:
        restricted = APPARMOR_RULE.exists() and APPARMOR_RULE.read_text().strip() == "1"
        return f"{error.stderr}\n{ALLOW_IN_APPARMOR}" if restricted else error.stderr
    except HostError as error:
        return str(error)
    return None


def require() -> None:
    """Raise HostError unless the sandbox works here, with the tools that any other build uses."""
    if cause := why_not():
        raise HostError(
            "this tree must be built in a sandbox, because its Makefiles can run anything. "
            f"But bubblewrap cannot run here: {cause}\n{NO_SANDBOX}"
        )
    for tool in mounts.users_tools():
        if process.which(tool.name) == str(tool):  # Otherwise an earlier folder of PATH hides it.
            _require_same(tool)


@functools.cache
def _require_same(tool: Path) -> None:
    command: process.Command = [tool, "--version"]
    try:
        outside = process.run(
            command, cwd=Path("/"), env=environment() | {"HOME": str(Path.home())}
        )
    except CommandFailed:  # It has no such option, or no other build could use it either.
        return
    try:
        inside = process.run(wrap(command), env=environment())
    except CommandFailed as error:
        inside = error.stderr
    outside, inside = (output.strip().partition("\n")[0] for output in (outside, inside))
    if inside != outside:
        raise HostError(
            f"{tool} does not work the same in the sandbox, which hides your home directory.\n"
            f"  Its version outside the sandbox: {outside}\n  Inside the sandbox: {inside}\n"
            f"Put another {tool.name}, such as the system's, first on PATH. {NO_SANDBOX}"
        )
