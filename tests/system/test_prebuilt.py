"""Debian's own kernels, whose drivers are modules."""

import shutil
import subprocess

import pytest

from patchbed.arch import ARCHES
from patchbed.debian.archive import GUEST_SUITE, Archive

pytestmark = pytest.mark.long


def select_debians(user, arch, package):
    if not (root := user.root / arch).exists():
        Archive().unpack(GUEST_SUITE, [package], root, arch=ARCHES[arch])
    user.invoke("build", "--kernel", next(root.glob("boot/vmlinu[xz]-*")))


def test_it_has_numa_nodes_and_mounts_a_scratch_disk(user):
    select_debians(user, "x86_64", "linux-image-cloud-amd64")
    command = (
        "uname -r; cat /sys/devices/system/node/node*/cpulist; "
        "mkfs.ext4 -q /dev/disk0 && mount /dev/disk0 /mnt && findmnt -no FSTYPE /mnt"
    )

    result = user.invoke("boot", "--numa", "2", "--disk", "64M", "run", command)

    assert result.stdout.split() == [user.status()["release"], "0", "1", "ext4"]


def test_a_mounted_file_system_is_left_clean_and_a_new_one_is_left_alone(user):
    select_debians(user, "x86_64", "linux-image-cloud-amd64")
    image, mkfs = user.root / "ext4.img", shutil.which("mkfs.ext4", path="/usr/sbin:/sbin")
    subprocess.run([mkfs, "-q", image, "16M"], check=True)
    command = """mkdir '/a b' && mount /dev/disk0 '/a b' && echo kept >'/a b/file' &&
        { sleep 600 >'/a b/open' 2>&1 </dev/null & }"""

    user.invoke("boot", "--disk-rw", image, "run", command, "stop")

    def debugfs(request):  # It does not replay the journal.
        return subprocess.check_output([mkfs.replace("mkfs.ext4", "debugfs"), "-R", request, image])

    assert debugfs("cat file") == b"kept\n"
    assert b"needs_recovery" not in debugfs("features")

    fresh = user.root / "fresh.img"
    subprocess.run([mkfs, "-q", fresh, "16M"], check=True)
    user.invoke("boot", "--disk-rw", image, "run", "mount /dev/disk0 /mnt && echo >/mnt/new")
    shutil.copyfile(fresh, image)
    user.invoke("stop")

    assert image.read_bytes() == fresh.read_bytes()


def test_riscv64_boots(user):
    select_debians(user, "riscv64", "linux-image-riscv64")

    assert user.invoke("run", "uname -m").stdout == "riscv64\n"
