"""The libraries that the programs under a kernel's tools/ and scripts/ are built against.

They come from an old suite and without its C library, so that they link with the host's.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from patchbed import steps
from patchbed.debian.archive import Archive
from patchbed.progress import Progress

SUITE = "bookworm"
HOSTS_HEADERS = Path("/usr/include")


@dataclass(frozen=True)
class Library:
    header: str  # under /usr/include
    development: str  # the package with that header
    runtime: str


LIBRARIES = (
    Library("curses.h", "libncurses-dev", "libncursesw6"),
    Library("dis-asm.h", "binutils-dev", "libbinutils"),
    Library("elfutils/libdw.h", "libdw-dev", "libdw1"),
    Library("libaio.h", "libaio-dev", "libaio1"),
    Library("libconfig.h", "libconfig-dev", "libconfig9"),
    Library("libelf.h", "libelf-dev", "libelf1"),
    Library("libnl3/netlink/genl/genl.h", "libnl-genl-3-dev", "libnl-genl-3-200"),
    Library("libnl3/netlink/netlink.h", "libnl-3-dev", "libnl-3-200"),
    Library("libudev.h", "libudev-dev", "libudev1"),
    Library("lzma.h", "liblzma-dev", "liblzma5"),
    Library("numa.h", "libnuma-dev", "libnuma1"),
    Library("pci/pci.h", "libpci-dev", "libpci3"),
    Library("readline/readline.h", "libreadline-dev", "libreadline8"),
    Library("slang.h", "libslang2-dev", "libslang2"),
    Library("sys/capability.h", "libcap-dev", "libcap2"),
    Library("traceevent/event-parse.h", "libtraceevent-dev", "libtraceevent1"),
    Library("tracefs/tracefs.h", "libtracefs-dev", "libtracefs1"),
    Library("urcu.h", "liburcu-dev", "liburcu8"),
    Library("xxhash.h", "libxxhash-dev", "libxxhash0"),
    Library("zlib.h", "zlib1g-dev", "zlib1g"),
    Library("zstd.h", "libzstd-dev", "libzstd1"),
)


@dataclass(frozen=True)
class Libraries:
    root: Path

    @classmethod
    def fetch(cls, archive: Archive, progress: Progress) -> "Libraries":
        return cls(_unpacked(LIBRARIES, archive, progress) / "root")

    @property
    def flags(self) -> list[str]:
        """For gcc, whether it compiles or links."""
        include = self.root / "usr/include"
        headers = include, include / "libnl3", *include.glob("*-linux-gnu")
        folders = *self.root.glob("usr/lib/*-linux-gnu"), *self.root.glob("lib/*-linux-gnu")
        return [
            *(f"-isystem{folder}" for folder in headers),
            *(f"{flag}{folder}" for folder in folders for flag in ("-L", "-Wl,-rpath-link=")),
        ]

    @property
    def pkg_config_path(self) -> str:
        return ":".join(map(str, self.root.glob("usr/lib/*/pkgconfig")))


def lacking() -> list[str]:
    """Return the file name of a header of each library that the host does not have."""
    places = HOSTS_HEADERS, *HOSTS_HEADERS.glob("*-linux-gnu")
    headers = (Path(library.header) for library in LIBRARIES)
    return [one.name for one in headers if not any((at / one).exists() for at in places)]


@steps.cached("tools")
def _unpacked(
    entry: Path, libraries: tuple[Library, ...], archive: Archive, progress: Progress
) -> None:
    root = entry / "root"
    with progress.step(f"fetching libraries for the tree's programs from Debian {SUITE}"):
        development = [library.development for library in libraries]
        archive.unpack(SUITE, [library.runtime for library in libraries], root, alone=development)
    for link in root.glob("usr/lib/*/*.so"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(Path("../../..", target.relative_to("/")))
    for file in (file for file in root.glob("usr/lib/*/pkgconfig/*.pc") if not file.is_symlink()):
        file.write_text(re.sub(r"(?<=[=IL])/usr\b", "${pcfiledir}/../../..", file.read_text()))
