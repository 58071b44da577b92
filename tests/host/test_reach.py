"""Finding the options that compile a file and its lines."""

import pytest
from reviews import checks, review

from patchbed.arch import ARCHES
from patchbed.kconfig.makefiles import Makefiles
from patchbed.trust import Trust

TREE = {
    "Kbuild": "obj-y += drivers/\nobj-$(CONFIG_NET) += net/\n",
    "arch/x86/Makefile": "$(error only in the top one)\ndrivers-$(CONFIG_PCI) += arch/x86/pci/\n",
    "arch/x86/pci/Makefile": "obj-y := bus_$(BITS).o\n",
    "lib/Makefile": "lib-$(CONFIG_SUM) += sum.o\n",
    "net/Makefile": """
obj-$(CONFIG_OTHER) += other.o
obj-$(CONFIG_ARM_ONLY) += twice.o never.o
obj-$(CONFIG_ANY) += twice.o
obj-$(subst m,y,$(CONFIG_BIG)) += big.o
big-objs := core.o
ifdef CONFIG_GUARD
parts-$(CONFIG_PART) += part.o
big-y += $(addprefix sub/,$(parts-y))
endif
""",
    "drivers/Makefile": "obj-$(CONFIG_GPU) += gpu/main/\n",
    "drivers/gpu/main/Kbuild": (
        "obj-y += gpu.o\nifdef CONFIG_DC\ninclude $(srctree)/$(src)/../dc/Makefile\nendif\n"
    ),
    "drivers/gpu/dc/Makefile": "gpu-$(CONFIG_DCN) += ../dc/dcn.o\n",
}


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("lib/sum.c", ["SUM"]),
        ("net/core.c", ["BIG"]),
        ("net/sub/part.c", ["BIG", "GUARD", "PART"]),
        ("net/twice.S", ["ANY"]),
        ("net/other.c", []),
        ("net/never.c", None),
        ("net/unlisted.c", None),
        ("arch/x86/pci/bus_64.c", ["PCI"]),
        ("drivers/gpu/dc/dcn.c", ["GPU", "DC", "DCN"]),
    ],
)
def test_makefiles_are_read_as_make_reads_them(tmp_path, file, options):
    for name, text in TREE.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    config = {"NET": "y", "OTHER": "m"}
    makefiles = Makefiles(tmp_path, ARCHES["x86_64"], config, "ARM_ONLY".__ne__, Trust())

    assert makefiles.options_for(file) == options


@pytest.fixture
def optional(box):
    files = {
        "kernel/Makefile": "obj-$(CONFIG_FPROBE) += a.o\n",
        "kernel/a.c": '#include "a.h"\n#ifdef CONFIG_B\nint b;\n#endif\n',
        "kernel/a.h": "int a(void);\n",
        "Kconfig": 'config B\n\tbool "B"\n',
    }
    box.release_with(files)
    return box


@pytest.mark.parametrize(
    ("place", "granted"),
    [
        ("kernel/answer.h", set()),
        ("./kernel/a.h", {"FPROBE", "MODULES"}),
        ("kernel/a.c:3", {"FPROBE", "MODULES", "B"}),
    ],
)
def test_build_reaches_a_file_or_a_line(optional, place, granted):
    config = optional.config("--reach", place)

    assert {name for name in ("FPROBE", "MODULES", "B") if f"CONFIG_{name}=y" in config} == granted


@pytest.mark.parametrize("place", ["kernel/b.c", "Makefile", "../a.c", "/etc/a.c", "kernel/a.c:x"])
def test_only_a_source_file_of_the_tree_is_taken(optional, place):
    assert "--reach takes" in optional.refuses("build", "--reach", place)


def test_build_refuses_what_it_cannot_reach(optional):
    optional.replace(optional.linux / "kernel/unlisted.c", "", "int c;\n")
    optional.release("6.12")
    off = "--config", "CONFIG_B=n"

    assert "no x86_64 config" in optional.refuses("build", "--reach", "kernel/unlisted.c")
    assert "needs CONFIG_B" in optional.refuses("build", "--reach", "kernel/a.c:3", *off)


def test_a_review_finds_an_error_that_the_default_config_hides(optional):
    optional.series("mine", ["Break", ("kernel/a.c", "int b;", "int b = ;")])

    build = checks(review(optional, status=1)["patches"][0])["build"]

    assert (build["status"], build["findings"][0]["file"]) == ("failed", "kernel/a.c")


@pytest.mark.parametrize(
    ("files", "granted"),
    [
        ({"kernel/a.c": '#ifdef CONFIG_C\n#include "tests/it.c"\n#endif\n'}, "FPROBE"),
        ({"kernel/Makefile": "obj-$(CONFIG_D) += tests/it.o\n"}, "COMPILE_TEST"),
    ],
)
def test_an_included_file_and_another_platforms_driver_are_reached(optional, files, granted):
    options = 'config C\n\tbool "C"\nconfig COMPILE_TEST\n\tbool "T"\n'
    options += 'config D\n\tbool "D"\n\tdepends on !PRINTK || COMPILE_TEST\n'
    for name, text in {"Kconfig": options, "kernel/tests/it.c": "int it;\n", **files}.items():
        optional.replace(optional.linux / name, "", text)
    optional.release("6.12")

    said = optional.invoke("build", "--reach", "kernel/tests/it.c").err

    assert f"adding CONFIG_{granted}=y" in said
    assert ("adding CONFIG_C=y" in said) != ("adding CONFIG_D=y" in said)
