"""Which existing tests a review takes for a change, and what it gives them."""

import pytest
from reviews import checks, having, only, review
from test_review_losses import BREAK, DEMO, HARMLESS, WORKS, with_selftests
from test_review_tests import SELFTESTS, function

from patchbed import cache
from patchbed.kbuild import request, wide_options
from patchbed.progress import SILENT
from patchbed.reviews.patches import Patch
from patchbed.reviews.testing import gcov, kunit, nearest_selftests, ran, selftests
from patchbed.reviews.testing.touched import Touched
from patchbed.settings import BuildSettings
from patchbed.source import apply, series
from patchbed.suites.selftests import options
from patchbed.suites.selftests.scripts import Scripts
from patchbed.workspace import Workspace

SUITE = "kunit_test_suite(s);\n"
RESULTS = "build/results/review/selftests-demo-nearest"


def touched(box, files, *changes, patches=1):
    box.release_with(files)
    folder = box.series("mine", ["Change", *changes])
    wanted = BuildSettings(tarballs=str(box.linux.parent))
    base = request.base_tree(Workspace(box.root), wanted, SILENT)
    final = apply.apply(base, [series.load(folder)], SILENT)
    return Touched.by(Patch(patches, patches, "", "", "", "", base, final))


def collection(name, tests, helpers=(), filler=12):
    """Return the files of a collection. Its fillers make it a large one."""
    tests = {**tests, **{f"filler{n}.sh": f"echo {n}\n" for n in range(filler)}}
    listed = " ".join(test.removesuffix(".c") for test in tests)
    files = {"Makefile": f"TEST_PROGS := {listed}\ninclude ../lib.mk\n", **tests, **dict(helpers)}
    return {f"{SELFTESTS}/{name}/{file}": text for file, text in files.items()}


def test_kunit_suites_are_chosen_by_what_they_call(box):
    code = function("probe", "old", "static ") + function("power", "probe();")
    files = {
        "lib/math/pow.c": code + function("other"),
        "lib/math/tests/gcd_kunit.c": f"probe();\nhorsepower();\n{SUITE}",
        "lib/math/tests/log_kunit.c": f"other();\n{SUITE}",
        "net/pow_test.c": SUITE,
        "net/caller_test.c": f"power(1);\n{SUITE}",
        "drivers/gpu/caller_test.c": f"power(1);\n{SUITE}",
    }

    [found] = kunit.choose(touched(box, files, ("lib/math/pow.c", "old", "new")))

    assert found.sources == ["net/caller_test.c", "lib/math/tests/log_kunit.c"]


def test_a_headers_suite_and_an_included_one_are_chosen(box):
    files = {
        "include/linux/ring.h": function("ring_len", "old", "static inline "),
        "lib/tests/ring-test.c": f"#include <linux/ring.h>\nring_len();\n{SUITE}",
        "lib/tests/user-test.c": f"ring_len();\n{SUITE}",
        "mm/watch/core.c": function("commit", "old", "static ") + '#include "tests/all-kunit.h"\n',
        "mm/watch/tests/all-kunit.h": f"#ifdef CONFIG_WATCH_TEST\n{SUITE}#endif\n",
    }
    changes = ((file, "old", "new") for file in ("include/linux/ring.h", "mm/watch/core.c"))

    [found] = kunit.choose(touched(box, files, *changes))

    assert found.sources == ["lib/tests/ring-test.c", "mm/watch/tests/all-kunit.h"]
    assert found.config(None)[-1].text == "CONFIG_WATCH_TEST=y\n"


SOCKET = function("send", "check(cork->seg_size, old);", "static ") + function(
    "set", "switch (a) {\n\tcase DGRAM_SEGMENT:\n\t\tup->seg_size = b;\n\t}"
)
NET = {
    "net/dgram.c": SOCKET,
    **collection(
        "net",
        {"split.sh": "./helper -4\n", "other.sh": "./idle\n", "split_bench.sh": "./helper\n"},
        {"helper.c": "setsockopt(fd, DGRAM_SEGMENT);\n", "idle.c": "/* DGRAM_SEGMENT */\n"},
    ),
}


def test_a_script_is_chosen_for_the_socket_option_that_its_program_sets(box):
    found = touched(box, NET, ("net/dgram.c", "old", "new"))

    assert nearest_selftests.find(found) == {"net": ["split.sh"]}

    ran.remember(found.base, "net:other.sh", {"net/dgram.c": ["send"]})

    assert nearest_selftests.find(found) == {"net": ["other.sh", "split.sh"]}


@pytest.mark.parametrize(("patches", "collections", "suites"), [(1, 2, 5), (3, 4, 7), (9, 7, 9)])
def test_each_patch_of_a_series_has_room_for_its_best_test(box, patches, collections, suites):
    names, files = [f"part{letter}" for letter in "abcdefghi"], {}
    for name in names:
        files[f"mm/{name}.c"] = function(f"{name}_work", "old")
        files[f"mm/{name}_test.c"] = f"{name}_work();\n{SUITE}"
        files |= collection(name, {"run.sh": "true\n"}, filler=0)

    changes = ((f"mm/{name}.c", "old", "new") for name in names)
    found = touched(box, files, *changes, patches=patches)

    [with_kunit] = kunit.choose(found)
    assert (len(nearest_selftests.find(found)), len(with_kunit.sources)) == (collections, suites)


def test_a_far_collection_is_chosen_for_a_system_call_or_for_what_calls_back(box):
    files = {
        "fs/a.c": function("work", "old", "static ")
        + "SYSCALL_DEFINE0(seal_it)\n{\n\twork();\n}\n",
        "mm/b.c": function("down", "old", "static ") + function("start", "cpuhp_add(1, down);"),
        "include/linux/cpuhotplug.h": "int cpuhp_add(int a, void *b);\n",
        **collection("sealing", {"one.c": "seal_it();\n", "two.c": "work();\n"}),
        **collection("cpu-hotplug", {"toggle.sh": "true\n"}, filler=0),
    }

    found = touched(box, files, ("fs/a.c", "old", "new"), ("mm/b.c", "old", "new"))

    assert nearest_selftests.find(found) == {"sealing": ["one"], "cpu-hotplug": ["toggle.sh"]}


@pytest.mark.parametrize(
    ("change", "is_tested"),
    [
        (("drivers/pin/sim.c", "old", "new"), True),
        (("drivers/pin/sim.c", "old", "old /* New. */"), False),
        (("drivers/pin/board.c", "old", "new"), False),
    ],
)
def test_a_comment_and_a_driver_for_absent_hardware_get_no_test(box, change, is_tested):
    files = {
        "drivers/pin/Makefile": "obj-$(CONFIG_SIM) += sim.o\nobj-$(CONFIG_BOARD) += board.o\n",
        **dict.fromkeys(["drivers/pin/sim.c", "drivers/pin/board.c"], function("get", "old")),
        **collection("pin", {"a.sh": "true\n"}, {"config": "CONFIG_SIM=m\n"}, filler=0),
    }

    assert bool(selftests.choose(touched(box, files, change), 600)) == is_tested


def test_a_test_names_the_options_of_only_the_library_code_that_it_uses(tmp_path):
    files = {
        "net/a.sh": 'source "$dir/lib.sh"\nsink\n./all.sh -t quick\n',
        "net/lib.sh": "sink()\n{\n\tip link add type dummy\n}\nunused()\n{\n\tvxlan\n}\n",
        "net/all.sh": "GROUP=quick ./one\nGROUP=slow ./two\n",
        "net/one.c": 'system("tc qdisc add netem");\n',
        "net/two.c": 'system("ip link add type vrf");\n',
    }
    for name, text in files.items():
        (path := tmp_path / SELFTESTS / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    listed = dict.fromkeys(["DUMMY", "VXLAN", "NET_SCH_NETEM", "NET_VRF"], "m")

    code = Scripts(tmp_path).running_code(f"{SELFTESTS}/net/a.sh")

    assert [*options.named_in(code, listed, "net")] == ["DUMMY", "NET_SCH_NETEM"]


def with_options(bed, monkeypatch, **scripts):
    """The fake guest has WORD where the kernel has CONFIG_WORD. WIDE would cost a kernel."""
    names = "LEAF", "WIDE", "SPARE"
    code = '#ifdef CONFIG_{0}\n__attribute__((used)) static char {0}[] = "bug:never:{0}";\n#endif\n'
    bed.release_with(
        {
            "Kconfig": "".join(f'config {name}\n\tbool "{name}"\n' for name in names),
            "kernel/main.c": "".join(map(code.format, names)),
            f"{DEMO}/config": "".join(f"CONFIG_{name}=y\n" for name in names),
        }
    )
    with_selftests(bed, **scripts)
    monkeypatch.setattr(wide_options, "of", lambda *_: ["WIDE"])


def options_of(bed):
    lines = (bed.root / RESULTS / "config").read_text().split()
    return {name for name in ("LEAF", "WIDE", "SPARE") if f"CONFIG_{name}=y" in lines}


def test_a_test_that_passes_gets_no_wide_option_and_needs_no_base(bed, monkeypatch):
    with_options(bed, monkeypatch, a='grep -q LEAF "$GUEST/bugs" || echo WIDE | false')
    bed.series("mine", ["Tidy", HARMLESS])

    assert review(bed, *only("selftests"), status=0)["verdict"] == "passed"
    assert options_of(bed) == {"LEAF"}
    assert not list((bed.root / RESULTS).glob("base*"))


def test_a_test_that_skips_gets_a_wide_option_on_both_kernels(bed, monkeypatch):
    skip = "echo 'ok 1 a # SKIP'"
    with_options(
        bed, monkeypatch, a=f'if grep -q WIDE "$GUEST/bugs"; then {WORKS}; else {skip}; fi'
    )
    bed.series("mine", ["Break", BREAK])

    result = review(bed, *only("selftests"), status=1)

    assert (having(result, "failed"), options_of(bed)) == ([(1, "selftests")], {"WIDE"})


@pytest.mark.parametrize("is_guests", [True, False])
def test_only_a_file_that_the_guest_may_have_is_worth_more_options(bed, monkeypatch, is_guests):
    missing = "/sys/class/thing" if is_guests else cache.root() / "selftests/built-here"
    with_options(bed, monkeypatch, a=f"echo '{missing}: No such file or directory'; exit 1")
    bed.series("mine", ["Tidy", HARMLESS])

    review(bed, *only("selftests"), status=0)

    assert ("CONFIG_SPARE=y" in (bed.root / RESULTS / "config").read_text()) == is_guests


def test_the_series_own_test_gets_at_once_the_wide_option_whose_name_it_has(bed, monkeypatch):
    with_options(bed, monkeypatch, wide="true # old")
    bed.series("mine", ["Reword", (f"{DEMO}/wide.sh", "old", "new")])

    review(bed, *only("selftests"), status=0)

    config = (bed.root / "build/results/review/selftests-demo/config").read_text()
    assert "CONFIG_WIDE=y" in config
    assert "CONFIG_SPARE=y" not in config


def test_one_run_of_the_base_is_enough_for_a_report_of_changed_code(bed):
    bed.release_with({"kernel/main.c": "int lkdtm_WARNING(void)\n{\n\treturn 0;\n}\n"})
    with_selftests(bed, a="workload")
    bed.series("mine", bed.bug("during:warn"))

    [patch] = review(bed, *only("selftests"), status=1)["patches"]

    assert "lkdtm_WARNING+0x" in checks(patch)["selftests"]["findings"][0]["text"]
    assert [path.name for path in (bed.root / RESULTS).glob("base*")] == ["base-once"]


def test_one_patchs_report_does_not_hide_a_case_that_another_breaks(bed):
    bed.release_with({"kernel/main.c": "int lkdtm_WARNING(void)\n{\n\treturn 0;\n}\n"})
    result = 'grep -q wrong "$GUEST/bugs" && echo not ok 1 sum || echo ok 1 sum'
    with_selftests(bed, a=f"workload; echo 1..1; {result}")
    bed.series("mine", bed.bug("during:warn"), bed.bug("never:wrong_sum"))

    found = review(bed, *only("selftests"), status=1)

    assert having(found, "failed") == [(1, "selftests"), (2, "selftests")]


@pytest.fixture
def hasty(bed, monkeypatch):
    """Its runner enforces timeouts, and a nearest test has one second at first."""
    timed = 'timeout "$(cut -d= -f2 settings)" sh "${2#*:}"'
    (bed.linux / SELFTESTS / "run_kselftest.sh").write_text(
        f'#!/bin/sh\ncd "${{2%:*}}" && {timed}\n'
        'case $? in 0) ;; 124) not="not " why=" # TIMEOUT" ;; *) not="not " ;; esac\n'
        'echo "${not}ok 1 selftests: a: b$why"\n'
    )
    monkeypatch.setattr(selftests._Nearest, "limit", property(lambda _: 1, lambda *_: None))
    return bed


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("exec sleep 60", "passed"),
        (f"{WORKS} || exec sleep 60", "failed"),
        (f"{WORKS} && exec sleep 60", "failed"),
    ],
)
def test_a_slow_test_blames_the_series_only_if_the_base_does_better(hasty, script, verdict):
    with_selftests(hasty, a="true", slow=script)
    hasty.series("mine", ["Break", BREAK])

    result = review(hasty, *only("selftests"), status=int(verdict == "failed"))

    assert result["verdict"] == verdict
    assert ("takes too long" in checks(result)["selftests"]["reason"]) == (verdict == "passed")


def test_a_program_that_is_started_directly_may_skip(bed):
    with_selftests(bed, a=f"#!/bin/sh\n{WORKS} || exit 4")
    (bed.linux / DEMO / "a.sh").chmod(0o755)
    (bed.linux / SELFTESTS / "run_kselftest.sh").write_text("")
    bed.release("6.12")
    bed.series("mine", ["Break", BREAK])

    [patch] = review(bed, *only("selftests"), status=1)["patches"]

    assert checks(patch)["selftests"]["findings"][0]["text"].startswith("a.sh is no longer run")


def test_slow_tests_keep_only_those_after_the_third_from_running(hasty):
    with_selftests(hasty, **dict.fromkeys("abcd", "sleep 0.5"))
    hasty.series("mine", ["Tidy", HARMLESS])

    check = checks(review(hasty, *only("selftests"), status=0))["selftests"]

    assert check["reason"].endswith("no time was left for d.sh")


def test_coverage_stops_at_the_test_that_runs_the_change_and_remembers_it(bed, monkeypatch):
    """In place of gcov's counts, a line of first() has run in a guest that has the file `ran`."""
    readings = []

    def read(guest, *_):
        readings.append(int((guest.machine.folder / "fake/ran").exists()))
        return {("kernel/main.c", 9): readings[-1]}

    monkeypatch.setattr(gcov, "_read", read)
    bed.release_with({"kernel/Makefile": "override CC += -ftest-coverage\n"})
    with_selftests(bed, a="true", b='touch "$GUEST/ran"', c="true")
    bed.series("mine", ["Tidy", HARMLESS])

    first, second = (review(bed, *only("selftests,coverage"), status=0) for _ in range(2))

    assert readings == [0, 0, 1, 0, 1]
    assert checks(first["patches"][0])["coverage"]["status"] == "passed"
    assert "(b.sh, a.sh, c.sh)" in checks(second)["selftests"]["reason"]


def test_the_bases_copy_does_not_run_for_a_test_that_is_only_added(bed):
    with_selftests(bed, a="true")
    bed.series("mine", ["Add", HARMLESS, (f"{DEMO}/b.sh", "", "true\n")])

    result = review(bed, *only("selftests"), status=0)

    assert [test["name"] for test in result["tests"]] == ["demo:b.sh"]
    assert not list(bed.root.glob("build/results/review/*/old-tests"))


def test_no_test_is_chosen_for_a_file_name_that_the_patch_adds(box):
    files = {"kernel/knobs.c": function("old_show"), **collection("far", {"a.sh": "cat even\n"})}

    change = touched(box, files, ("kernel/knobs.c", "", function("even_show")))

    assert nearest_selftests.find(change) == {}
