"""A guest boots vmlinux itself only after the same boot code has been seen to work."""

import pytest

from patchbed.kbuild import selection
from patchbed.workflows.bench import edits
from patchbed.workspace import Workspace

PVH = "0x020c\n"  # the boot protocol that its entry claims. A bzImage has a newer one.
UNPACKING = edits.Edit("arch/x86/boot/compressed/misc.c", "parse_elf")


def boots_by_pvh(user, **settings):
    asked = "stop", "run", "cat /sys/kernel/boot_params/version"
    return user.invoke(*asked, snapshots=0, **settings).stdout == PVH


def test_the_image_boots_first_and_whenever_it_may_have_parameters_to_read(user):
    assert [boots_by_pvh(user), boots_by_pvh(user)] == [False, True]
    assert not boots_by_pvh(user, append="edd=off")


@pytest.mark.long
def test_an_edit_boots_by_pvh_unless_it_is_to_the_boot_code(other_user):
    user, tree = other_user, selection.selected(Workspace(other_user.root)).tree
    (folder := user.root / "patches/mine").mkdir()

    def build(edit, statement=""):
        before = tree.repo.read(tree.id, edit.file)
        diff = edits.unified(edit.file, before, edit.applied_to(before, statement))
        (folder / "1.patch").write_text(diff)
        user.invoke("build", "--series", "read-sample,mine", timeout=1800)

    build(edits.SERIES[0])
    assert not boots_by_pvh(user)
    build(edits.SERIES[0])
    assert boots_by_pvh(user)

    build(UNPACKING, 'error("planted");')
    for _ in range(2):
        assert "planted" in user.invoke("run", "true", status=4, boot_timeout=15).stderr
