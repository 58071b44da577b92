"""review does not pass code that no compiler saw."""

import pytest
from reviews import checks, having, only, reply, review

from patchbed.kconfig.conditionals import code_lines, evaluate

MAIN, HEADER, MAKEFILE = "kernel/main.c", "kernel/answer.h", "kernel/Makefile"
NO_MODULES = "--config", "CONFIG_MODULES=n"
STUBS = "#ifdef CONFIG_PRINTK\nint say(void);\n#else\nstatic inline int say(void) { %s }\n#endif\n"


def build_check(box, *changes, status, flags=()):
    box.series("mine", ["Add", *changes])
    return checks(review(box, *only("build"), *flags, status=status)["patches"][0])["build"]


def places(check):
    return [(found["file"], found["line"]) for found in check["findings"]]


@pytest.mark.parametrize("file", [MAIN, HEADER, "kernel/entry.S"])
def test_lines_under_an_option_are_a_gap_only_if_no_config_has_it(box, file):
    box.release_with({MAKEFILE: "obj-y += entry.o\n", "kernel/entry.S": ".text\n"})
    code = "#define A 1\n#ifdef CONFIG_%s\n#define B \\\n\t2\n/* Why. */\n#endif\n"

    check = build_check(box, (file, "", code % "HAVE_MAGIC"), status=1)

    assert (check["status"], check["at_fault"], places(check)) == ("not run", "host", [(file, 3)])
    assert check["findings"][0]["text"] == "lines 3-4 not compiled: this needs CONFIG_HAVE_MAGIC=y"
    assert check["advice"] == "Add --config CONFIG_HAVE_MAGIC=y"
    assert "--config" not in reply(box)
    check = build_check(box, (file, "", code % "MODULES"), flags=NO_MODULES, status=0)
    assert "other configs read the rest" in check["reason"]


def test_every_kind_of_file_that_nothing_compiles_is_a_gap(box):
    box.release_with({MAKEFILE: "obj-$(CONFIG_A) += big.o\nbig-$(CONFIG_B) += part.o\n"})
    files = ["kernel/part.c", "kernel/unused.h", "kernel/odd name.c", "kernel/-x.c"]
    changes = [(file, "", "\nno code at all\n") for file in files]

    check = build_check(box, (HEADER, "1", "2"), *changes, status=1)

    assert sorted(places(check)) == sorted((file, 2) for file in files)
    assert "--config CONFIG_A=y --config CONFIG_B=y" in check["advice"]


def test_what_adds_no_code_to_compile_is_no_gap(box):
    box.release_with({"kernel/a.c": "int a; /* old */\n", "kernel/b.c": "int b; // c\n"})
    guard = "#ifndef CONFIG_PRINTK\n#error It is needed\n#endif\n"
    changes = [
        ("kernel/a.c", "/* old */", "/* new,\n * and longer */\n// too"),
        ("kernel/b.c", " // c", ""),
        (MAIN, "", "#ifdef CONFIG_MODULES\n/* Later. */\n#endif\n#if 0\nan example\n#endif\n"),
        (HEADER, "", guard),
        ("Documentation/a.c", "", "int a;\n"),
        (f"tools/{HEADER}", "", guard),
    ]

    assert build_check(box, *changes, status=0)["status"] == "passed"


def test_code_whose_macros_expand_to_nothing_was_compiled(box):
    code = "#define DROP(...)\nDROP(\n#ifdef CONFIG_PRINTK\nword\n#endif\n)\n"
    include = '#ifdef CONFIG_PRINTK\n#include "answer.h"\n#endif\n'

    assert build_check(box, (MAIN, "", code + include), status=0)["status"] == "passed"


def test_a_header_counts_as_compiled_for_any_of_its_users(box):
    user = '#define SPECIAL\n#include "answer.h"\n'
    box.release_with({MAKEFILE: "obj-y += user.o\n", "kernel/user.c": user})
    code = "#ifdef SPECIAL\nint a(void);\n#endif\n#ifdef DEBUG\nint b(void);\n#endif\n"

    check = build_check(box, (HEADER, "", code), status=1)

    assert (check["status"], places(check)) == ("not run", [(HEADER, 5)])
    assert "#if defined(DEBUG)" in check["findings"][0]["text"]


def test_an_object_that_another_config_left_behind_does_not_count(box):
    files = {"kernel/a.c": '#include "a.h"\n', "kernel/a.h": "int a(void);\n"}
    box.release_with({MAKEFILE: "obj-$(A) += a.o\n", **files})
    change = "kernel/a.h", "", "int b(void);\n"
    box.series("mine", ["Add", change])
    box.build("--series", "mine", "--profile", "review", "--make", "A=y")

    assert places(build_check(box, change, status=1)) == [("kernel/a.h", 1)]


def test_a_later_patch_may_wire_a_file_in(box):
    code = (
        "static int a = 1;\n#ifdef CONFIG_A\nint b;\n#elif defined CONFIG_MODULES\nint c;\n#endif\n"
    )
    box.series(
        "mine",
        ["Add a file", ("kernel/a.c", "", "static int z;\n")],
        ["Add another", ("kernel/b.c", "", code)],
        ["Move its lines", ("kernel/b.c", "", "\n\n"), ("kernel/b.c", "a = 1", "a = 2")],
        ["Build both", (MAKEFILE, "", "obj-y += a.o b.o\n")],
    )

    result = review(box, *only("build"), *NO_MODULES, status=1)

    assert having(result, "not run") == [(2, "build")]
    check = checks(result["patches"][1])["build"]
    assert (places(check), check["advice"]) == (
        [("kernel/b.c", 3)],
        "Add --config CONFIG_A=y",
    )


def test_the_option_that_a_series_adds_is_turned_on(box):
    box.series(
        "mine",
        ["Add a file", ("kernel/a.c", "", "static int a;\n")],
        [
            "Build it",
            (MAKEFILE, "", "obj-$(CONFIG_A) += a.o\n"),
            ("Kconfig", "", 'config A\n\tbool "A"\n'),
        ],
    )

    review(box, *only("build"), status=0)
    review(box, *only("build"), "--config", "CONFIG_A=y", status=0)
    assert "TYPO" in box.refuses("review", "--series", "mine", "--config", "CONFIG_TYPO=y")


def test_stubs_are_compiled_with_their_option_off_in_a_tree_apart(box, tmp_path):
    # It comes before main.o, and compiles only with the option that its Makefile asks for.
    user = '#include "answer.h"\n#ifndef CONFIG_PRINTK\n#error\n#endif\n'
    box.release_with({MAKEFILE: "obj-$(CONFIG_PRINTK) += a.o\n", "kernel/a.c": user})

    assert build_check(box, (HEADER, "", STUBS % "return 0;"), status=0)["status"] == "passed"

    trees = "cache/patchbed/sources/*/review/linux/.obj*-%s/.config"
    [main], [apart] = (tmp_path.glob(trees % name) for name in ("review", "option-off"))
    assert "CONFIG_PRINTK=y" in main.read_text()
    assert "CONFIG_PRINTK=y" not in apart.read_text()
    apart.unlink()
    review(box, *only("build"), status=0)
    assert not apart.exists()


def test_an_imported_stub_that_does_not_compile_fails_its_patch(box, tmp_path):
    folder = box.series("mine", ["Add", (HEADER, "", STUBS % "return oops;")])

    result = review(box, "--mail", folder.rename(tmp_path / "mail"), status=1)

    check = checks(result["patches"][0])["build"]
    assert (check["status"], check["at_fault"]) == ("failed", "series")
    assert "CONFIG_PRINTK=n" in check["findings"][0]["text"]
    assert "oops" in check["findings"][1]["text"]
    assert places(check) == [(HEADER, 4), (HEADER, 4)]


def test_the_base_is_at_fault_if_it_does_not_build_with_the_option_off(box):
    box.release_with({MAIN: "#ifndef CONFIG_PRINTK\nint a = oops;\n#endif\n"})

    check = build_check(box, (HEADER, "", STUBS % "return 0;"), status=1)

    assert (check["status"], check["at_fault"]) == ("not run", "base")


def test_stubs_are_a_gap_if_kconfig_keeps_their_option_on(box):
    box.replace(box.linux / "scripts/conf.awk", "END {\n", 'END {\n\twanted["PRINTK"] = "y"\n')
    box.release("6.12")

    check = build_check(box, (HEADER, "", STUBS % "return 0;"), status=1)

    assert (check["status"], places(check)) == ("not run", [(HEADER, 4)])


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("defined(CONFIG_Y) && !defined CONFIG_N", True),
        ("defined(CONFIG_M)", False),
        ("defined(CONFIG_M_MODULE) && IS_ENABLED(CONFIG_M) && !IS_BUILTIN(CONFIG_M)", True),
        ("IS_REACHABLE(CONFIG_M)", None),
        ("defined(DEBUG) && defined(CONFIG_N)", False),
        ("defined(DEBUG) || defined(CONFIG_N)", None),
        ("BITS != 64", None),
        ("A ? 1UL : 0", None),
    ],
)
def test_conditions_are_decided_as_far_as_the_config_goes(condition, value):
    assert evaluate(condition, {"Y": "y", "M": "m"}) is value


def test_the_smallest_changes_to_the_config_that_select_a_branch():
    text = (
        "#ifndef GUARD\r\n#ifdef CONFIG_A\r\n#if defined(CONFIG_B) && \\\r\n defined(CONFIG_C)\r\n"
        'a("/*");\r\n#elif defined(CONFIG_D) || defined(CONFIG_E)\r\nb\r\n#else\r\nc\r\n'
        "#endif\r\n#endif\r\n#endif\r\n"
    )
    lines, config = code_lines("a.h", text), dict.fromkeys("ABCD", "y")

    assert [list(lines[number].config_changes(config)) for number in (5, 7, 9)] == [
        [],
        [{"B": "n"}, {"C": "n"}],
        [{"D": "n", "B": "n"}, {"D": "n", "C": "n"}],
    ]


@pytest.fixture
def mending(box):
    """The base has a driver that is off and does not compile. This gives the patch to mend it."""
    option, rule = 'config OLD\n\tbool "Old"\n\n', "obj-$(CONFIG_OLD) += old.o\n"
    box.release_with({"Kconfig": option, MAKEFILE: rule, "kernel/old.c": "int old = gone;\n"})
    return "Mend", ("kernel/old.c", "gone", "1")


HARMLESS, BREAKING = ("Add", (MAIN, "", "int added;\n")), ("Break", (MAIN, "", "not C\n"))


def test_the_patches_before_one_that_mends_a_driver_are_built_without_it(box, mending):
    box.series("mine", HARMLESS, mending)

    result = review(box, *only("build"), status=0)

    assert [checks(patch)["build"]["status"] for patch in result["patches"]] == ["passed"] * 2


@pytest.mark.parametrize("culprit", [1, 2])
def test_a_driver_that_the_base_cannot_build_excuses_no_other_patch(box, mending, culprit):
    box.series("mine", *((BREAKING, mending, HARMLESS) if culprit == 1 else (mending, BREAKING)))

    result = review(box, *only("build"), status=1)

    assert having(result, "failed") == [(culprit, "build")]
