"""Each check's tool is broken in turn, and no such review exits with 0."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import fake_guest
import pytest
from reviews import CLEAN, only, review

from patchbed import doctor, process
from patchbed.guest import machine
from patchbed.reviews import check
from patchbed.workspace import Workspace

CLANG, QEMU = doctor.clang().name, "qemu"
BPF_HEADER, UAPI_HEADER = "include/uapi/linux/bpf.h", "include/uapi/linux/a.h"


@dataclass(frozen=True)
class Row:
    tool: str
    checks: tuple[str, ...]
    when: str = "*"  # a shell pattern for the arguments with which the tool is broken
    flags: tuple[str, ...] = ()


TABLE = [
    Row("perl", ("checkpatch", "Cc", "kernel-doc")),
    Row("python3", ("bpf docs", "kernel-doc")),
    Row("shellcheck", ("shellcheck",)),
    Row("bash", ("shellcheck",)),
    Row("git", ("applies",), "*apply*"),
    Row("git", ("Fixes",), "*' show --no-patch'*"),
    Row("git", ("range-diff",), "*' range-diff '*"),
    Row("gcc", ("base", "build", "warnings"), "*' -c '*"),
    Row("make", ("W=1",), "*W=1*"),
    Row("make", ("clang", "32-bit", "module", "options", "architectures", "link"), "*--dry-run*"),
    Row("make", ("Kconfig",), "*/again*"),
    Row("nm", ("link",), "--debug-syms*"),
    Row(CLANG, ("clang",)),
    Row("sparse", ("sparse",)),
    Row("abidiff", ("UAPI",)),
    Row(QEMU, ("boot", "kunit", "selftests", "tests", "suite"), flags=("--suite", "trivial")),
    Row(QEMU, ("reproducer",), flags=("--cmd", 'grep -q feature "$GUEST/bugs"')),
    Row("gcov", ("coverage", "mutation"), flags=("--mutate", "--checks", "tests")),
]
WITHOUT_TOOLS = {"prerequisites", "sign-off", "bpf headers", "bpf numbers", "selftest listed"}
WITHOUT_TOOLS |= {"doc references", "lockdep"}
# The tests of other files, of programs and of the exercise break the tools of these.
ELSEWHERE = {
    *("ABI docs", "awk", "MAINTAINERS", "Perl", "Python", "YAML", "coccinelle", "Sphinx"),
    *("dt_binding_check", "dtbs_check", "tools", "scripts", "samples", "rust", "rustfmt"),
    "exercise",
}
BREAKAGES = {
    "missing": "",
    "crashing": "kill -SEGV $$",
    "silent": "exit 0",
    # The first is for the clock of a fake guest, and the second for `waited_long_enough`.
    "endless": 'touch history/hung "{mark}" 2>/dev/null; exec sleep 600',
}

CHECK_UAPI = """\
if $ABIDIFF old.so new.so; then echo "All 1 UAPI headers appear to be backwards compatible"; fi
"""
# The hosts of these tests need not have the real one.
ABIDIFF = """\
case $1 in --version) echo "abidiff: 2.4.0" ;; /nonexistent) echo "file $1 does not exist" ;; esac
"""
MAKEFILE = """\
obj-$(CONFIG_A) += ring.o
obj-$(CONFIG_KUNIT) += ring_test.o
real-obj-m = $(addprefix $(O)/kernel/,$(obj-m))
override CC += -ftest-coverage
"""
TREE = {
    "scripts/checkpatch.pl": CLEAN,
    "scripts/get_maintainer.pl": "print 'Ann <ann@example.org>';\n",
    "scripts/kernel-doc": "#!/bin/sh\n",
    "scripts/bpf_doc.py": "print('helpers')\n",
    "scripts/check-uapi.sh": CHECK_UAPI,
    "scripts/Makefile.clang": "\n",
    "arch/x86/Kconfig": 'config 64BIT\n\tbool "64"\n',
    "arch/s390/Kconfig": "\n",
    "Kconfig": 'config A\n\ttristate "A"\nconfig KUNIT\n\tbool "K"\n',
    "kernel/Makefile": MAKEFILE,
    "kernel/ring.c": "/** a - Count. */\nint a(void);\nint a(void)\n{\n\treturn 1;\n}\n",
    "kernel/ring_test.c": "#define kunit_test_suite(name)\nkunit_test_suite(ring)\n",
    "MAINTAINERS": "ALL\nF:\tkernel/\nF:\ttools/testing/selftests/demo/\n",
    "tools/testing/selftests/demo/Makefile": "# lib.mk\n",
    BPF_HEADER: "\tFN(unspec)\n",
    UAPI_HEADER: "#define A 1\n",
}
CODE = "kernel/ring.c", "return 1", "return 2"
CHANGES = {  # by check, if CODE will not do
    "bpf docs": [CODE, (BPF_HEADER, "", "/* More. */\n")],
    "Kconfig": [("Kconfig", "", "# More.\n")],
    "shellcheck": [("scripts/a.sh", "", "#!/bin/sh\ntrue\n")],
    "UAPI": [(UAPI_HEADER, "", "#define B 1\n")],
    "selftests": [CODE, ("tools/testing/selftests/demo/second", "true", ":")],
}


def test_the_table_has_every_shipped_check_and_the_tools_that_it_names(tmp_path):
    shipped = check.available(Workspace(tmp_path))
    shipped = {name: one for name, one in shipped.items() if name not in ELSEWHERE}
    broken = {(name, row.tool) for row in TABLE for name in row.checks}

    assert sorted([*{name for name, _ in broken}, *WITHOUT_TOOLS]) == sorted(shipped)
    assert {(name, tool) for name, one in shipped.items() for tool in one.tools} <= broken


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The only directory on PATH. It has a link to each program of the host."""
    (folder := tmp_path / "bin").mkdir()
    found = (path for one in reversed(os.get_exec_path()) for path in Path(one).glob("*"))
    for name, path in {path.name: path for path in found}.items():
        (folder / name).symlink_to(path)
    write(tmp_path / "abidiff", ABIDIFF)
    write(folder / "abidiff", f'exec {tmp_path}/abidiff "$@"')
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def waited_long_enough(tmp_path, monkeypatch):
    """A file. The deadline of the running program passes as soon as that exists."""
    mark = tmp_path / "endless"

    def seconds(limits):
        if not mark.exists():
            return vars(limits)["seconds"]
        mark.unlink()
        return 0

    monkeypatch.setattr(process.Limits, "seconds", property(seconds), raising=False)
    return mark


def write(path, script):
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def arguments_for(row, bed, monkeypatch):
    """Make a series that each of the row's checks applies to."""
    for name, text in TREE.items():
        bed.replace(bed.linux / name, "", text)
    bed.replace(bed.linux / "scripts/conf.awk", '"string"', '"tristate"')
    (bed.linux / "scripts/kernel-doc").chmod(0o755)
    if "kunit" not in row.checks:
        (bed.linux / "kernel/ring_test.c").write_text("int no_test;\n")
    bed.commit()
    run = fake_guest.LocalConnection.run

    def with_no_counts(self, line, *more):
        return run(self, line.replace("/sys/kernel/debug/gcov", '"$GUEST"'), *more)

    monkeypatch.setattr(fake_guest.LocalConnection, "run", with_no_counts)

    changes = next((CHANGES[name] for name in row.checks if name in CHANGES), [CODE])
    changes = [*changes, bed.bug("never:feature")[1]] if "reproducer" in row.checks else changes
    patch = f'Mend\n\nFixes: {bed.git("rev-parse", "HEAD")[:12]} ("change")', *changes
    [mail] = bed.series("mine", patch).iterdir()
    words = [*only(",".join(row.checks)), "--source", bed.linux, *row.flags]
    if "range-diff" in row.checks:
        bed.series("mine/v1", patch)
        bed.write("patches/mine/series.toml", "version = 2")
    if "Cc" in row.checks:
        bed.replace(mail, "Subject: ", "To: ann@example.org\nSubject: ")
        words[:2] = "--mail", mail.rename(bed.root / "mail"), "--no-sandbox"
    return words


def statuses(result):
    return {
        one["name"]: one["status"]
        for part in (result, *result["patches"])
        for one in part["checks"]
    }


@pytest.mark.parametrize("row", TABLE, ids=lambda row: f"{row.tool} for {row.checks[0]}")
@pytest.mark.parametrize(
    "hows",
    [["crashing", "silent"], pytest.param(["missing", "endless"], marks=pytest.mark.long)],
    ids="-".join,
)
def test_no_check_passes_with_a_broken_tool(
    bed, programs, waited_long_enough, monkeypatch, row, hows
):
    words, program = arguments_for(row, bed, monkeypatch), programs / row.tool
    # It still tells its version, so that more than that must notice.
    real = shutil.move(program, programs.with_name("real")) if row.tool != QEMU else None
    real = real and (real.readlink() if real.is_symlink() else real)
    script = f'case "$*" in --version) ;; {row.when}) %s ;; esac\nexec {real} "$@"'
    if row.tool == QEMU:
        monkeypatch.setattr(machine, "command", lambda *_, **__: [str(program)])

    for how in hows:
        if breakage := BREAKAGES[how]:
            write(program, script % breakage.format(mark=waited_long_enough))
        outcome = bed.invoke("review", "--json", *words)

        assert outcome.status != 0, (how, outcome.err)
        assert "Traceback" not in outcome.err, how
        if (result := json.loads(outcome.out or "{}")).get("patches"):  # It got as far as a plan.
            found = statuses(result)
            expected = dict.fromkeys(row.checks, "not run")
            assert {name: found.get(name) for name in row.checks} == expected, (how, outcome.err)
            assert '"at_fault": "series"' not in outcome.out, (how, outcome.err)

    # The tool alone was the cause, and nothing of what it did has been kept.
    waited_long_enough.unlink(missing_ok=True)
    write(program, f'exec {real} "$@"')
    monkeypatch.setattr(machine, "command", fake_guest.qemu_command)
    review(bed, *words, "--skip", "kunit", status=0)  # The fake kernel has no KUnit.
