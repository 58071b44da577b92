"""Config fragments: which ones a kernel gets, and what they ask for."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbed.arch import Arch
from patchbed.errors import BadInput, unknown
from patchbed.files import read_text
from patchbed.kconfig import config_files
from patchbed.kconfig.config_files import ConfigFile
from patchbed.settings import IN_TREE
from patchbed.workspace import SHIPPED, Workspace

SHIPPED_CONFIG = SHIPPED / "kernel-config"
OPTIONAL = ".optional.config"
PROFILES = "kernel-config/profiles/*.config"
SET = re.compile(r"CONFIG_(\w+)\s*=\s*(.*)", re.IGNORECASE)
UNSET = re.compile(r"#\s*CONFIG_(\w+)\s+is\s+not\s+set(\s*#.*)?", re.IGNORECASE)
VALUE = re.compile(r'([ymn]|-?\d+|(?:0x)?[0-9a-f]+|"(?:[^"\\]|\\.)*")(\s+#.*)?', re.IGNORECASE)

# The names that newer trees have for options of the shipped fragments. They are not in the
# fragments themselves, so that a workspace's older copy of one gets them too.
RENAMED = {"PROC_SYSCTL": "SYSCTL"}

# Those of the shipped options that a guest needs, whatever config it has. It has no initramfs, so
# they are built in.
TO_BOOT = {
    *("64BIT", "BINFMT_ELF", "BINFMT_SCRIPT", "MULTIUSER", "FUTEX", "EPOLL", "POSIX_TIMERS"),
    *("PROC_FS", "PROC_SYSCTL", "SYSCTL", "SYSFS", "DEVTMPFS", "SHMEM", "TMPFS", "UNIX98_PTYS"),
    *("VIRTIO_PCI", "VIRTIO_MMIO", "VIRTIO_BLK", "SQUASHFS", "SQUASHFS_LZ4", "OVERLAY_FS"),
    *("PCI_HOST_GENERIC", "SERIAL_OF_PLATFORM"),
    *("UNIX", "INET", "VIRTIO_NET", "NET_9P", "NET_9P_VIRTIO", "9P_FS"),
    *("SERIAL_8250", "SERIAL_8250_CONSOLE", "SERIAL_AMBA_PL011", "SERIAL_AMBA_PL011_CONSOLE"),
    *("PRINTK", "BUG", "KALLSYMS"),
}


@dataclass(frozen=True)
class Option:
    name: str  # without CONFIG_
    value: str
    origin: str  # for messages: FILE:LINE, or --config
    required: bool = True  # The build stops unless it is granted.
    fragment: Path | None = None  # the file that asks for it
    shipped: bool = False  # patchbed asks for it, and not the user. A tree need not have it.
    pursued: bool = True  # What it depends on is turned on for it.
    listed: bool = False  # It is from a ConfigFile, so the user is told if it is not granted.

    @property
    def is_string(self) -> bool:
        return self.value.startswith('"')

    def is_met_by(self, final: Mapping[str, str]) -> bool:
        """What is built in serves where a module was asked for."""
        value = final.get(self.name, "n")
        return value.lower() == self.value.lower() or (self.value, value) == ("m", "y")

    def __str__(self) -> str:
        return f"CONFIG_{self.name}={self.value}"


@dataclass(frozen=True)
class Config:
    """Later options override earlier ones."""

    minimal: tuple[Option, ...]  # Applied to allnoconfig, so every other option is off.
    extra: tuple[Option, ...]  # Applied next. Options that these make visible get their defaults.
    profile: str
    # Paths of the tree's own fragments. They come first, and are applied to alldefconfig.
    in_tree: tuple[str, ...] = ()
    files: tuple[ConfigFile, ...] = ()  # They come between `minimal` and `extra`.
    for_suite: bool = False  # If so it has an object tree apart, and the selection's stays warm.
    start: str = ""  # allmodconfig or allnoconfig, if that is to decide every option not named here
    # What it was before options were added for one series. The objects of that are shared.
    shared: "Config | None" = field(default=None, compare=False)


def gather(
    workspace: Workspace, arch: Arch, *, series: Iterable[Path], profile: str, extra: Iterable[str]
) -> Config:
    paths = (workspace.find(f"kernel-config/{name}.config") for name in ("common", arch.name))
    minimal = [option for path in paths for option in _read_with_optional(path, SHIPPED_CONFIG)]
    options = [option for path in series for option in read(path)]
    in_tree: tuple[str, ...] = ()
    if profile:
        found = (p for at in (SHIPPED, workspace.root) for p in at.glob(PROFILES))
        profiles = {path.stem: path for path in found if "." not in path.stem}
        if profile not in profiles:
            raise unknown("profile", profile, profiles)
        options += _read_with_optional(profiles[profile], SHIPPED_CONFIG / "profiles")
        in_tree = _in_tree(profiles[profile].with_suffix(".tree"), arch)
    files = []
    for item in extra:
        path = Path(item).expanduser()
        if item.startswith(IN_TREE):
            files.append(ConfigFile(str(Path(item.removeprefix(IN_TREE)))))
        elif not path.exists() and ("=" in item or UNSET.fullmatch(item.strip())):
            options += parse(item, "--config")
        elif not (path.exists() or path.is_absolute() or ".." in path.parts):
            files.append(ConfigFile(str(path)))
        elif file := config_files.recognize(path, text := config_files.read(path), arch):
            files.append(file)
            options += _optional_beside(path)
        else:
            options += _parse_file(path, text) + _optional_beside(path)
    return Config(tuple(minimal), tuple(options), profile, in_tree, tuple(files))


def read(path: Path) -> list[Option]:
    return _parse_file(path, config_files.read(path))


def parse(line: str, origin: str) -> list[Option]:
    """Return the option on a line, if it has one."""
    line = line.strip()
    if unset := UNSET.fullmatch(line):
        return [Option(unset[1], "n", origin)]
    if not line or line.startswith("#"):
        return []
    if (setting := SET.fullmatch(line)) and (value := VALUE.fullmatch(setting[2])):
        text = value[1] if value[1].startswith('"') else value[1].lower()
        return [Option(setting[1], text, origin)]
    raise BadInput(
        f"{origin}: cannot read {line[:80]!r}. "
        'Expected CONFIG_NAME=y, =m, =n, a number or a "quoted string".'
    )


def values(dot_config: Path) -> dict[str, str]:
    return values_in(dot_config.read_text(errors="replace"))


def values_in(text: str) -> dict[str, str]:
    """Return what Kconfig decided. Options that it does not mention are off."""
    found = dict(re.findall(r"^CONFIG_(\w+)=(.*)", text, re.MULTILINE))
    return found | dict.fromkeys(re.findall(r"^# CONFIG_(\w+) is not set", text, re.MULTILINE), "n")


def with_new_names(options: Iterable[Option]) -> Iterator[Option]:
    """Yield each shipped option under all of its names. Kconfig ignores unknown ones."""
    for option in options:
        yield option
        if option.shipped and option.name in RENAMED:
            yield replace(option, name=RENAMED[option.name])


def last_of_each(options: Iterable[Option]) -> dict[str, Option]:
    last: dict[str, Option] = {}
    for option in options:
        last.pop(option.name, None)
        last[option.name] = option
    return last


def _parse_file(path: Path, text: str) -> list[Option]:
    """Parse a fragment. The options of NAME.optional.config are asked for, but not checked."""
    lines, checked = enumerate(text.split("\n"), start=1), not path.name.endswith(OPTIONAL)
    options = (option for number, line in lines for option in parse(line, f"{path}:{number}"))
    return [replace(option, fragment=path, required=checked, pursued=checked) for option in options]


def _optional_beside(path: Path) -> list[Option]:
    """Read the sibling of a fragment that has the options which only some kernel versions have."""
    optional = path.with_name(path.name.removesuffix(".config") + OPTIONAL)
    return read(optional) if optional.exists() else []


def _read_with_optional(path: Path, shipped_folder: Path) -> list[Option]:
    """Read a fragment of kernel-config/, and its optional sibling.

    In a workspace's copy of a shipped fragment, only what differs is the user's own.
    """
    original = shipped_folder / path.name
    ours = set(map(str, read(original))) if original.exists() else set()
    options = [replace(option, shipped=str(option) in ours) for option in read(path)]
    return options + _optional_beside(path)


def _in_tree(listing: Path, arch: Arch) -> tuple[str, ...]:
    text = read_text(listing).replace("{machine}", arch.machine) if listing.exists() else ""
    return tuple(filter(None, (line.partition("#")[0].strip() for line in text.splitlines())))
