"""Scripts that run an unpacked program on the C library of its own Debian suite."""

from pathlib import Path

from patchbed.errors import HostError

SCRIPT = """\
#!/bin/sh
root=${{0%{below_entry}}}/root libraries={libraries}
{setup}
exec "$root/{loader}" --library-path "$root/$libraries" {options} "$root/{program}" {arguments} "$@"
"""


def loader(root: Path) -> Path:
    """Return the dynamic loader of an unpacked root. The other libraries lie beside it."""
    if not (found := next(root.glob("usr/lib/*-linux-gnu/ld-linux-*"), None)):
        raise HostError("Debian's libc6 has no loader in /usr/lib")
    return found


def write(entry: Path, name: str, program: str, *, setup: str = "", arguments: str = "") -> None:
    """Write bin/NAME into a cache entry, for a program under its root/.

    `setup` and `arguments` are shell code, which may use $root and $libraries.
    """
    parts = {"program": program, "setup": setup, "arguments": arguments, "options": ""}
    write_script(entry / "bin" / name, _text(entry / "root", below_entry="/bin/*", **parts))


def put_in_place_of(program: Path, root: Path) -> None:
    """Replace a program that others start by its path, and that finds its parts from argv[0]."""
    real = str(program.rename(f"{program}.real").relative_to(root))
    parts = {"program": real, "setup": "", "arguments": "", "options": '--argv0 "$0"'}
    write_script(program, _text(root, below_entry="/root/usr/*", **parts))


def write_script(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def _text(root: Path, **parts: str) -> str:
    found = loader(root).relative_to(root)
    return SCRIPT.format(loader=found, libraries=found.parent, **parts)
