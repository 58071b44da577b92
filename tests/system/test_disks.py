"""What a guest has written is in the image however the guest ends, and it gets the right image."""

import signal
import struct

import pytest

CLUSTER = 1 << 16
# It stays open, as under a mounted file system, so closing the device writes nothing out.
HOLD = "sleep 600 </dev/disk1 >/dev/null 2>&1 &"
# No flush after a command can catch this write, which waits until the host says so.
LATE = """(exec 3>/dev/disk1; until [ -e '{signals}/go' ]; do sleep 0.1; done
    printf {word} >&3; echo 'written: {word}' >/dev/kmsg; sleep 600) </dev/null >/dev/null 2>&1 &"""


@pytest.fixture
def images(user):
    """Return a raw image, and the flags for it, a qcow2 before it, and a share for signals."""
    fields = b"QFI\xfb", 2, 0, 0, 16, 64 << 20, 0, 1, 3 * CLUSTER, CLUSTER, 1, 0, 0
    header = struct.pack(">4sIQIIQIIQQIIQ", *fields)
    clusters = header, struct.pack(">Q", 2 * CLUSTER), b"\0\1" * 4, b""
    qcow2, raw, signals = (user.root / name for name in ("a.qcow2", "b.img", "signals"))
    qcow2.write_bytes(b"".join(cluster.ljust(CLUSTER, b"\0") for cluster in clusters))
    raw.write_bytes(bytes(1 << 20))
    signals.mkdir(exist_ok=True)
    yield raw, ("--disk-rw", qcow2, "--disk-rw", raw, "--share", signals)
    user.invoke("stop")


def write_late(user, word, **settings):
    signals, console = user.root / "signals", user.root / "build/vm/console.log"
    (signals / "go").unlink(missing_ok=True)
    user.invoke("run", LATE.format(signals=signals, word=word), **settings)
    (signals / "go").touch()
    user.wait_for(lambda: f"written: {word}" in console.read_text(errors="replace"))


def test_writes_outlast_a_stop_and_a_new_image_of_the_same_name_is_used(user, images):
    raw, flags = images
    user.invoke("boot", *flags, "run", "printf first >/dev/disk0")
    write_late(user, "late")
    user.invoke("stop")
    assert raw.read_bytes()[:4] == b"late"

    read = "head -c5 /dev/disk0; head -c4 /dev/disk1"
    assert user.invoke("boot", *flags, "run", f"{HOLD} {read}").stdout == "firstlate"
    guest = user.boot_id()
    user.invoke("run", "printf mine >/dev/disk1")
    assert user.boot_id() == guest

    raw.write_bytes(b"over".ljust(1 << 20))  # in place, as cp does it
    assert user.invoke("run", read).stdout == "firstover"


@pytest.mark.long
def test_writes_outlast_every_other_end(user, images):
    raw, flags = images
    user.invoke("boot", *flags)
    write_late(user, "fresh")
    user.invoke("test", "--suite", "smoke")
    assert raw.read_bytes()[:5] == b"fresh"

    with user.start("run", f"{HOLD} sleep 1; printf ctrlc >/dev/disk1; echo; sleep 600") as running:
        running.stdout.readline()
        running.send_signal(signal.SIGINT)
        assert running.wait(timeout=120) == 130
    assert raw.read_bytes()[:5] == b"ctrlc"

    endless = f"{HOLD} sleep 1; printf stuck >/dev/disk1; sleep 600"
    user.invoke("run", "--timeout", 8, endless, status=4)
    assert raw.read_bytes()[:5] == b"stuck"

    user.invoke("boot", *flags, "run", f"{HOLD} sleep 1; printf hangs | tee /dev/disk0 /dev/disk1")
    lost = user.invoke("run", "echo c >/proc/sysrq-trigger", status=4)
    assert (raw.read_bytes()[:5], "crashed" in lost.stderr) == (b"hangs", True)

    assert user.invoke("run", "head -c5 /dev/disk0", idle_timeout=8).stdout == "hangs"
    write_late(user, "idles", idle_timeout=8)
    user.wait_for(lambda: not user.vm_processes())
    assert raw.read_bytes()[:5] == b"idles"

    write_late(user, "clean")
    user.invoke("clean", "build", timeout=3600)
    assert raw.read_bytes()[:5] == b"clean"


@pytest.mark.long
def test_a_guest_that_cannot_flush_is_stopped_with_a_warning(user, images):
    raw, flags = images
    write = f"{HOLD} sleep 1; printf early >/dev/disk1"
    user.invoke("boot", *flags, "run", write, hang_timeout=15)

    lost = user.invoke("run", "killall -STOP dropbear", status=4, hang_timeout=15)

    assert "did not flush its disks" in lost.stderr
    assert (raw.read_bytes()[:5], user.vm_processes()) == (b"early", [])
