"""The files outside the tree that a build reads, such as a forced header or an initramfs."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from patchbed import cache, fingerprints, mounts
from patchbed.kbuild.cmd_files import CmdFile
from patchbed.trust import Trust

ABSOLUTE_PATH = re.compile(r"""(?:^|(?<=[\s=,@"'])|(?<=-[A-Za-z]))/[^\s,"']+""")
# A line of a .cmd file that may name a file outside: kbuild runs one level below the tree's top.
FAR_DEPENDENCY = re.compile(
    r"^(?:  |source_\S+ := )(/.*?|\S*?\.\./\.\./.*?)(?: \\)?$", re.MULTILINE
)
NO_FILES = "/dev/", "/proc/", "/sys/"
MAX_LIST_BYTES = 1 << 20  # of a text file that describes an initramfs


def named_in(config: Mapping[str, str], variables: Iterable[str], trust: Trust) -> set[str]:
    """Return the files that a config's strings, or variables for make, name by their full paths."""
    strings = {name: value.strip('"') for name, value in config.items() if value.startswith('"')}
    directory = strings.get("EXTRA_FIRMWARE_DIR", "")
    firmware = [f"{directory}/{name}" for name in strings.get("EXTRA_FIRMWARE", "").split()]
    initramfs = _visible(strings.get("INITRAMFS_SOURCE", "").split(), trust)
    lists = (Path(name) for name in initramfs if not name.endswith(".cpio"))
    texts = [*strings.values(), *variables, *map(_description, lists)]
    paths = [*firmware, *(path for text in texts for path in ABSOLUTE_PATH.findall(text))]
    return initramfs | _files(paths, trust)


def read_by(cmd_files: Iterable[CmdFile], cwd: Path, trust: Trust) -> set[str]:
    """Return what compilers that ran in `cwd` have read, and where they looked for headers."""
    names, directories = set[str](), set[str]()
    for one in cmd_files:
        names.update(FAR_DEPENDENCY.findall(one.text))
        directories.update(one.include_directories)
    searched = _visible((name for name in directories if not name.startswith("/usr/")), trust)
    files = _files((os.path.normpath(cwd / name) for name in names), trust)
    return files | {f"{name}{fingerprints.HEADERS}" for name in searched}


def in_dependency_file(text: str, trust: Trust) -> set[str]:
    """Return the files that a compiler's -MD has listed."""
    words = re.findall(r"(?:\\ |\S)+", text)
    return _files((word.replace("\\ ", " ") for word in words), trust)


def fingerprinted(names: Iterable[str], *, read_since: int | None = None) -> dict[str, str]:
    return {name: fingerprints.of_input(name, read_since=read_since) for name in sorted(names)}


def _files(names: Iterable[str], trust: Trust) -> set[str]:
    return set(filter(os.path.isfile, _visible(names, trust)))


def _visible(names: Iterable[str], trust: Trust) -> set[str]:
    """A stranger's build can name any file, but has read none that the sandbox hides."""
    skipped = f"{cache.root()}/", *NO_FILES

    def paths() -> Iterator[str]:
        for name in set(names):
            if name.startswith("/") and "\0" not in name:
                yield os.path.normpath(name)

    outside = (path for path in paths() if not f"{path}/".startswith(skipped))
    return {path for path in outside if not trust.sandboxed or mounts.is_system(path)}


def _description(path: Path) -> str:
    is_list = path.is_file() and path.stat().st_size <= MAX_LIST_BYTES
    return path.read_text(errors="replace") if is_list else ""
