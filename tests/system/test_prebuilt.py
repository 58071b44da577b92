"""Debian's own kernels, whose drivers are modules."""

import pytest

from patchbed.arch import ARCHES
from patchbed.debian.archive import GUEST_SUITE, Archive

pytestmark = pytest.mark.long


def select_debians(user, arch, package):
    Archive().unpack(GUEST_SUITE, [package], root := user.root / arch, arch=ARCHES[arch])
    user.invoke("build", "--kernel", next(root.glob("boot/vmlinu[xz]-*")))


def test_it_has_numa_nodes_and_mounts_a_scratch_disk(user):
    select_debians(user, "x86_64", "linux-image-cloud-amd64")
    command = (
        "uname -r; cat /sys/devices/system/node/node*/cpulist; "
        "mkfs.ext4 -q /dev/disk0 && mount /dev/disk0 /mnt && findmnt -no FSTYPE /mnt"
    )

    result = user.invoke("boot", "--numa", "2", "--disk", "64M", "run", command)

    assert result.stdout.split() == [user.status()["release"], "0", "1", "ext4"]


def test_riscv64_boots(user):
    select_debians(user, "riscv64", "linux-image-riscv64")

    assert user.invoke("run", "uname -m").stdout == "riscv64\n"
