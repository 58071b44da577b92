"""A tool has read each changed file, and each fault is put on the one patch that brings it."""

from reviews import checks, having, only, reply, review

MAIN, HEADER, MAKEFILE = "kernel/main.c", "kernel/answer.h", "kernel/Makefile"
GARBAGE = "this is ( not: [ valid\n"
HARMLESS = "Raise the answer", (HEADER, "1", "2")


def unread(patch):
    rows = [check for check in patch["checks"] if check["status"] == "not run"]
    assert {check["at_fault"] for check in rows} <= {"host"}
    return sorted(found["file"] for check in rows for found in check["findings"])


def test_a_file_of_any_kind_that_no_tool_reads_leaves_the_review_incomplete(box):
    files = [
        *(f"arch/powerpc/{name}" for name in ("a.c", "a.h", "a.S", "Makefile", "Kconfig")),
        *("arch/arm/Kconfig-nommu", "arch/mips/a/Platform", "Documentation/Kconfig"),
        *(f"arch/arm/boot/dts/a.{suffix}" for suffix in ("dts", "dtsi", "dtso")),
        *(f"scripts/a.{suffix}" for suffix in ("sed", "cocci")),
        "Documentation/devicetree/bindings/a.yaml",
    ]
    scripts, texts = ["scripts/tool", "scripts/tool.new"], ["CREDITS", "Documentation/Makefile.rst"]
    changes = [(file, "", GARBAGE) for file in (*files, *texts)]
    changes += [(file, "", f"#!/usr/bin/env ruby\n{GARBAGE}") for file in scripts]
    box.series("mine", ["Add", *changes])

    result = review(box, *only("build,read"), status=1)

    assert result["verdict"] == "incomplete"
    assert unread(result["patches"][0]) == sorted([*files, *scripts])
    assert result["unchecked"] == texts
    assert "At fault: the series" not in " ".join(reply(box).split())


def test_plain_text_is_listed_and_leaves_the_verdict_alone(box):
    box.series("mine", ["Add", ("Documentation/a.txt", "", GARBAGE)])

    result = review(box, *only("build,read"), status=0)

    assert (result["verdict"], result["unchecked"]) == ("passed", ["Documentation/a.txt"])


def test_plain_text_beside_a_selftest_needs_no_reader_but_a_tests_data_does(box):
    directory = "tools/testing/selftests/mine"
    box.release_with({f"{directory}/Makefile": "include ../lib.mk\n"})
    texts = [f"{directory}/{name}" for name in (".gitignore", "README", "config", "settings")]
    files = [*texts, f"{directory}/cases.json"]
    box.series("mine", ["Add", *((file, "", "text\n") for file in files)])

    result = review(box, *only("selftests,read"), status=1)

    assert result["unchecked"] == texts


def test_a_change_that_adds_no_code_must_be_compiled_too(box):
    old = {
        "arch/powerpc/brace.c": "int a(void)\n{\n}\n",
        "arch/powerpc/macro.h": "#define A \\\n\t1\n",
        "arch/powerpc/Makefile": "ifdef A\nendif\n",
        "arch/powerpc/Kconfig": "if A\nendif\n",
        MAIN: "int hidden;\n",
        HEADER: "#ifdef DEBUG\n#define A 1\n#define B A\n#endif\n",
    }
    box.release_with(old)
    changes = [
        ("arch/powerpc/brace.c", "}\n", ""),
        ("arch/powerpc/macro.h", "\\\n", "\\\n\n"),
        ("arch/powerpc/stray.h", "", "#endif\n"),
        ("arch/powerpc/Makefile", "endif\n", ""),
        ("arch/powerpc/Kconfig", "endif\n", ""),
        (MAIN, "int hidden;\n", "#ifdef CONFIG_TYPO\nint hidden;\n#endif\n"),
        (HEADER, "#define A 1\n", ""),
    ]
    box.series("mine", ["Remove", *changes])

    [patch] = review(box, *only("build,read"), status=1)["patches"]

    assert unread(patch) == sorted(file for file, *_ in changes)


def test_what_breaks_a_driver_that_is_off_fails_though_it_adds_no_line_of_c(box):
    files = {
        "Kconfig": "".join(f'config {name}\n\tbool "{name}"\n' for name in "ABC"),
        MAKEFILE: "obj-$(CONFIG_A) += a.o\nobj-$(CONFIG_B) += b.o\n",
        "kernel/a.c": "int a;\n",
        "kernel/b.c": '#include "b.h"\n',
        "kernel/b.h": "int b;\n",
        MAIN: "#ifdef CONFIG_C\nint c;\nint *d = &c;\n#endif\n",
    }
    box.release_with(files)
    box.commit()
    for name, edit in {
        "typo": lambda: box.replace(box.linux / MAKEFILE, "a.o", "typo.o"),
        "source": (box.linux / "kernel/a.c").unlink,
        "header": (box.linux / "kernel/b.h").unlink,
        "line": lambda: box.replace(box.linux / MAIN, "int c;\n", ""),
    }.items():
        edit()
        box.commit()
        box.git("format-patch", "-1", "-o", box.root / "patches" / name)
        box.git("reset", "--hard", "HEAD^")

        result = review(box, "--series", name, "--checks", "build", status=1)

        assert having(result, "failed") == [(1, "build")], name


def test_a_new_warning_in_a_file_that_the_patch_does_not_touch_fails_it_once(box):
    user = '#include "answer.h"\nchar z = LIMIT;\n#warning old\n'
    files = {HEADER: "#define LIMIT 100\n", "kernel/a.c": "#warning old\n", "kernel/z.c": user}
    box.release_with({MAKEFILE: "obj-y += a.o z.o\n", "scripts/Makefile.clang": "\n", **files})
    box.series("mine", ["Raise", (HEADER, "100", "1000")], ["Again", (HEADER, "R 1", "R 2")])

    result = review(box, *only("warnings,W=1,clang"), status=1)

    assert (having(result, "failed"), having(result, "warned")) == ([(1, "warnings")], [])
    [found] = checks(result["patches"][0])["warnings"]["findings"]
    assert (found["file"], found["line"], "overflow" in found["text"]) == ("kernel/z.c", 2, True)


def test_a_file_that_moves_keeps_its_old_warnings(box):
    code = "#warning old\nint f(int a) { int idle; if ((a == 1)) return 1; return 0; }\n"
    files = {MAKEFILE: "obj-y += old.o\n", "kernel/old.c": code, "scripts/Makefile.clang": "\n"}
    box.release_with(files)
    box.commit()
    box.git("mv", "kernel/old.c", "kernel/new.c")
    box.replace(box.linux / MAKEFILE, "old", "new")
    box.commit()
    box.git("format-patch", "-1", "-o", box.root / "patches/mine")
    names = "warnings", "clang", "W=1", "sparse"

    result = review(box, *only(",".join(names)), status=0)

    assert having(result, "passed") == [(1, name) for name in ("applies", *names)]


def test_a_makefile_that_refuses_clang_does_not_make_that_check_vanish(box):
    box.release_with({"scripts/Makefile.clang": "\n"})
    refusal = "$(if $(findstring clang,$(CC)),$(if $(filter %.o,$(MAKECMDGOALS)),$(error no)))\n"
    box.series("mine", [*HARMLESS, (MAKEFILE, "", refusal)])

    assert having(review(box, *only("clang"), status=1), "failed") == [(1, "clang")]


def test_later_patches_and_checks_are_blocked_by_the_patch_that_does_not_build(box):
    box.series("mine", ["Break", (MAIN, "", "not C\n")], HARMLESS, ["Edit", (MAIN, "0;", "1;")])

    result = review(box, status=1)

    assert having(result, "failed") == [(1, "build")]
    rows = [row for part in (*result["patches"], result) for row in part["checks"]]
    blocked = {(row["reason"], row["blocked_by"]) for row in rows if row["status"] == "not run"}
    assert blocked == {("blocked by 1/3", "1/3")}
    assert sum(len(row["findings"]) for row in rows) == 1


def test_a_series_that_the_tree_has_is_refused_and_a_patch_that_it_has_is_not_blamed(box):
    box.series("mine", HARMLESS)
    box.series("more", HARMLESS, ["Edit", (MAIN, "0;", "1;")])
    box.replace(box.linux / HEADER, "1", "2")
    box.release("6.12")

    assert "already applied" in box.refuses("review", "--series", "mine")
    result = review(box, "--series", "more", status=1)

    assert result["verdict"] == "incomplete"
    assert checks(result["patches"][0])["applies"]["reason"] == "it is already applied"
    assert "At fault: the series" not in " ".join(reply(box).split())
