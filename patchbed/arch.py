"""The architectures, and what each tool calls them."""

import platform
from dataclasses import dataclass

from patchbed.errors import unknown


@dataclass(frozen=True)
class Arch:
    name: str
    machine: str  # uname -m, QEMU and virtme-ng
    srcarch: str  # the folder under arch/
    # The rest is only for one that boots.
    debian: str = ""
    image: str = ""  # the make target, and the file under arch/*/boot
    image_magic: tuple[int, bytes] = (0, b"")  # with its offset
    qemu_package: str = ""  # Debian's
    console: str = ""
    early_console: str = ""
    virtio_bus: str = ""  # the suffix of QEMU's virtio devices, as virtme-ng has it for the root
    tcg_cpu: str = ""
    tcg_has_pmu: bool = False
    clock_settime: int = 112  # the system call, which most architectures number alike

    @property
    def cache_key(self) -> str:
        return self.name

    @property
    def triple(self) -> str:
        return f"{self.machine}-linux-gnu"

    @property
    def image_in_tree(self) -> str:
        return f"arch/{self.srcarch}/boot/{self.image}"

    @property
    def native(self) -> bool:
        return self.machine == platform.machine()


ARCHES = {
    arch.name: arch
    for arch in (
        Arch(
            name="x86_64",
            machine="x86_64",
            srcarch="x86",
            debian="amd64",
            image="bzImage",
            image_magic=(0x202, b"HdrS"),
            qemu_package="qemu-system-x86",
            console="ttyS0",
            early_console="earlyprintk=serial,ttyS0,115200",
            virtio_bus="pci",
            tcg_cpu="max",
            tcg_has_pmu=False,
            clock_settime=227,
        ),
        Arch(
            name="arm64",
            machine="aarch64",
            srcarch="arm64",
            debian="arm64",
            image="Image",
            image_magic=(0x38, b"ARM\x64"),
            qemu_package="qemu-system-arm",
            console="ttyAMA0",
            early_console="earlycon=pl011,0x9000000",
            virtio_bus="device",
            tcg_cpu="cortex-a57",
            tcg_has_pmu=True,
        ),
        Arch(
            name="riscv64",
            machine="riscv64",
            srcarch="riscv",
            debian="riscv64",
            image="Image",
            image_magic=(0x38, b"RSC\x05"),
            qemu_package="qemu-system-misc",
            console="ttyS0",
            early_console="earlycon=uart8250,mmio,0x10000000",
            virtio_bus="pci",
            tcg_cpu="rv64,sstc=false",  # With it, timers stop for Linux 7.3 under QEMU 7.2.
            tcg_has_pmu=False,
        ),
    )
}


def find(name: str) -> Arch:
    """The architecture by any of its names."""
    for arch in ARCHES.values():
        if name.lower() in (arch.name, arch.machine, arch.debian):
            return arch
    raise unknown("architecture", name, ARCHES)
