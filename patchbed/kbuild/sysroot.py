"""The guest's own headers and libraries, and the compilers that build programs against them.

A program that was linked against the host's C library would not start in the guest wherever the
host's is the newer.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from patchbed import doctor, fingerprints, steps
from patchbed.arch import Arch
from patchbed.debian.archive import GUEST_SUITE, Archive
from patchbed.progress import Progress
from patchbed.toolchain import Toolchain, llvm_suffix

# What the kernel's selftests link against. The guest's root has the second of each pair.
LIBRARIES = {
    "libc6-dev": "libc6",
    "libcap-dev": "libcap2",
    "libcap-ng-dev": "libcap-ng0",
    "libelf-dev": "libelf1t64",
    "libgcc-14-dev": "libgcc-s1",  # for clang, which has no start files of its own
    "libmnl-dev": "libmnl0",
    "libnuma-dev": "libnuma1",
    "libpopt-dev": "libpopt0",
    "libssl-dev": "libssl3t64",
    "liburing-dev": "liburing2",
}


@dataclass(frozen=True)
class Sysroot:
    arch: Arch
    path: Path

    @classmethod
    def fetch(cls, arch: Arch, archive: Archive, progress: Progress) -> "Sysroot":
        doctor.require(doctor.to_build(Toolchain(arch)))
        entry = _unpacked(GUEST_SUITE, arch, list(LIBRARIES), archive, progress)
        return cls(arch, entry / "root")

    @property
    def gcc(self) -> list[str]:
        """The host's gcc, or its cross gcc, which would look in its own C library first."""
        gcc, usr = Toolchain(self.arch).cc, self.path / "usr"
        # These come after the caller's own, so that the kernel's UAPI headers can replace Debian's.
        headers = "-iwithprefix", "include", f"-idirafter{usr}/include/{self.arch.triple}"
        libraries = usr / "lib" / self.arch.triple
        return [
            *(gcc, f"--sysroot={self.path}", "-nostdinc", *headers, f"-idirafter{usr}/include"),
            *(f"-B{libraries}", f"-Wl,-rpath-link={libraries}"),
        ]

    @property
    def clang(self) -> list[str]:
        """A later --target=bpf overrides this one."""
        return [f"clang{llvm_suffix()}", f"--target={self.arch.triple}", f"--sysroot={self.path}"]

    def make_variables(self) -> list[str]:
        """For the Makefiles under a kernel's tools/."""
        binutils = Toolchain(self.arch)
        return [
            # They differ in what they call the host's, and silently build less under another name.
            *([] if self.arch.native else [f"ARCH={self.arch.srcarch}"]),
            f"CC=ccache {' '.join(self.gcc)}",
            f"CLANG=ccache {' '.join(self.clang)}",
            *(f"{name.upper()}={binutils.binutil(name)}" for name in ("ar", "ld", "objcopy")),
        ]

    def environment(self) -> dict[str, str]:
        """With this, pkg-config knows the guest's libraries and none of the host's."""
        folders = f"lib/{self.arch.triple}", "share"
        return {
            "PKG_CONFIG_SYSROOT_DIR": str(self.path),
            "PKG_CONFIG_LIBDIR": ":".join(f"{self.path}/usr/{name}/pkgconfig" for name in folders),
            "PKG_CONFIG_PATH": "",
        }

    @property
    def cache_key(self) -> object:
        return str(self.path), Toolchain(self.arch), fingerprints.of_tool(self.clang[0])


@steps.cached("images")
def _unpacked(
    entry: Path, suite: str, arch: Arch, packages: list[str], archive: Archive, progress: Progress
) -> None:
    with progress.step(f"fetching the {arch.name} guest's libraries"):
        archive.unpack(suite, packages, entry / "root", arch=arch)
    for unwanted in ("etc", "var", "usr/share/doc", "usr/share/man"):
        shutil.rmtree(entry / "root" / unwanted, ignore_errors=True)
