"""The user's own checks, suites and reproducers in a review."""

import pytest
from reviews import checks, review
from test_staleness import MODULES

RAISE = "Raise the answer", ("kernel/answer.h", "1", "2")
CHECK = """
import dataclasses, subprocess, sys
from patchbed import *

class Mine(Check):
    name = {name!r}
    {more}

    def run(self, subject, context):
        {body}

CHECK = Mine()
"""
BROKEN = {
    "crashes": ("1 / 0", "the check crashed: ZeroDivisionError"),
    "exits": ("sys.exit(0)", "the check crashed: SystemExit"),
    "returns none": ("pass", "the check returned None, and not a Result"),
    "returns no result": ("return []", "the check gave no result"),
    "returns a word": ("return 'passed'", "the check returned 'passed', and not a Result"),
    "returns truth": ("return [True]", "the check returned True, and not a Result"),
    "has a wrong status": ("return Result('fine', '')", "the check's Result has a wrong field"),
    "has text for findings": (
        "return Result.warned('a', ['b'])",
        "the check's Result has a wrong field",
    ),
    "names no patch": (
        "return dataclasses.replace(Result.passed(''), patch=9)",
        "the check's Result is for patch 9, of only 1",
    ),
    "crashes later": ("yield Result.passed('a'); 1 / 0", "a. the check crashed: ZeroDivisionError"),
}
# In the fake guest, the kernel's image decides whether `workload` causes a warning.
FIX = "Fix the bug", ("kernel/main.c", "bug:during:warn", "fixed")
BUG = {"kernel/main.c": '__attribute__((used)) static char bug[] = "bug:during:warn";\n'}
SUITE = """
from patchbed import Case, Suite

class Work(Suite):
    name = "work"

    def tests(self, kernel):
        return ["load"]

    def run(self, test, shell):
        shell.run("workload")
        return Case(test)

SUITE = Work()
"""


def add_check(box, name, body="return Result.passed('fine')", more=""):
    box.write(f"checks/{len(name)}{name[-4:]}.py", CHECK.format(name=name, body=body, more=more))


def reproduce(box, *words, status):
    result = review(
        box, "--series", "mine", "--checks", "reproducer", "--cmd", *words, status=status
    )
    return checks(result)["reproducer"]


def test_a_check_that_gives_no_sound_result_is_not_run(box):
    box.series("mine", RAISE)
    for name, (body, _) in BROKEN.items():
        add_check(box, name, body)
    add_check(box, "needs a tool", more="tools = ['no-such-tool']")
    add_check(box, "prints", "print('noise'); return Result.passed('fine')")
    reasons = {name: reason for name, (_, reason) in BROKEN.items()}
    reasons["needs a tool"] = "no-such-tool is missing"

    result = review(box, "--series", "mine", "--checks", ",".join([*reasons, "prints"]), status=1)

    found = checks(result["patches"][0]).values()
    assert {one["name"]: one["reason"] for one in found if one["status"] == "not run"} == reasons
    assert {one["at_fault"] for one in found} == {"host", None}
    assert result["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("name", "more", "cause"),
    [
        ("Sign_off", "", "two checks named 'Sign_off'"),
        ("a,b", "", "cannot be a check's name"),
        ("mine", "scope = 'file'", "must be Scope.PATCH or Scope.SERIES"),
        ("mine", "stage = 'text'", "must be a Stage"),
        ("mine", "tools = 'perl'", "must be a list or a tuple"),
        ("mine", "def why(self, *_): 1 / 0", "the check 'mine' crashed in why()"),
        ("mine", "def (", "SyntaxError"),
    ],
)
def test_a_wrong_check_file_is_refused(box, name, more, cause):
    box.series("mine", RAISE)
    add_check(box, name, more=more)

    assert cause in box.refuses("review", "--series", "mine")


def test_a_check_has_the_tree_and_the_kernels_and_may_read_a_file(box):
    box.series("mine", [*RAISE, ("scripts/tool.sed", "", "exit;\n")])
    body = (
        "status, text = context.run_in(subject.after, ['cat', 'kernel/answer.h']); "
        "kernels = context.base_kernel(), context.kernel(subject); "
        "answers = [subprocess.run(kernel.image).returncode for kernel in kernels]; "
        "return Result.passed(f'{text.strip()} {answers}').having_read(subject.files)"
    )
    add_check(box, "mine", body, "stage = Stage.LINT")

    result = review(box, "--series", "mine", "--checks", "mine,read", status=0)

    assert checks(result["patches"][0])["mine"]["reason"] == "#define ANSWER 2 [1, 2]"
    result = review(box, "--series", "mine", "--checks", "read", status=1)
    assert checks(result["patches"][0])["read"]["findings"][0]["file"] == "scripts/tool.sed"


def test_a_named_suite_fails_the_patch_that_breaks_it(box):
    box.series("mine", box.bug("during:warn"))
    box.write("suites/work.py", SUITE)

    result = review(box, "--series", "mine", "--suite", "work", "--checks", "suite", status=1)

    found = checks(result["patches"][0])["suite"]
    assert (found["status"], found["findings"][0]["text"][:14]) == ("failed", "load is broken")


def test_a_reproducer_proves_a_fix_with_its_program_module_and_file(box):
    box.replace(box.linux / "Makefile", "\nmodules:\n", MODULES)
    box.release_with(BUG)
    box.series("mine", FIX)
    box.write("kernel-config/x86_64.config", "CONFIG_MODULES=y\n")
    box.write("repro.c", "int main(void) { return 0; }\n")
    box.write("driver/Kbuild", "")
    box.write("driver/driver.c", "int driver;\n")
    box.write("my steps", "./repro && test -s driver.ko && workload\n")
    files = "--compile", "repro.c", "--module", "driver", "--copy", "my steps"

    found = reproduce(box, "sh 'my steps'", *files, status=0)

    assert found["reason"] == "fails without the series, and passes with it"
    assert "WARNING" in found["findings"][0]["text"]


def test_a_reproducer_that_proves_no_fix(box):
    box.series("mine", box.bug("during:warn"))
    expected = {
        "true": ("not run", None, "it passes 5 runs without the series too, so it proves no fix"),
        "false": ("failed", "series", "it still fails with the series"),
        "workload": ("failed", "series", "it fails with the series, and passes without it"),
        "./mistyped": ("not run", "host", "the guest cannot start the command"),
    }

    found = {command: reproduce(box, command, status=1) for command in expected}

    assert {c: (f["status"], f["at_fault"], f["reason"]) for c, f in found.items()} == expected
    box.write("repro.c", "this is no C\n")
    words = "--checks", "reproducer", "--cmd", "./repro", "--compile", "repro.c"
    assert "repro.c does not compile" in box.refuses("review", "--series", "mine", *words)


def test_a_reproducer_that_needed_two_tries_must_pass_more_often(box, tmp_path):
    box.series("mine", RAISE)
    # The first run is with the series, and the next two are without.
    command = f"echo >>{tmp_path}/runs; case $(wc -l <{tmp_path}/runs) in 3|6) exit 1; esac"

    assert reproduce(box, command, status=1)["reason"] == "it fails in run 4 with the series"


def test_a_base_that_does_not_boot_proves_no_fix(box):
    box.release_with({"kernel/main.c": BUG["kernel/main.c"].replace("during:warn", "boot:panic")})
    box.series("mine", ["Fix", ("kernel/main.c", "bug:boot:panic", "fixed")])

    assert reproduce(box, "true", status=1)["reason"].startswith("a guest for it did not boot")
