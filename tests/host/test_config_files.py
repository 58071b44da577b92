"""Configs that were written for kbuild. tests/system/test_bases.py has real ones."""

import gzip

import pytest

HEADER = "#\n# Automatically generated file; DO NOT EDIT.\n# Linux/x86 6.1.0 Kernel Configuration\n"
WHOLE = f"""{HEADER}#
CONFIG_CMDLINE="theirs"
# CONFIG_PRINTK is not set
CONFIG_HAVE_MAGIC=y
CONFIG_GONE=m
# CONFIG_ALSO_GONE is not set
CONFIG_SYSTEM_TRUSTED_KEYS="debian/certs/all.pem"
"""
THEIRS = ["CONFIG_PRINTK=y", "# CONFIG_MODULES is not set"]


def not_granted(outcome):
    assert outcome.status == 0, outcome.err
    return [line.split()[3] for line in outcome.err.splitlines() if "not granted: " in line]


@pytest.mark.parametrize(
    "content",
    [
        WHOLE,
        "\ufeff" + WHOLE.replace("\n", "\r\n"),
        gzip.compress(WHOLE.encode()),
        WHOLE.replace(" ", "\xa0"),
    ],
    ids=["plain", "windows", "gzipped", "from a web page"],
)
def test_a_whole_config_replaces_ours_but_for_what_the_guest_needs(box, content):
    box.write("kernel-config/x86_64.config", "CONFIG_MODULES=y\n")
    box.write("theirs", content)

    outcome = box.invoke("build", "--config", "theirs")

    assert box.config("--config", "theirs") == [*THEIRS, "# CONFIG_CMDLINE is not set"]
    assert "kept CONFIG_PRINTK=y" in outcome.err
    assert not_granted(outcome) == [
        'CONFIG_CMDLINE="theirs":',
        'CONFIG_SYSTEM_TRUSTED_KEYS="debian/certs/all.pem":',
        "CONFIG_GONE=m:",
    ]


def test_a_reporters_config_loses_its_machine_and_reaches_nothing_of_the_host(box):
    box.write("secret", "")
    dropped = {
        "EXTRA_FIRMWARE": "secret",
        "EXTRA_FIRMWARE_DIR": box.root,
        "UNUSED_KSYMS_WHITELIST": "kernel/../../secret",
        "INITRAMFS_SOURCE": "Makefile absent.cpio",
        "EFI_SBAT_FILE": "sbat.csv",
        "OF_A_NEWER_TREE": "~/secret",
        "LOCALVERSION": "-$(shell touch marker)",
        "BOOT_CONFIG_EMBED_FILE": "Makefile",
        "DEFAULT_INIT": "/init",
    }
    kept = {
        "SYSTEM_TRUSTED_KEYS": "kernel/main.c",
        "MODPROBE_PATH": "/sbin/modprobe",
        "IMA_X509_PATH": "/etc/keys/x509_ima.der",
        "DEFAULT_HOSTNAME": "(none)",
    }
    entries = "".join(f'config {name}\n\tstring "It"\n\n' for name in dropped | kept)
    box.release_with({"Kconfig": f'{entries}config CMDLINE_FORCE\n\tbool "It"\n\n'})
    lines = [f'CONFIG_{name}="{value}"' for name, value in (dropped | kept).items()]
    box.write("theirs", "\n".join([HEADER, *lines, "CONFIG_CMDLINE_FORCE=y"]))

    notes = not_granted(box.invoke("build", "--config", "theirs"))

    assert [note.partition("=")[0][7:] for note in notes] == [*dropped, "CMDLINE_FORCE"]
    assert {*box.config("--config", "theirs")} & {*lines} == {*lines[len(dropped) :]}


def test_the_users_options_outrank_a_whole_config_and_stay_strict(box):
    box.write("theirs", WHOLE)

    config = box.config("--config", 'CONFIG_CMDLINE="mine"', "--config", "theirs")

    assert 'CONFIG_CMDLINE="mine"' in config
    assert "unknown" in box.refuses("build", "--config", "theirs", "--config", "CONFIG_GONE=m")


@pytest.mark.parametrize(
    "name", ["defconfig", "x86_64_defconfig", "arch/x86/configs/x86_64_defconfig"]
)
def test_a_defconfig_is_found_in_the_tree(box, name):
    box.write("kernel-config/x86_64.config", "CONFIG_MODULES=y\n")
    box.replace(box.linux / "arch/x86/configs/x86_64_defconfig", "", 'CONFIG_CMDLINE="theirs"\n')
    box.release("6.12")

    assert box.config("--config", name) == [*THEIRS, 'CONFIG_CMDLINE="theirs"']


@pytest.mark.parametrize("name", ["debug.config", "kernel/configs/debug.config", "{linux}"])
def test_a_trees_fragment_is_merged_and_what_is_left_out_is_named(box, name):
    fragment = box.linux / "kernel/configs/debug.config"
    box.replace(fragment, "", "CONFIG_FPROBE=y\nCONFIG_GONE=y\nnonsense\nCONFIG_PRINTK=n\n")
    (box.linux / "Kbuild").touch()
    box.release("6.12")
    name = name.format(linux=fragment)

    unreadable, gone = not_granted(box.invoke("build", "--config", name))

    assert (unreadable.endswith("debug.config:3"), gone) == (True, "CONFIG_GONE=y:")
    assert {"CONFIG_PRINTK=y", "CONFIG_FPROBE=y"} <= {*box.config("--config", name)}


def test_the_users_own_fragment_stays_strict_in_a_kernel_tree(box):
    (box.linux / "Kbuild").touch()
    box.replace(box.linux / "mine.config", "", "CONFIG_GONE=y\n")

    assert "unknown Kconfig option" in box.refuses("build", "--config", box.linux / "mine.config")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (WHOLE.replace("x86", "arm64"), "is a config for arm64, and the build is for x86_64"),
        (gzip.compress(WHOLE.encode())[:-20], "cannot read theirs"),
        (gzip.compress(bytes(17 << 20), 1), "is over 16 MiB"),
    ],
    ids=["other architecture", "cut short", "huge"],
)
def test_a_bad_config_is_refused(box, content, cause):
    box.write("theirs", content)

    assert cause in box.refuses("build", "--config", "theirs")


def test_two_whole_configs_are_refused(box):
    flags = (word for name in "ab" for word in ("--config", box.write(name, WHOLE)))

    assert "both whole configs" in box.refuses("build", *flags)


@pytest.mark.parametrize("task", [["review"], ["bisect", "--cmd", "true"]])
def test_a_mistyped_name_is_never_passed_over(box, task):
    box.series("mine", box.bug())

    outcome = box.invoke(*task, "--series", "mine", "--config", "debgu.config")

    assert (outcome.status, "cannot read debgu.config" in outcome.err) == (2, True)
