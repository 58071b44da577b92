"""KUnit on a real tree, with planted tests. Its kernel is a further cold build."""

import json

import pytest

pytestmark = pytest.mark.long

TESTS = """#include <kunit/test.h>
static void passes(struct kunit *test) { KUNIT_EXPECT_EQ(test, 1, 1); }
static void fails(struct kunit *test) { KUNIT_EXPECT_EQ(test, 1, 2); }
static void warns(struct kunit *test) { WARN_ON(1); }
static void panics(struct kunit *test) { panic("planted"); }
#define SUITE(id, ...) \\
	static struct kunit_case id##_cases[] = { __VA_ARGS__, {} }; \\
	static struct kunit_suite id = { .name = #id, .test_cases = id##_cases }
SUITE(mine_fails, KUNIT_CASE(passes), KUNIT_CASE(fails));
SUITE(mine_warns, KUNIT_CASE(warns));
SUITE(mine_panics, KUNIT_CASE(passes), KUNIT_CASE(panics));
SUITE(mine_last, KUNIT_CASE(passes));
kunit_test_suites(&mine_fails, &mine_warns, &mine_panics, &mine_last);
"""


def new_file(name, text):
    lines = text.splitlines(keepends=True)
    return f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@\n+" + "+".join(lines)


def test_each_kind_of_failure_is_put_down_to_its_suite(user):
    # make takes a Kbuild in place of the Makefile beside it.
    kbuild = "include $(srctree)/lib/math/Makefile\nobj-$(CONFIG_KUNIT) += mine.o\n"
    (folder := user.root / "patches/mine").mkdir()
    diff = new_file("lib/math/mine.c", TESTS) + new_file("lib/math/Kbuild", kbuild)
    (folder / "0001-tests.patch").write_text(diff)
    (user.root / ".kunitconfig").write_text("CONFIG_KUNIT=y\n")
    user.invoke("build", "--series", "output-sample,mine", timeout=3600)

    words = "kunit", "--only", "mine_*", "--kunitconfig", ".", "--json"
    tests = json.loads(user.invoke(*words, status=4, timeout=3600).stdout)["tests"]

    assert [(t["name"], t["outcome"], [s["outcome"] for s in t["subtests"]]) for t in tests] == [
        ("mine_fails", "failed", ["passed", "failed"]),
        ("mine_warns", "failed", ["passed"]),
        ("mine_panics", "crashed", ["passed"]),
        ("mine_last", "passed", ["passed"]),
    ]
    assert "EXPECTATION FAILED at lib/math/mine.c:3" in tests[0]["subtests"][1]["reason"]
    assert "lib/math/mine.c:4" in tests[1]["trouble"]

    shared = json.loads(user.invoke(*words, status=4, timeout=600, guests=2).stdout)["tests"]

    assert {t["name"]: t["outcome"] for t in shared} == {t["name"]: t["outcome"] for t in tests}
    assert (user.root / "build/results/kunit/guest-2/console.log").exists()
