from pathlib import Path

import pytest

from patchbed.arch import ARCHES
from patchbed.kbuild import request
from patchbed.kconfig import refusals
from patchbed.kconfig.fragments import Option
from patchbed.kconfig.parsing import Kconfig
from patchbed.settings import BuildSettings
from patchbed.workspace import Workspace


def test_later_fragments_win(box):
    box.write("kernel-config/profiles/big.config", 'CONFIG_MODULES=y\nCONFIG_CMDLINE="profile"\n')
    box.write("mine.config", "# CONFIG_PRINTK is not set\nCONFIG_FPROBE=y\n")

    config = box.config(
        "--profile", "big", "--config", "mine.config", "--config", 'CONFIG_CMDLINE="a=B #c"'
    )

    assert config == [
        "# CONFIG_PRINTK is not set",
        "CONFIG_MODULES=y",
        "CONFIG_FPROBE=y",
        'CONFIG_CMDLINE="a=B #c"',
    ]


def test_a_series_brings_its_fragment(box):
    box.write("patches/s/0001.patch", "--- /dev/null\n+++ b/kernel/new\n@@ -0,0 +1 @@\n+new\n")
    box.write("patches/s/needs.config", "CONFIG_MODULES=y\n")

    assert "CONFIG_MODULES=y" in box.config("--series", "s")


def test_a_profile_takes_fragments_from_the_tree_and_outranks_them(box):
    box.write("kernel-config/profiles/theirs.config", 'CONFIG_CMDLINE="profile"\n')
    box.write("kernel-config/profiles/theirs.tree", "\ufeff# Why\r\n\r\nnone\r\nci.{machine} \r\n")
    assert "has none of the profile's none, ci.x86_64" in box.refuses("build", "--profile=theirs")

    own = 'CONFIG_GONE=y\nCONFIG_PRINTK=n\nCONFIG_CMDLINE="tree"\nCONFIG_MODULES=y'
    box.replace(box.linux / "ci.x86_64", "", own)
    box.release("6.12")

    assert box.config("--profile=theirs") == [
        "CONFIG_PRINTK=y",
        "CONFIG_MODULES=y",
        "# CONFIG_FPROBE is not set",
        'CONFIG_CMDLINE="profile"',
    ]


def test_a_fragment_as_people_save_it(box):
    box.write("saved.config", "\ufeff\r\n  CONFIG_MODULES = Y  \r\n\r\nconfig_FPROBE=y # why not")

    assert {"CONFIG_MODULES=y", "CONFIG_FPROBE=y"} <= set(box.config("--config", "saved.config"))


def test_a_shipped_option_may_be_dropped_or_renamed(box):
    box.write("kernel-config/common.config", "CONFIG_LKDTM=y\r\nCONFIG_PROC_SYSCTL=y\r\n")
    with (box.linux / "Kconfig").open("a") as file:
        file.write('\nconfig SYSCTL\n\tbool "Sysctl"\n')
    box.release("6.12")

    assert "CONFIG_SYSCTL=y" in box.config()
    assert "unknown Kconfig option" in box.refuses("build", "--config", "CONFIG_PROC_SYSCTL=y")


@pytest.mark.parametrize("line", ["CONFIG_LKDTM=m", "CONFIG_MINE=y"])
def test_what_a_user_changed_in_a_shipped_fragment_is_checked(box, line):
    box.write("kernel-config/common.config", f"CONFIG_GCOV_KERNEL=y\n{line}\n")

    message = box.refuses("build")

    assert f"{line} (" in message
    assert "GCOV" not in message


def test_optional_options_may_be_unknown(box):
    box.write("kernel-config/x86_64.optional.config", "CONFIG_FUTURE=y\nCONFIG_MODULES=y\n")

    assert "CONFIG_MODULES=y" in box.config()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("CONFIG_HAVE_MAGIC=y", "it has no prompt"),
        ("CONFIG_MODULS=y", "unknown Kconfig option for x86_64 'MODULS'"),
        ("CONFIG_MODULS=n", "MODULES"),
        ("CONFIG_modules=y", "MODULES"),
        ("CONFIG_DECOY=y", "unknown Kconfig option"),
        ("CONFIG_MODULES=yes", "cannot read 'CONFIG_MODULES=yes'"),
        ("missing.config", "cannot read missing.config"),
    ],
)
def test_an_option_that_cannot_be_had_stops_the_build_before_compiling(box, option, cause):
    message = box.refuses("build", "--config", option)

    assert cause in message
    assert "compiling" not in message


def test_what_an_option_depends_on_is_added_and_said_also_from_the_cache(box):
    for _ in range(2):
        outcome = box.invoke("build", "--config", "CONFIG_FPROBE=y")
        assert "added CONFIG_MODULES=y, for CONFIG_FPROBE" in outcome.err

    assert {"CONFIG_MODULES=y", "CONFIG_FPROBE=y"} <= {*box.config("--config", "CONFIG_FPROBE=y")}


def test_a_dependency_that_the_user_turned_off_stays_off(box):
    message = box.refuses("build", "--config", "CONFIG_FPROBE=y", "--config", "CONFIG_MODULES=n")

    assert "it depends on MODULES [=n]" in message


def test_a_shipped_option_gives_way_when_the_user_turns_off_what_it_needs(box):
    box.write("kernel-config/x86_64.config", "CONFIG_MODULES=y\nCONFIG_FPROBE=y\n")

    outcome = box.invoke("build", "--config", "CONFIG_MODULES=n")

    assert outcome.status == 0
    assert "not granted: CONFIG_FPROBE=y came out as n: it depends on MODULES [=n]" in outcome.err


@pytest.mark.parametrize("remark", ["", " # nothing here needs it"])
def test_is_not_set_turns_an_option_off(box, remark):
    line = "# CONFIG_PRINTK is not set"
    box.write("off.config", f"{line}{remark}\n")

    assert line in box.config("--config", line + remark)
    assert line in box.config("--config", "off.config")


def test_what_the_guest_boots_from_stays_built_in(box):
    assert "kept CONFIG_PRINTK=y" in box.invoke("build", "--config", "CONFIG_PRINTK=m").err
    assert "CONFIG_PRINTK=y" in box.config("--config", "CONFIG_PRINTK=m")


def test_a_malformed_fragment_is_named_with_its_line(box):
    box.write("bad.config", "CONFIG_MODULES=y\n\nMODULES\n")
    box.write("wide.config", "CONFIG_MODULES=y\n".encode("utf-16"))

    assert "bad.config:3: cannot read 'MODULES'" in box.refuses("build", "--config", "bad.config")
    assert "not UTF-8" in box.refuses("build", "--config", "wide.config")


@pytest.mark.parametrize(
    ("name", "value", "final", "reason"),
    [
        ("PREEMPT", "y", {"PRINTK": "y"}, "PRINTK [=y] && !MODULES [=n], and on FPROBE [=n]"),
        ("PREEMPT", "y", {}, "can be changed only if EXPERT [=n]"),
        ("PREEMPT", "y", {"PREEMPT_NONE": "y"}, "choice, which went to PREEMPT_NONE"),
        ("PREEMPT", "y", {}, "arch/x86/Kconfig:12"),
        ("HAVE_MAGIC", "n", {"HAVE_MAGIC": "y", "PREEMPT": "y"}, "selected by PREEMPT"),
    ],
)
def test_reasons(name, value, final, reason):
    source = Path(__file__).with_name("fake-linux")

    error = refusals.error([Option(name, value, "test")], Kconfig(source, ARCHES["x86_64"]), final)

    assert reason in str(error)


def test_only_the_options_of_the_named_fragments_become_optional(box):
    first = box.write("a.config", "CONFIG_MODULES=y\n")
    second = box.write("a.config:b.config", "CONFIG_FPROBE=y\n")
    wanted = BuildSettings(config=[str(first), str(second), "CONFIG_PRINTK=y"])
    target = request.target_for(Workspace(box.root), wanted, [])

    extra = target.lenient([first]).config.extra

    assert [option.required for option in extra] == [False, True, True]


@pytest.mark.parametrize("named", ["{outside}", "../private", "link", "Kconfig"])
def test_the_reasons_come_from_no_file_outside_the_tree(tmp_path, named):
    (outside := tmp_path / "private").write_text("config PRIVATE\n")
    (source := tmp_path / "linux").mkdir()
    (source / "link").symlink_to(outside)
    (source / "Kconfig").write_text(f'config PUBLIC\nsource "{named.format(outside=outside)}"\n')

    assert list(Kconfig(source, ARCHES["x86_64"]).entries) == ["PUBLIC"]
