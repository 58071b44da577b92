"""`build --kernel`, on files with the headers of real images. tests/system boots a real one."""

import gzip
import json
import struct
import subprocess
from pathlib import Path

import pytest

from patchbed import cache
from patchbed.errors import BadInput
from patchbed.guest import initramfs
from patchbed.kbuild.kernel import Kernel

RELEASE = "7.0.0-mine"
BZIMAGE = (bytes(0x202) + b"HdrS" + bytes(8) + struct.pack("<H", 0x100)).ljust(0x300, b"\0")
BZIMAGE += f"{RELEASE} (me@here) #1".encode()
ARM64 = bytes(0x38) + b"ARM\x64" + f"Linux version %s (\0Linux version {RELEASE} (me)".encode()
ZBOOT = (b"MZ\0\0zimg" + struct.pack("<II8x", 64, 4096) + b"gzip").ljust(64, b"\0")
DRIVERS = "VIRTIO_PCI VIRTIO_BLK VIRTIO_NET SQUASHFS SQUASHFS_LZ4 OVERLAY_FS DEVTMPFS"
CONFIG = "".join(f"CONFIG_{name}=y\n" for name in [*DRIVERS.split(), "BLK_DEV_INITRD"])


@pytest.fixture
def module(tmp_path):
    command = ["gcc", "-c", "-xc", "-", "-o", tmp_path / "module.o"]
    subprocess.run(command, input=b"int x;", check=True)
    return (tmp_path / "module.o").read_bytes()


def modules_of(status):
    listing = Path(status["kernel"]).with_name("root") / f"lib/modules/{RELEASE}/modules.dep"
    return listing.read_text().split()


def package(box, name, files):
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    for path, content in {"DEBIAN/control": control, **files}.items():
        box.write(f"{name}/{path}", content)
    subprocess.run(["dpkg-deb", "--build", box.root / name], check=True, capture_output=True)
    return f"{name}.deb"


@pytest.mark.parametrize(
    ("content", "arch", "as_booted"),
    [
        (BZIMAGE, "x86_64", BZIMAGE),
        (ARM64, "arm64", ARM64),
        (gzip.compress(ARM64), "arm64", ARM64),
        (ZBOOT + gzip.compress(ARM64), "arm64", ARM64),
    ],
    ids=["bzImage", "Image", "Image.gz", "zboot"],
)
def test_an_image_tells_its_architecture_and_release(box, content, arch, as_booted):
    status = box.build("--kernel", box.write("my kernel", content))

    assert (status["arch"], status["release"], status["base"]) == (arch, RELEASE, None)
    assert Path(status["kernel"]).read_bytes() == as_booted


@pytest.mark.parametrize(
    ("image", "folder"),
    [
        ("boot/vmlinuz", f"lib/modules/{RELEASE}"),
        ("out/bzImage", f"out/lib/modules/{RELEASE}"),
        (f"usr/lib/modules/{RELEASE}/vmlinuz", f"usr/lib/modules/{RELEASE}"),
    ],
)
def test_an_images_modules_are_found(box, module, image, folder):
    box.write(f"{folder}/kernel/a.ko", module)

    assert modules_of(box.build("--kernel", box.write(image, BZIMAGE))) == ["kernel/a.ko:"]


def test_an_object_tree_is_only_read_and_followed_when_it_changes(box, module):
    image = box.write("obj/arch/x86/boot/bzImage", BZIMAGE)
    box.write("obj/modules.order", "fs/a.o\n")
    assert "Run `make modules`" in box.refuses("build", "--kernel", "obj")
    box.write("obj/fs/a.ko", module)
    before = sorted((box.root / "obj").rglob("*"))

    first = box.build("--kernel", "obj")
    image.write_bytes(BZIMAGE + b" again")

    assert modules_of(first) == ["kernel/fs/a.ko:"]
    assert Path(box.build("--kernel", "obj")["kernel"]).read_bytes().endswith(b"again")
    assert sorted((box.root / "obj").rglob("*")) == before


def test_a_kernel_that_is_split_into_packages(box, module):
    config = CONFIG.replace("VIRTIO_BLK=y", "VIRTIO_BLK=m")
    image = package(box, "image", {"boot/vmlinuz-7": BZIMAGE, f"boot/config-{RELEASE}": config})
    modules = package(box, "modules", {f"usr/lib/modules/{RELEASE}/kernel/a.ko": module})

    assert "needs some of that kernel's modules" in box.refuses("build", "--kernel", image)
    assert "no kernel image in that" in box.refuses("build", "--kernel", modules)
    assert modules_of(box.build("--kernel", image, "--kernel", modules)) == ["kernel/a.ko:"]


def test_bad_input_names_its_cause(box):
    box.write("boot/vmlinuz", BZIMAGE)
    box.write(f"boot/config-{RELEASE}", CONFIG.replace("CONFIG_SQUASHFS_LZ4=y", ""))
    box.write("cut.gz", gzip.compress(ARM64)[:3] + b"junk" * 9)
    box.write("bad.deb", "")

    for words, cause in [
        (["boot/vmlinuz"], "which lacks CONFIG_SQUASHFS_LZ4"),
        (["tasks.py"], "is no Image or bzImage"),
        (["cut.gz"], "cut.gz"),
        (["bad.deb"], "cannot unpack"),
        (["patches"], "To build a tree, use --source"),
        (["boot/vmlinuz", "--base", "6.12"], "leave out build's other flags"),
        (["boot/vmlinuz", "--kernel", "bad.deb"], "only for the .deb packages"),
    ]:
        assert cause in box.refuses("build", "--kernel", *words)


def test_commands_run_on_it_and_a_suite_says_what_it_lacks(box):
    box.build("--kernel", box.write("vmlinuz", BZIMAGE))

    assert box.invoke("run", "provoke warn").status == 1
    assert box.invoke("run", "--json", "true").status == 0
    reproduce = json.loads((box.root / "build/results/reproduce.json").read_text())
    assert reproduce["build"].endswith(f"--kernel '{box.root}/vmlinuz'")
    for task in (["test"], ["selftests"], ["kunit"], ["gdb"], ["run", "--compare", "true"]):
        assert "needs the kernel's source and vmlinux" in box.refuses(*task)


def test_an_initramfs_takes_no_file_from_outside_the_modules(box, tmp_path):
    (folder := cache.root() / f"kernels/it/root/lib/modules/{RELEASE}").mkdir(parents=True)
    (folder / "modules.dep").write_text(f"kernel/overlay.ko: {tmp_path}/secret\n")

    with pytest.raises(BadInput, match="secret is not a file within"):
        initramfs.of(Kernel(folder.parents[3], RELEASE, "", "x86_64"), cache.root())
