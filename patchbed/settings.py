"""Our sections of Invoke's configuration, with their defaults."""

import dataclasses
import platform
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from patchbed.errors import BadInput, unknown

SIZE = re.compile(r"([1-9]\d{0,5}) ?([MGT])(?:i?B)?", re.IGNORECASE)
IN_TREE = ":/"  # As in git. A config whose name starts so is looked for only in the kernel tree.
PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+")  # as Debian names them


@dataclass(frozen=True)
class BuildSettings:
    base: str = "6.12"
    refresh: bool = False  # Find out anew what the base's name means.
    arch: str = platform.machine()
    series: str = ""  # Empty: the default series on a base, and none on any other source.
    profile: str = ""
    config: list[str] = field(default_factory=list)
    reach: list[str] = field(default_factory=list)  # FILE or FILE:LINE, to be compiled
    make: list[str] = field(default_factory=list)  # variables, each as NAME=value
    llvm: bool = False
    sandbox: bool = True  # for imported series
    sandbox_all: bool = False  # for every tree, as with --sandbox
    source: str = ""
    ref: str = ""
    jobs: int = 0  # 0: one for each CPU, or as many as distcc's hosts take
    distcc: str = ""  # as in DISTCC_HOSTS
    remote_ccache: str = ""  # as ccache's remote_storage
    cache_limit: int = 30  # GiB
    tarballs: str = "/usr/src"
    mirror: str = "https://cdn.kernel.org/pub/linux/kernel"  # none: do not ask kernel.org.
    releases: str = "https://www.kernel.org/releases.json"
    snapshots: str = "https://git.kernel.org"  # for release candidates and linux-next
    debian_archive: str = ""  # Empty: vm.debian_mirror, or the usual one. none: do not ask Debian.
    debian_keyring: str = "/usr/share/keyrings/debian-archive-keyring.gpg"


@dataclass(frozen=True)
class VmSettings:
    guests: int = 1  # that share the tests among them
    cpus: int = 2
    memory: int = 1024  # MiB
    accel: str = "auto"
    pmu: str = "auto"
    snapshots: bool = True
    network: bool = False
    share: list[str] = field(default_factory=list)  # host folders that the guest may read
    share_rw: list[str] = field(default_factory=list)  # and those that it may write to
    append: str = ""  # for the kernel's command line
    qemu_args: str = ""
    disk: list[str] = field(default_factory=list)  # sizes, and images that stay as they are
    disk_rw: list[str] = field(default_factory=list)  # images that the guest may change
    numa: int = 1  # nodes
    dump: bool = False  # whether to save the memory of a guest that is lost
    leaks: bool = False  # whether a run ends with kmemleak
    bpftool: bool = False  # whether the guest gets the one of its kernel's tree
    programs: list[str] = field(default_factory=list)  # host files, for the guest's /usr/sbin
    packages: list[str] = field(default_factory=list)  # of Debian's, for the guest's root
    allow_report: list[str] = field(default_factory=list)  # patterns for known kernel reports
    settle_ms: int = 1000  # the wait for late kernel reports, after the last test
    console_limit: int = 64  # MiB
    output_limit: int = 64  # MiB, of each output of the guest that is held in memory
    debian_mirror: str = ""  # Empty: mmdebstrap's own default.
    # All in seconds:
    boot_timeout: int = 120
    hang_timeout: int = 30
    run_timeout: int = 600
    test_timeout: int = 120
    idle_timeout: int = 900

    def isolated(self) -> "VmSettings":
        """Return a copy for a guest that may reach neither the network nor the host's files."""
        empty = list(filter(SIZE.fullmatch, self.disk))
        files: dict[str, Any] = {name: [] for name in ("share", "share_rw", "disk_rw", "programs")}
        return dataclasses.replace(self, network=False, disk=empty, qemu_args="", **files)


SECTIONS = {"build": BuildSettings, "vm": VmSettings}
CHOICES = {"accel": ("auto", "kvm", "tcg"), "pmu": ("auto", "require", "off")}
MINIMUM = {"cpus": 2, "memory": 128, "jobs": 0, "settle_ms": 0}
UNITS = {"memory": 1, "console_limit": 1, "output_limit": 1, "cache_limit": 1024}  # in MiB
KINDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list"}

Section = TypeVar("Section", BuildSettings, VmSettings)


def defaults() -> dict[str, Any]:
    """Invoke gives a variable the type of its default, so a size that may have a unit is text."""
    values = {name: dataclasses.asdict(section()) for name, section in SECTIONS.items()}
    for section, key in ((section, key) for section in values.values() for key in UNITS):
        section |= {key: str(section[key])} if key in section else {}
    return values


def variable(section: str, key: str) -> str:
    """Return the name of the environment variable from which Invoke takes a setting."""
    return f"INVOKE_{section}_{key}".upper()


def parse(section: type[Section], values: Mapping[str, Any]) -> Section:
    known = dataclasses.asdict(section())
    for key in values:
        if key not in known:
            raise unknown("setting", str(key), known)
    return section(**{key: checked(key, value, known[key]) for key, value in values.items()})


def report_pattern(text: str) -> re.Pattern[str]:
    """Compile a regular expression from --allow-report, its setting or its mark."""
    try:
        pattern = re.compile(text, re.MULTILINE)
    except re.error as error:
        raise BadInput(f"allow-report {text!r} is not a regular expression: {error}") from None
    if pattern.search(""):
        raise BadInput(f"allow-report {text!r} would allow every report. Name the known one.")
    return pattern


def words(key: str, text: str) -> list[str]:
    """Split a setting's text as a shell would."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadInput(f"cannot split {key} into words: {error}") from None


def checked(key: str, value: Any, default: object) -> Any:
    """Check one value, and undo what YAML does to a word that looks like something else."""
    if key == "base" and isinstance(value, float):
        if len(str(value).partition(".")[2]) == 1:
            raise BadInput(
                f'YAML reads both {value} and {value}0 as {value}. Quote it: base: "..."'
            )
        value = str(value)
    elif key in UNITS and isinstance(value, str) and (size := SIZE.fullmatch(value.strip())):
        value = (int(size[1]) << 10 * "MGT".index(size[2].upper())) // UNITS[key]
    elif (
        type(default) is int
        and isinstance(value, str)
        and re.fullmatch(r"\s*[0-9]{1,18}\s*", value)
    ):
        value = int(value)
    elif key == "pmu" and value is False:
        value = "off"
    elif key == "series" and isinstance(value, list):
        value = ",".join(map(str, value)) or "none"
    elif isinstance(default, list) and isinstance(value, str | list):
        if pair := next((item for item in value if isinstance(item, Mapping)), None):
            raise BadInput(
                f"YAML reads an item of {key} as {pair}. Quote text that has ': ' in it."
            )
        value = [value] if isinstance(value, str) else [str(item) for item in value]

    if type(value) is not type(default):
        kind = KINDS[type(default)] + (" or a size such as 4G" if key in UNITS else "")
        raise BadInput(f"the setting {key} must be {kind}, not {value!r}")
    if key == "allow_report" and isinstance(value, list):
        for pattern in value:
            report_pattern(pattern)
    if key == "packages" and isinstance(value, list):
        value = sorted({*" ".join(value).replace(",", " ").lower().split()})
        if wrong := [name for name in value if not PACKAGE.fullmatch(name)]:
            raise BadInput(f"{wrong[0]!r} cannot be the name of a Debian package")
    if key in CHOICES:
        value = str(value).lower()
        if value not in CHOICES[key]:
            raise unknown(f"{key} mode", value, CHOICES[key])
    if type(value) is int and value < (minimum := MINIMUM.get(key, 1)):
        raise BadInput(f"the setting {key} must be at least {minimum}, not {value}")
    return value


def extended(setting: list[str], items: list[str] | None) -> list[str]:
    """Add a repeated flag's values to a setting. The word `none` drops all that comes before it."""
    for item in items or []:
        setting = [] if item.lower() == "none" else [*setting, item]
    return setting
