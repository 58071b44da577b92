"""A running guest is kept only while the host's files that it was given are the same files."""

import os

import pytest

MARK, MARKED = 'touch "$GUEST/mark"', 'test -e "$GUEST/mark"'


def make_anew(path):
    """The old one stays, as it does while QEMU has it open. Size and time are the same."""
    old = path.rename(path.with_name("old"))
    path.mkdir() if old.is_dir() else path.write_bytes(b"new")
    os.utime(path, ns=(old.stat().st_atime_ns, old.stat().st_mtime_ns))


def point_elsewhere(path):
    path.with_name("other").write_bytes(b"new")
    (link := path.with_name("link")).unlink()
    link.symlink_to("other")


def copy_over(path):
    before = path.stat()
    path.write_bytes(b"new")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("flag", "change"),
    [
        ("--disk-rw", make_anew),
        ("--disk-rw", point_elsewhere),
        ("--disk", make_anew),
        ("--disk", copy_over),
        ("--share", make_anew),
    ],
)
def test_a_replaced_file_means_a_new_guest(box, monkeypatch, flag, change):
    monkeypatch.setattr("patchbed.guest.images.MONITOR_SECONDS", 0)  # The fake has no monitor.
    path = box.root / "given"
    path.mkdir() if flag == "--share" else path.write_bytes(b"old")
    (box.root / "link").symlink_to("given")
    box.build()
    assert box.invoke("boot", flag, "link", "run", MARK).status == 0
    assert box.invoke("run", MARKED).status == 0

    change(path)

    assert box.invoke("run", MARKED).status == 1
