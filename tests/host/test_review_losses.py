"""A review sees through a series that silences a test, and tells a fault from a flake."""

from pathlib import Path

import fake_guest
import pytest
from reviews import checks, having, only, review

from patchbed.guest import machine
from patchbed.reviews.compiling import modules

FAKE_KUNIT = Path(__file__).with_name("fake-kunit")
DEMO, MAIN = "tools/testing/selftests/demo", "kernel/main.c"
MAKEFILE = """\
# lib.mk
install:
\tmkdir -p $(INSTALL_PATH) && cp *.sh $(INSTALL_PATH)
emit_tests:
\t@printf '$(COLLECTION):%s\\n' $(filter-out lib.sh,$(wildcard *.sh))
"""
# The fake guest lists what the kernel's image names. No workload causes this one.
BREAK = MAIN, "", '__attribute__((used)) static char gone[] = "bug:never:gone";\n'
WORKS = '! grep -q gone "$GUEST/bugs"'
HARMLESS = MAIN, "return 0;", "return 0 + 0;"
IDLE = "Idle", ("kernel/answer.h", "", "/* Idle. */\n")


def with_selftests(bed, **scripts):
    """MAINTAINERS puts the collection together with kernel/."""
    (bed.linux / DEMO / "Makefile").write_text(MAKEFILE)
    files = {f"{DEMO}/{name}.sh": f"{text}\n" for name, text in scripts.items()}
    bed.release_with({"MAINTAINERS": f"ALL\nF:\tkernel/\nF:\t{DEMO}/\n", **files})


def deleted(file):
    return file, "", None


def texts(part, check):
    return sorted(one["text"].partition("\n")[0] for one in checks(part)[check]["findings"])


def test_a_series_cannot_silence_the_selftest_that_it_breaks(bed):
    known = "echo 'ok 1 a'; echo 'not ok 2 b'"
    shared = ". ./lib.sh; works"
    lib = f"works() {{ {WORKS}; }}"
    with_selftests(bed, gone=WORKS, gutted=WORKS, made=WORKS, shared=shared, lib=lib, known=known)
    bed.series(
        "mine",
        [
            "Break",
            BREAK,
            deleted(f"{DEMO}/gone.sh"),
            (f"{DEMO}/gutted.sh", WORKS, "true"),
            (f"{DEMO}/lib.sh", WORKS, "true"),
            (f"{DEMO}/Makefile", "\nemit", " && echo >$(INSTALL_PATH)/made.sh\nemit"),
            (f"{DEMO}/known.sh", known, f"{known}; echo 'ok 3 added # SKIP no'"),
        ],
    )

    result = review(bed, *only("selftests"), status=1)

    assert (result["verdict"], checks(result)["selftests"]["at_fault"]) == ("incomplete", None)
    found = {text.split()[0]: text for text in texts(result, "selftests")}
    assert [*found] == [
        *("gone.sh", "gutted.sh", "known.sh/added", "known.sh/b", "made.sh", "shared.sh")
    ]
    for name in "gone.sh", "gutted.sh", "made.sh", "shared.sh":
        assert "passed on the base. With the series, the base's copy fails" in found[name]
        assert found[name].endswith("is not run" if name == "gone.sh" else "its own copy passes")
    assert "is new, and is skipped" in found["known.sh/added"]
    assert "is failing on both" in found["known.sh/b"]


def test_removing_a_selftest_that_still_passes_only_warns(bed):
    with_selftests(bed, gone=WORKS, edited="true")
    bed.release_with({MAIN: '__attribute__((used)) static char old[] = "bug:boot:warn";\n'})
    changes = deleted(f"{DEMO}/gone.sh"), (f"{DEMO}/edited.sh", "true", ":")
    bed.series("mine", ["Tidy", *changes])

    result = review(bed, *only("selftests"), status=0)

    assert result["verdict"] == "warned"
    assert texts(result, "selftests") == [
        "gone.sh is no longer run, though the base's copy of it still passes"
    ]


def test_what_a_selftest_prints_counts_whatever_its_exit_status(bed):
    lines = {
        "bails": "1..1\\nBail out!",
        "fails": "1..1\\nnot ok 1 a",
        "short": "TAP version 13\\n1..1",
        "skips": "ok 1 a # SKIP ENOSYS\\n1..1",
    }
    good = "printf 'ok 1 a\\n1..1\\n'"
    scripts = {name: f"{WORKS} && {good} || printf '{text}\\n'" for name, text in lines.items()}
    with_selftests(bed, **scripts)
    bed.series("mine", ["Break", BREAK], ["Add", (f"{DEMO}/added.sh", "", "echo 'not ok 1 a'\n")])

    first, second = review(bed, *only("selftests"), status=1)["patches"]

    assert {text.partition(".")[0] for text in texts(first, "selftests")} == {*lines}
    [added] = texts(second, "selftests")
    assert added.startswith("added.sh/a is new, and failing")
    assert "run_kselftest.sh would pass it" in added


def nth_run(tmp_path):
    return f"echo >>{tmp_path}/runs; run=$(wc -l <{tmp_path}/runs)"


def test_a_flake_and_a_pid_in_a_name_blame_nobody(bed, tmp_path):
    once = f"{nth_run(tmp_path)}; test $run != 1"
    with_selftests(bed, once=once, pid='echo "not ok 1 child $$ is left"')
    bed.series("mine", ["Tidy", HARMLESS])

    assert texts(review(bed, *only("selftests"), status=0), "selftests") == [
        "once.sh is flaky: it does not say why "
        "(it fails 1 of 5 runs with the series, and 0 of 5 without)"
    ]


def test_a_race_is_put_on_its_patch_though_it_passes_there_once(bed, tmp_path):
    """Six runs of the series tell, and the seventh is the first of patch 1 alone."""
    race = f"{WORKS} || {{ {nth_run(tmp_path)}; test $run = 3 -o $run = 7; }}"
    with_selftests(bed, race=race)
    bed.series("mine", ["Race", BREAK], IDLE)

    result = review(bed, *only("selftests"), status=1)

    assert having(result, "failed") == [(1, "selftests")]
    [text] = texts(result["patches"][0], "selftests")
    assert text.endswith("(it fails 5 of 6 runs with the series, and 0 of 6 without)")


def test_a_guest_test_that_breaks_is_put_on_its_patch(bed):
    bed.series("mine", bed.bug("during:warn"), IDLE)

    result = review(bed, *only("tests"), status=1)

    assert (having(result, "failed"), checks(result)["tests"]["blocked_by"]) == (
        [(1, "tests")],
        "1/2",
    )


def test_a_suite_that_has_no_test_is_named_and_the_other_still_runs(bed):
    empty = "from patchbed import Suite\n\nSUITE = Suite()\nSUITE.name = 'empty'\n"
    bed.write("suites/empty.py", empty)
    bed.series("mine", bed.bug("during:oops"))

    result = review(bed, *only("suite"), "--suite", "empty", "--suite", "trivial", status=1)

    assert having(result, "failed") == [(1, "suite")]
    assert texts(result, "suite") == ["empty was planned, and did not run"]


def test_a_patch_in_the_middle_that_does_not_boot_fails(box):
    subject, (file, _, line) = box.bug("boot:panic")
    box.series("mine", (subject, (file, "", line)), ("Mend", (file, "boot:panic", "never:mind")))

    result = review(box, *only("boot"), status=1)

    assert (having(result, "failed"), checks(result)["boot"]["status"]) == ([(1, "boot")], "passed")


def test_one_slow_boot_is_counted_and_the_tests_still_run(bed, monkeypatch):
    boots = []

    def first_hangs(*arguments, **options):
        boots.append(command := fake_guest.qemu_command(*arguments, **options))
        return command if boots[1:] else ["sh", "-c", "touch history/hung; exec sleep 600"]

    monkeypatch.setattr(machine, "command", first_hangs)
    bed.series("mine", ["Tidy", HARMLESS])

    found = checks(review(bed, *only("boot,suite"), "--suite", "trivial", status=0))

    assert (found["boot"]["status"], found["suite"]["status"]) == ("warned", "passed")
    assert found["boot"]["reason"].endswith("1 of 5 runs with the series, and 0 of 5 without")


def test_a_module_that_does_not_load_is_reported(box, monkeypatch):
    monkeypatch.setattr(modules, "names", lambda *_: ["broken", "picky", "sound"])
    box.release_with({MAIN: '__attribute__((used)) static char old[] = "bug:unloadable:picky";\n'})
    box.series("mine", box.bug("unloadable:broken"), ["Tidy", HARMLESS])

    result = review(box, *only("boot"), status=1)

    assert having(result, "failed") == [(1, "boot")]
    assert "the module broken loads on the base" in checks(result["patches"][0])["boot"]["reason"]
    assert texts(result, "boot") == ["picky does not load, so none of its code ran"]


def kunit_suite(name, **cases):
    """Each case is an expression: 0 passes, 1 fails and 2 skips."""
    functions = "".join(
        f"int {case}(void)\n{{\n\treturn {text};\n}}\n" for case, text in cases.items()
    )
    table = "".join(f"\tKUNIT_CASE({case}),\n" for case in cases)
    return (
        f'#include "kunit.h"\nint length(void);\n{functions}'
        f"static struct kunit_case cases[] = {{\n{table}\t{{}}\n}};\n"
        f'static struct kunit_suite suite = {{ "{name}", cases }};\nkunit_test_suite(suite);\n'
    )


def with_kunit(box, **suites):
    """Each suite's file shares its name with kernel/list.c, whose length() returns 3."""
    objects = ["list", "executor", *(f"list-{name}-test" for name in suites)]
    box.release_with(
        {
            "Kconfig": 'config KUNIT\n\tbool "KUnit"\n\n',
            "kernel/Makefile": "".join(f"obj-y += {name}.o\n" for name in objects),
            "kernel/list.c": "int length(void)\n{\n\treturn 3;\n}\n",
            **{f"kernel/{file.name}": file.read_text() for file in FAKE_KUNIT.iterdir()},
            **{f"kernel/list-{name}-test.c": text for name, text in suites.items()},
        }
    )


def without_kunit_suite(name):
    unlisted = "kernel/Makefile", f"obj-y += list-{name}-test.o\n", ""
    return deleted(f"kernel/list-{name}-test.c"), unlisted


def test_a_series_cannot_silence_the_kunit_test_that_it_breaks(box):
    box.release_with({"kernel/expected.h": "#define EXPECTED 3\n"})
    with_kunit(
        box,
        gone=kunit_suite("gone", one="length() != 3"),
        cut=kunit_suite("cut", two="length() != 3", kept="0"),
        shared='#include "expected.h"\n' + kunit_suite("shared", three="length() != EXPECTED"),
        unused=kunit_suite("unused", four="0"),
    )
    added = "int added(void)\n{\n\treturn 2;\n}\nint kept"
    box.series(
        "mine",
        [
            "Break",
            ("kernel/list.c", "3", "4"),
            *without_kunit_suite("gone"),
            *without_kunit_suite("unused"),
            ("kernel/list-cut-test.c", "KUNIT_CASE(two)", "KUNIT_CASE(added)"),
            ("kernel/list-cut-test.c", "int kept", added),
            ("kernel/expected.h", "3", "4"),
        ],
    )

    result = review(box, *only("kunit"), status=1)

    found = {text.split()[0]: text for text in texts(result, "kunit")}
    assert result["verdict"] == "incomplete"
    assert [*found] == ["cut.added", "cut.two", "gone.one", "shared.three", "unused"]
    for name in "cut.two", "gone.one", "shared.three":
        assert "With the series, the base's copy fails" in found[name]
    assert "is new, and is skipped" in found["cut.added"]
    assert found["unused"].endswith("the base's copy of it still passes")


@pytest.mark.parametrize(("broken", "verdict"), [(False, "warned"), (True, "failed")])
def test_a_kunit_suite_that_the_makefile_drops_is_still_run(box, broken, verdict):
    with_kunit(box, a=kunit_suite("a", one="length() != 3"))
    _, unlisted = without_kunit_suite("a")
    box.series("mine", ["Drop", unlisted, *[("kernel/list.c", "3", "4")] * broken])

    assert review(box, *only("kunit"), status=int(broken))["verdict"] == verdict


def test_an_option_for_the_series_does_not_bring_in_one_that_a_suite_needs_off(box):
    with_kunit(box)
    oopses = "\n#ifdef CONFIG_KUNIT_FAULT_TEST\n1 +\n#endif\n0"
    box.release_with(
        {
            "Kconfig": 'config SELF\n\tbool "Self"\n\n'
            'config KUNIT_FAULT_TEST\n\tbool "Oops"\n\tdepends on SELF\n\tdefault y\n\n',
            "kernel/Makefile": "obj-$(CONFIG_SELF) += list-self-test.o\n",
            "kernel/list-self-test.c": kunit_suite("self", one=oopses),
        }
    )
    box.write("kernel-config/x86_64.config", "CONFIG_KUNIT=y\n")
    box.series("mine", ["Tidy", ("kernel/list.c", "3", "3 + 0")])

    result = review(box, *only("kunit"), status=0)

    assert texts(result, "kunit") == []
    assert "KUnit (1 passed)" in (box.root / "build/results/review/reply.txt").read_text()


def test_a_planned_kunit_suite_that_no_kernel_has_is_named(box):
    box.release_with({"kernel/list-absent-test.c": kunit_suite("absent", two="0")})
    with_kunit(box, a=kunit_suite("a", one="0"))
    box.series("mine", ["Tidy", ("kernel/list.c", "3", "3 + 0")])

    result = review(box, *only("kunit"), status=0)

    assert result["verdict"] == "warned"
    assert texts(result, "kunit") == ["kernel/list-absent-test.c was planned, and did not run"]
