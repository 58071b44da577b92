"""How the check `exercise` judges what guests report, and what reports say of the checkers.

The guest's program is scripted here. tests/long/test_exercise.py has it on a real kernel.
"""

import fnmatch
import json
import os
import re
import shlex
from types import SimpleNamespace

import fake_guest
import pytest
from reviews import REPORTS, checks, having, only, reply, review

from patchbed.guest import checkers, leaks, machine, parameters
from patchbed.kbuild.kernel import Kernel
from patchbed.reviews.exercise import interfaces
from patchbed.settings import VmSettings

MAIN = "kernel/main.c"
HARMLESS = "Tidy", ("kernel/answer.h", "", "#define TIDY 1\n")
LOCKDEP = "[ 1.0] WARNING: possible circular locking dependency detected\n"
# "bug:ACTION:KIND" in the image prints that report during that job. `rare` comes in one run only.
PROGRAM = """
for word; do
    case $word in --first=*) n=${word#*=}; continue ;; --seconds=*) hurried=1; continue ;; esac
    echo "patchbed: exercise $n begins: pid 9$n, $word" >>"$GUEST/../console.log"
    kind=$(sed -n "s/^${word%% *}://p" "$GUEST/bugs")
    [ -z "$kind" ] || cat "$REPORTS/$kind" >>"$GUEST/../console.log"
    [ "$kind" != rare ] || : >"$REPORTS/rare"
    echo "patchbed: exercise $n ends: 0" >>"$GUEST/../console.log"
    [ -z "$kind" ] || [ -z "$hurried" ] || exit 0
    n=$((n + 1))
done
"""


def with_program(monkeypatch, script):
    def command(*arguments, **options):
        shell, flag, lines = fake_guest.qemu_command(*arguments, **options)
        install = f"echo {shlex.quote(script)} >fake/bin/exercise; chmod +x"
        return [shell, flag, lines.replace("chmod +x", install)]

    monkeypatch.setattr(machine, "command", command)


@pytest.fixture
def checked(box, monkeypatch, tmp_path):
    """A tree whose review kernel has lockdep."""
    box.release_with({"Kconfig": 'config PROVE_LOCKING\n\tbool "Lockdep"\n\n'})
    for kind, text in (fake_guest.PRINTED | {"rare": fake_guest.WARNING, "lock": LOCKDEP}).items():
        (tmp_path / kind).write_text(text)
    with_program(monkeypatch, f"REPORTS={tmp_path}\n{PROGRAM}")
    return box


def in_base(box, bug):
    _, (file, _, line) = box.bug(bug)
    box.release_with({file: line.replace("char a", "char old")})


def test_a_report_fails_the_patch_that_brings_it_and_says_how_to_get_it_again(checked):
    checked.series("mine", HARMLESS, checked.bug("cpus:warn"), ("More", (MAIN, "", "int more;\n")))

    result = review(checked, *only("exercise"), status=1)

    assert having(result, "failed") == [(2, "exercise")]
    check = checks(result["patches"][1])["exercise"]
    [finding], command = check["findings"], check["advice"]
    headline, *report = finding["text"].split("\n")
    assert "WARNING: " in (checked.root / REPORTS / check["log"]).read_text()
    assert headline.startswith("cpus: WARNING: ")
    assert "Call Trace:" in report
    *_, image, task, line = shlex.split(command)
    assert (task, line) == ("run", "exercise load cpus")
    assert image == str(checked.root / REPORTS / "exercise-kernel-2/bzImage")


@pytest.mark.parametrize(("second", "seconds"), [(MAIN, "150"), ("kernel/more.c", "300")])
def test_a_patch_to_another_file_brings_time_of_its_own(checked, monkeypatch, second, seconds):
    monkeypatch.setattr(os, "getloadavg", lambda: (0, 0, 0))
    with_program(monkeypatch, f'echo "$@" >>{checked.linux.parent}/asked\n{PROGRAM}')
    checked.release_with({"kernel/Makefile": "obj-y += more.o\n", "kernel/more.c": "int old;\n"})
    checked.series("mine", ("One", (MAIN, "", "int one;\n")), ("Two", (second, "", "int two;\n")))

    review(checked, *only("exercise"), status=0)

    assert re.search(r"--seconds=(\d+)", (checked.linux.parent / "asked").read_text())[1] == seconds


def test_a_patch_that_the_kernel_has_reported_already_is_not_exercised(checked):
    checked.series("mine", checked.bug("boot:warn", "cpus:other"))

    result = review(checked, *only("boot,exercise"), status=1)

    assert having(result, "failed") == [(1, "boot")]
    assert not (checked.root / REPORTS / "exercise").exists()


@pytest.mark.parametrize(("bug", "ran"), [("cpus:warn", False), ("never:warn", True)])
def test_the_exercise_spares_a_patch_the_nearest_selftests_only_by_a_report(checked, bed, bug, ran):
    demo = "tools/testing/selftests/demo"
    (bed.root / "tests/guest/test_it.py").unlink()
    for _ in range(2):
        bed.replace(bed.linux / demo / "Makefile", "first second", "a.sh")
    entry = f"ALL\nF:\tkernel/\nF:\t{demo}/\n"
    bed.release_with({"MAINTAINERS": entry, f"{demo}/Makefile": "# lib.mk\n", f"{demo}/a.sh": ":"})
    bed.series("mine", bed.bug(bug))

    result = review(bed, *only("selftests,tests,exercise"), status=0 if ran else 1)

    assert list(checks(result)) == ["exercise", *["selftests"] * ran]


def test_a_report_of_the_base_hides_no_later_one_and_fails_nothing(checked):
    in_base(checked, "cpus:warn")
    checked.series("mine", checked.bug("probes:other"))

    result = review(checked, *only("exercise"), status=1)

    [finding] = checks(result["patches"][0])["exercise"]["findings"]
    assert finding["text"].startswith("probes: WARNING: ")


def test_a_leak_fails_the_patch_and_names_the_job_whose_process_allocated_it(checked, monkeypatch):
    def find(guest):
        begun = re.search(r"(pid \d+,) memory", guest.machine.console.read_text())
        if not (begun and b"bug:leaks:memory" in guest.kernel.image.read_bytes()):
            return []
        leak = f'unreferenced object 0xa0 (size 8):\n  comm "sh", {begun[1]} jiffies 1\n'
        return leaks.in_both(*[f"{leak}  backtrace (crc 0):\n    lose+0x1/0x2\n"] * 2)

    monkeypatch.setattr(leaks, "find", find)
    checked.release_with({"Kconfig": 'config DEBUG_KMEMLEAK\n\tbool "Leaks"\n\n'})
    checked.series("mine", checked.bug("leaks:memory"), HARMLESS)

    result = review(checked, *only("exercise"), status=1)

    check = checks(result["patches"][0])["exercise"]
    headline, command = check["findings"][0]["text"].split("\n")[0], check["advice"]
    assert headline == "memory: kmemleak: memory that lose allocated has leaked"
    assert command.endswith('run --leaks "exercise load memory"')


def test_a_report_that_does_not_come_again_only_warns(checked):
    checked.series("mine", checked.bug("cpus:rare"))

    check = checks(review(checked, *only("exercise"), status=0))["exercise"]

    assert check["status"] == "warned"
    assert "but it did not come again" in check["findings"][0]["text"]


def test_a_clean_exercise_earns_no_tag_and_each_report_names_the_checkers(checked):
    checked.series("mine", HARMLESS)

    outcome = checked.invoke("review", *only("boot,exercise,lockdep"))
    result = review(checked, *only("boot,exercise,lockdep"), status=0)

    assert checks(result)["exercise"]["reason"].startswith("no new report came from: cpus, clocks")
    assert (result["verdict"], result["checkers"]) == ("passed", ["lockdep"])
    assert not result["tests_ran_added_code"]
    for text in (outcome.out, (checked.root / REPORTS / "index.html").read_text(), reply(checked)):
        assert "in QEMU on x86_64, with lockdep" in text


def test_a_review_is_not_green_where_lockdep_turns_off_on_the_base_too(checked):
    in_base(checked, "cpus:lock")
    checked.series("mine", HARMLESS)

    result = review(checked, *only("exercise,lockdep"), status=0)

    assert (result["verdict"], checks(result)["exercise"]["status"]) == ("warned", "passed")
    [finding] = checks(result)["lockdep"]["findings"]
    assert finding["text"].startswith("cpus in exercise: WARNING: possible circular")


def test_an_allowed_report_turns_lockdep_off_too(checked, monkeypatch):
    monkeypatch.setitem(fake_guest.PRINTED, "lock", LOCKDEP)
    checked.series("mine", checked.bug("boot:lock"))

    found = checks(review(checked, *only("boot,lockdep"), "--allow-report", "circular", status=0))

    assert (found["boot"]["status"], found["lockdep"]["status"]) == ("passed", "warned")


@pytest.mark.parametrize("script", ["exit 0", "echo Traceback; exit 1"])
def test_a_program_that_is_silent_or_crashes_is_not_run(checked, monkeypatch, script):
    with_program(monkeypatch, script)
    checked.series("mine", HARMLESS)

    check = checks(review(checked, *only("exercise"), status=1))["exercise"]

    assert (check["status"], check["at_fault"]) == ("not run", "host")


def test_code_that_the_kernel_lacks_is_not_exercised(checked):
    checked.series("mine", ["Add", ("kernel/unused.c", "", "int unused;\n")])

    assert "exercise" not in checks(review(checked, *only("exercise"), status=0))


def test_only_a_slow_kernel_gets_longer_deadlines_and_the_users_own_stay(tmp_path):
    kernel, settings = Kernel(tmp_path, "7.3.0", "", "x86_64"), VmSettings(run_timeout=5)

    def is_patient():
        words = parameters.of(kernel, settings, accel="tcg", root="vda", payload="vdb")
        return "watchdog_thresh=40" in words

    kernel.dot_config.write_text("CONFIG_UBSAN=y\n")
    assert (checkers.allowing_for(kernel, settings), is_patient()) == (settings, False)

    kernel.dot_config.write_text("CONFIG_KASAN=y\n")
    longer = checkers.allowing_for(kernel, settings)
    assert (longer.boot_timeout, longer.run_timeout, is_patient()) == (480, 5, True)
    assert checkers.allowing_for(kernel, longer) == longer


QDISC = """
#define NAME "mine"
static struct Qdisc_ops mine_ops __read_mostly = {
\t.id\t\t=\tNAME,
};
static DEVICE_ATTR_RW(level);
module_init(start);
"""
SUPER = """
static struct file_system_type type = {
\t.name\t\t= "vfat",
\t.fs_flags\t= FS_REQUIRES_DEV,
};
"""


@pytest.mark.parametrize(
    ("file", "actions", "options"),
    [
        ("net/sched/mine.c", ["qdisc mine", "named level"], []),
        ("fs/mine/part.c", ["filesystem vfat"], ["BLK_DEV_LOOP"]),
        ("drivers/bus/part.c", ["served i2c_stub", "reload i2c_stub"], ["I2C_STUB"] * 2),
        ("drivers/bus/chip.c", [], []),
    ],
)
def test_code_is_used_through_what_it_or_its_neighbours_register(file, actions, options):
    sources = {
        "net/sched/mine.c": QDISC,
        "net/sched/other.c": QDISC.replace('"mine"', '"other"'),
        "fs/mine/super.c": SUPER,
        "drivers/bus/core.c": "EXPORT_SYMBOL(i2c_add_adapter);\n",
        "drivers/bus/chip.c": "module_i2c_driver(chip);\n",
    }

    def files_with(_, pattern, glob):
        wanted = re.compile(pattern.replace("[[:space:]]", r"\s").replace("[{]", r"\{"), re.M)
        return [name for name in fnmatch.filter(sources, glob) if wanted.search(sources[name])]

    repo = SimpleNamespace(read=lambda _, name: sources.get(name, ""), files_with=files_with)

    uses = interfaces.uses(SimpleNamespace(repo=repo, id=""), file)

    assert [use.action for use in uses] == actions
    assert [option for use in uses for option in use.options] == options


def test_an_added_tristate_is_a_module_unless_another_option_needs_it_built_in(checked):
    kconfig = (
        'config MODULE_UNLOAD\n\tbool "Unload"\n\nconfig LEAF\n\ttristate "Leaf"\n\n'
        'config CORE\n\ttristate "Core"\n\nconfig USER\n\tbool "User"\n\tdepends on CORE=y\n\n'
    )
    names = "leaf", "core", "user"
    makefile = "".join(f"obj-$(CONFIG_{name.upper()}) += {name}.o\n" for name in names)
    sources = {f"kernel/{name}.c": "" for name in names}
    checked.release_with({"Kconfig": kconfig, "kernel/Makefile": makefile, **sources})
    checked.write("kernel-config/common.config", "CONFIG_MODULES=y\nCONFIG_MODULE_UNLOAD=y\n")
    checked.series("mine", ["Add", *((f"kernel/{name}.c", "", f"int {name};\n") for name in names)])

    plan = json.loads(checked.invoke("review", "--series", "mine", "--plan", "--json").out)

    assert sorted(plan["options"]) == ["CONFIG_CORE=y", "CONFIG_LEAF=m", "CONFIG_USER=y"]
