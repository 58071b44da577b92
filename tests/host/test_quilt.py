"""A directory of patches with quilt's series file, and the fragments of a series."""

import mails
import pytest
from test_export import Exporting, amend, reword
from test_series import diff

from patchbed.source.series import load


def adding(name, prefix="b/"):
    return f"Add {name}\n\nWhy {name}.\n\n--- /dev/null\n+++ {prefix}{name}\n@@ -0,0 +1 @@\n+text\n"


LISTING = "# Ours\nz-first\n\n# Sent\nsub/new -p2 # why\n#off.patch\na.txt -p0\n# End\n"
QUILT = {
    "series": LISTING,
    "z-first": adding("one"),
    "sub/new": adding("two", "x/y/"),
    "a.txt": adding("three", ""),
    "off.patch": adding("off"),
}


@pytest.fixture
def s(box):
    return Exporting(box)


@pytest.mark.parametrize("folder", ["s", "s/6.12"])
def test_the_series_file_says_what_is_applied_and_in_which_order(box, folder):
    box.write(f"patches/{folder}/z", diff(1, 2))
    box.write(f"patches/{folder}/6.1/a.patch", diff(2, 3).replace("/kernel", "/x/kernel"))
    box.write(f"patches/{folder}/off.patch", diff(3, 4))
    box.write(f"patches/{folder}/forgotten.patch", diff(3, 5))
    listing = "\ufeff# Ours\r\n\r\n z\t# why\r\n6.1/a.patch -p2\r\n#off.patch"
    box.write(f"patches/{folder}/series", listing)

    assert box.answer("--series", "s") == 3
    assert "leaving out forgotten.patch, which" in box.invoke("build", "--series", "s").err
    box.write(f"patches/{folder}/series", listing.replace("-p2", "-p1"))
    assert "does not apply" in box.refuses("build", "--series", "s")


def test_a_line_that_cannot_be_honoured_is_refused(box):
    for name in "a.patch", "b.patch.gz":
        box.write(f"patches/s/{name}", diff(1, 2))
    for listing, cause in [
        ("a.patch -R", "has 'a.patch -R'"),
        ("a.patch\ngone.patch", "'gone.patch': No such file"),
        ("a.patch\n./a.patch", "twice"),
        ("../s/a.patch", "outside"),
        ("/a.patch", "outside"),
        ("a.patch -p7", "leaves nothing"),
        ("b.patch.gz", "is compressed"),
        ("#a.patch", "lists no patch"),
        ("#" * (2 << 20), "limit of 1 MiB"),
    ]:
        box.write("patches/s/series", listing)
        assert cause in box.refuses("build", "--series", "s")


def test_an_unchanged_series_is_exported_as_it_was(s):
    files = QUILT | {"series": LISTING.replace("\n", "\r\n")}
    s.edit(files)

    assert s.git("diff", "--name-only", "base").split() == ["one", "three", "two"]
    assert s.export() == files


def test_export_keeps_names_descriptions_and_comments(s):
    s.edit(QUILT)
    new = "exec touch four && git add four && git commit -qm Off"
    s.redo("pick 3", reword("Renamed"), "pick 2", amend("two"), new)

    after = s.export()

    assert (
        after.pop("series")
        == "# Ours\n#off.patch\na.txt\n\n# Sent\nsub/new # why\nOff.patch\n# End\n"
    )
    assert after.keys() == {"a.txt", "sub/new", "off.patch", "Off.patch"}
    assert after["sub/new"].startswith("Add two\n\nWhy two.\n\ndiff --git a/two b/two\n")
    assert after["off.patch"] == QUILT["off.patch"]


def test_a_new_patch_does_not_replace_one_that_is_commented_out(s):
    s.edit(QUILT)
    s.redo("pick 1", "pick 2", "pick 3", "exec touch x && git add x && git commit -qm off")

    after = s.export()

    assert after["off.patch"] == QUILT["off.patch"]
    assert after["series"] == LISTING.replace("# End", "off-2.patch\n# End")


def test_another_versions_directory_gets_the_series_file_and_the_fragments(s):
    files = QUILT | {"s.config": "CONFIG_MODULES=y\n"}
    s.edit({f"6.1/{name}": text for name, text in files.items()})

    after = s.export()

    del files["off.patch"]
    assert {name[5:]: text for name, text in after.items() if name.startswith("6.12/")} == files


def test_a_series_file_that_an_earlier_export_left_behind(box):
    box.write("patches/s/series", "raise.patch\n")
    box.write("patches/s/0001-raise.patch", diff(1, 2))
    box.write("patches/s/0002-more.patch", diff(2, 3))

    assert box.answer("--series", "s") == 3
    assert "series is out of date" in box.invoke("build", "--series", "s").err


def test_an_import_replaces_the_whole_quilt_series(box):
    for name, text in QUILT.items():
        box.write(f"patches/new/{name}", text)

    stored = load(mails.store(box, mails.series("PATCH v2"), "--force"))

    assert mails.files(stored.path / "v1", "**/*") == {k: v.encode() for k, v in QUILT.items()}
    (stored.path / "series").write_text(LISTING)  # An earlier release left it there.
    assert [path.name[:4] for path in stored.patches("6.12")] == ["0001", "0002"]


def test_import_honours_strip_levels(box):
    for name, text in QUILT.items():
        box.write(f"in/{name}", text)

    assert box.invoke("import", "--mail", "in", "--name", "s").status == 0

    (s := Exporting(box)).edit({})
    assert s.git("diff", "--name-only", "base").split() == ["one", "three", "two"]


def test_a_fragment_beside_a_versions_patches_is_for_that_version(box):
    box.write("patches/s/6.1/a.patch", diff(1, 2))
    box.write("patches/s/6.1/s.config", 'CONFIG_CMDLINE="nearest"\n')
    box.write("patches/s/7.3/a.patch", diff(1, 2))
    box.write("patches/s/7.3/s.config", "CONFIG_OF_NEWER_TREES=y\n")
    box.write("patches/s/s.config", 'CONFIG_CMDLINE="any"\n')
    box.write("patches/s/6.12/s.config", "CONFIG_MODULES=y\n")

    assert {'CONFIG_CMDLINE="nearest"', "CONFIG_MODULES=y"} <= {*box.config("--series", "s")}


@pytest.mark.parametrize("flags", [("--series", "s"), ("--config", "patches/s/s.config")])
def test_an_optional_fragment_is_asked_for_but_not_checked(box, flags):
    box.write("patches/s/a.patch", diff(1, 2))
    box.write("patches/s/s.config", "CONFIG_MODULES=y\n")
    box.write("patches/s/s.optional.config", "CONFIG_FPROBE=y\nCONFIG_OF_NEWER_TREES=y\n")

    assert "CONFIG_FPROBE=y" in box.config(*flags)
