"""What an untrusted tree can reach, in its build and in the tools that read its files."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest
from reviews import CLEAN, checks, review

from patchbed import sandbox
from patchbed.kbuild import bpf, debugging, selection, symbols
from patchbed.kbuild.builder import Builder
from patchbed.trust import Trust
from patchbed.workspace import Workspace


def running(box, name, command, *, imported=True):
    """A series whose Makefile runs a command whenever it is read."""
    box.series(name, ["Run", ("Makefile", "\nallnoconfig", f"\n$(shell {command})\nallnoconfig")])
    box.write(f"patches/{name}/series.toml", f"imported = {str(imported).lower()}")


def refusing(condition):
    """For running(): stop the build if a shell condition holds."""
    return f"true)$(if $(shell {condition} && echo yes),$(error REACHED)"


@pytest.mark.parametrize("target", ["{home}/canary", "kernel/canary", "$(CCACHE_DIR)/canary"])
def test_it_cannot_write_outside_its_objects(box, tmp_path, target):
    box.build("--series", "none")
    running(box, "theirs", f"touch {target.format(home=tmp_path)}")

    box.build("--series", "theirs")
    assert not list(tmp_path.rglob("canary"))

    box.build("--series", "theirs", "--no-sandbox")
    assert list(tmp_path.rglob("canary"))


def test_it_sees_neither_the_home_folder_nor_the_network(box, tmp_path):
    (tmp_path / "secret").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"bash -c ': </dev/tcp/127.0.0.1/{server.getsockname()[1]}' 2>/dev/null"
        for name, condition in ("file", f"test -e {tmp_path}/secret"), ("port", connect):
            running(box, name, refusing(condition))
            assert "REACHED" in box.invoke("build", "--series", name, "--no-sandbox").err
            box.build("--series", name)


def test_what_it_writes_serves_no_other_series(box):
    box.build("--series", "none")
    running(box, "first", "touch $(O)/poison")
    running(box, "second", refusing("test -e $(O)/poison"))
    running(box, "trusted", "true)$(shell " + refusing("test -e $(O)/poison"), imported=False)

    for name in ("first", "second", "first", "trusted"):
        box.build("--series", name)


def test_a_kernel_that_it_built_is_not_the_base_even_if_the_trees_are_equal(box):
    there, back = ("kernel/answer.h", "1", "2"), ("kernel/answer.h", "2", "1")
    box.series("theirs", ["There", there], ["Back", back])
    box.write("patches/theirs/series.toml", "imported = true")

    assert box.build("--series", "theirs")["kernel"] != box.build("--series", "none")["kernel"]


@pytest.mark.parametrize("name", [".config", "config.notes", "System.map"])
def test_we_follow_no_link_that_it_lays(box, tmp_path, name):
    (tmp_path / "precious").write_text("mine")
    lay = f"ln -sf {tmp_path}/precious $(O)/{name}"
    change = ("Makefile", "alldefconfig:\n", f"alldefconfig:\n\t@{lay}\n")
    if name == "System.map":
        change = ("Makefile", "kernel.release\n", f"kernel.release\n\t@{lay}\n")
    box.series("theirs", ["Link", change])
    box.write("patches/theirs/series.toml", "imported = true")

    outcome = box.invoke("build", "--series", "theirs")

    assert outcome.status == 0 or "is not a file within its tree" in outcome.err
    assert (tmp_path / "precious").read_text() == "mine"


@pytest.mark.parametrize("path", ["../escaped", ".git/hooks/escaped", ".obj-x86_64-gcc/escaped"])
def test_a_patch_cannot_write_outside_the_source(box, tmp_path, path):
    diff = f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+text\n"
    box.write("patches/theirs/0001.patch", f"Subject: Escape\n\n---\n{diff}")

    box.refuses("build", "--series", "theirs")
    assert not list(tmp_path.rglob("escaped"))


def test_without_bubblewrap_it_takes_a_flag(box, tmp_path, monkeypatch):
    running(box, "theirs", "true")
    broken = box.write("bin/bwrap", f"#!{sys.executable}\nraise SystemExit('no namespaces')\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", f"{broken.parent}{os.pathsep}{os.environ['PATH']}")

    outcome = box.invoke("build", "--series", "theirs")

    assert outcome.status == 3
    assert "no namespaces" in outcome.err
    assert "--no-sandbox" in outcome.err
    assert box.answer("--series", "theirs", "--no-sandbox") == 1


def selected(box):
    return selection.selected(Workspace(box.root))


def test_the_flag_confines_a_tree_that_would_be_trusted(box, tmp_path):
    box.replace(box.linux / "Makefile", "", f"$(shell touch {tmp_path}/canary)\n")

    confined = box.build("--source", box.linux, "--sandbox")["kernel"]

    kernel = selected(box)
    again = Builder(tmp_path / "log").build(kernel.target, kernel.tree)
    assert not (tmp_path / "canary").exists()
    assert (kernel.trust.sandboxed, kernel.flags[-1]) == (True, "--sandbox")
    assert again.path == kernel.path

    assert box.build("--source", box.linux)["kernel"] != confined
    assert (tmp_path / "canary").exists()
    assert not selected(box).trust.sandboxed


def test_with_the_flag_what_one_series_writes_serves_no_other(box):
    running(box, "first", "touch $(O)/poison", imported=False)
    running(box, "second", refusing("test -e $(O)/poison"), imported=False)

    for name in ("first", "second"):
        box.build("--series", name, "--sandbox")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("how", ["link", "wrapper", "LD_LIBRARY_PATH"])
def test_it_gets_the_users_own_tools_but_not_the_files_around_them(box, tmp_path, monkeypatch, how):
    built, on_path = tmp_path / "src/pahole", tmp_path / ".local/bin"
    private = [built / "notes", on_path / "backup", tmp_path / ".local/share/keyrings"]
    for path in private:
        script(path, "")
    (built / "lib.c").write_text('char *version = "v9.99";')
    (built / "main.c").write_text("extern char *version; int main() { __builtin_puts(version); }")
    rpath = "" if how == "LD_LIBRARY_PATH" else "-Wl,-rpath,'$ORIGIN'"
    make = f"gcc -shared -fPIC lib.c -o libown.so && gcc main.c -L. -lown {rpath} -o pahole"
    subprocess.run(make, shell=True, cwd=built, check=True)
    if how == "wrapper":
        script(on_path / "pahole", f'exec {built}/pahole "$@"')
    else:
        (on_path / "pahole").symlink_to("../../src/pahole/pahole")
    if how == "LD_LIBRARY_PATH":
        monkeypatch.setenv(how, str(built))
    monkeypatch.setenv("PATH", f"{on_path}:{os.environ['PATH']}")
    look = "; ".join(f"test -e {path} && echo SEEN" for path in private)
    running(box, "theirs", f"(pahole --version; {look}) >&2")

    box.build("--series", "theirs")

    log = (box.root / "build/build.log").read_text()
    assert ("v9.99" in log, "SEEN" in log) == (True, False)


def test_a_tool_that_cannot_work_there_is_not_swapped_for_another(box, tmp_path, monkeypatch):
    script(tmp_path / "bin/pahole", f'cat ~/version 2>/dev/null || {shutil.which("pahole")} "$@"')
    (tmp_path / "version").write_text("v9.99\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    running(box, "theirs", "true")

    outcome = box.invoke("build", "--series", "theirs")

    assert outcome.status == 3
    assert f"{tmp_path}/bin/pahole does not work the same in the sandbox" in outcome.err


@pytest.mark.parametrize("confined", [False, True])
def test_its_bpf_headers_reach_only_the_files_of_the_program(box, tmp_path, monkeypatch, confined):
    beside, elsewhere = box.write("tests/private", '"beside"'), tmp_path / "private"
    elsewhere.write_text('"elsewhere"')
    (theirs := tmp_path / "headers").mkdir()
    (theirs / "vmlinux.h").write_text(
        "#define THEIRS(x) x\n"
        + "".join(
            f'#if __has_include("{path}")\nchar found_{number}[] = "REACHED";\n#endif\n'
            for number, path in enumerate([beside, elsewhere])
        )
    )
    monkeypatch.setattr(bpf, "headers", lambda _: theirs)
    own = {name: f"own_{name}" for name in ("near", "far", "absolute", "named", "conditional")}
    for name, path in {
        "near": "tests/near.h",
        "far": "other folder/far.h",
        "absolute": "absolute.h",
        "named": "tests/named.h",
        "conditional": "tests/conditional.h",
    }.items():
        box.write(path, f"int {own[name]};\r\n")
    (box.root / "tests/link").symlink_to("../other folder")
    source = box.write(
        "tests/it.bpf.c",
        f"""#include <vmlinux.h>
        #include "near.h"
        #include "../tests/link/far.h"
        #include "{box.root}/absolute.h"
        #include NAMED
        #if THEIRS(1)
        #include "conditional.h"
        #endif
        /*
        #include "private"
        */""",
    )
    box.build("--sandbox" if confined else "--no-sandbox")

    code = bpf.compile_object(selected(box), source, {"NAMED": '"named.h"'}).read_bytes()

    assert [name for name in own.values() if name.encode() not in code] == []
    assert (b"REACHED" in code) == (not confined)


@pytest.mark.parametrize("confined", [False, True])
def test_gdb_shows_no_file_of_the_host_as_its_source(box, tmp_path, confined):
    (tmp_path / "private").write_text("my secret\n")
    box.replace(box.linux / "Makefile", "$(CC) ", "$(CC) -g ")
    (box.linux / "kernel/main.c").write_text(f'#line 1 "{tmp_path}/private"\nint main() {{}}\n')
    box.build("--source", box.linux, "--sandbox" if confined else "--no-sandbox")
    kernel, stub = selected(box), box.write("gdb", "")

    gdb = ["gdb", "--batch", "-ex=info line main", "-ex=list main", kernel.vmlinux]
    shown = subprocess.run(debugging.command_line(kernel, gdb, stub), capture_output=True).stdout

    assert b"Line 1 of" in shown
    assert (b"my secret" in shown) == (not confined)
    main = symbols.annotate("RIP: main+0x0/0x10", kernel)
    assert main.endswith(":1)")


def test_a_tool_that_reads_its_files_sees_only_those(tmp_path):
    for name in ("theirs/notes", "private"):
        script(tmp_path / name, "")
    look = ["find", tmp_path, "-type", "f"]

    seen = sandbox.run_script(look, cwd=tmp_path / "theirs", trust=Trust(strangers=("theirs",)))

    assert seen == f"{tmp_path}/theirs/notes\n"


def test_a_series_that_needs_other_tools_leaves_the_users_objects_alone(box, tmp_path, monkeypatch):
    box.build("--series", "none")
    (mine,) = tmp_path.glob("cache/patchbed/sources/*/linux/.obj*/kernel/main.o")
    made = mine.stat().st_mtime_ns
    script(tmp_path / "bin/pahole", "echo v9.99")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    running(box, "theirs", "true")

    box.build("--series", "theirs")

    assert mine.stat().st_mtime_ns == made


@pytest.mark.parametrize("origin", ["--series mine", "--mail patches/mine"])
def test_the_users_environment_does_not_reach_the_trees_scripts(box, tmp_path, monkeypatch, origin):
    tells = 'print "leak" if $ENV{KBUILD_OUTPUT} or -e "$ENV{HOME}/.checkpatch.conf";'
    box.release_with({"scripts/checkpatch.pl": tells + CLEAN})
    box.series("mine", ["Raise", ("kernel/answer.h", "1", "2")])
    (tmp_path / ".checkpatch.conf").write_text("--show-types\n")
    monkeypatch.setenv("KBUILD_OUTPUT", str(tmp_path))
    monkeypatch.setenv("LC_TIME", "xx_XX.UTF-8")
    monkeypatch.delenv("LC_ALL", raising=False)

    (patch,) = review(box, *origin.split(), status=0)["patches"]

    assert checks(patch)["checkpatch"]["status"] == "passed"


MODULES = """
modules:
\t@$(if $(M),cd $(M) && $(CC) -MMD -MF .driver.o.d -c driver.c -o driver.ko)
"""


@pytest.mark.parametrize("flag", [(), ("--sandbox",)])
def test_it_sees_nothing_that_an_earlier_command_left(box, tmp_path, monkeypatch, flag):
    monkeypatch.setenv("CCACHE_NOCOMPRESS", "1")
    monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime")
    box.replace(box.linux / "Makefile", "\nmodules:\n", MODULES)
    box.replace(box.linux / "Kconfig", "", 'config NAME\n\tstring "Name"\n\n')
    box.release("6.12")
    box.write("kernel-config/common.config", "CONFIG_MODULES=y\n")
    secret = 'char secret[] = "private-%s";\nint main() { return 0; }\n'
    box.series("mine", ["Embargoed", ("kernel/main.c", "", 'char fix[] = "private-fix";\n')])
    box.write("driver/Kbuild", "obj-m += driver.o\n")
    box.write("driver/driver.c", secret % "module")
    box.write("repro.c", secret % "reproducer")
    running(box, "earlier", "true")
    own_code = "run", "--module", "driver", "--compile", "repro.c", "true"
    for series in "mine", "earlier":
        box.build("--series", series, "--config", 'CONFIG_NAME="private-option"')
        assert box.invoke(*own_code).status == 0
    running(box, "theirs", f"grep -rhaos 'private-[a-z][a-z]*' {tmp_path} >&2")

    box.build("--series", "theirs", *flag, "--config", 'CONFIG_CMDLINE="private-control"')

    seen = set(re.findall(r"(?m)^private-\w+", (box.root / "build/build.log").read_text()))
    assert seen == {"private-control"}


def test_it_starts_from_the_objects_of_its_base(box):
    box.series("theirs", ["Run", ("kernel/Makefile", "", "$(shell ls $(O)/kernel >&2)\n")])
    box.write("patches/theirs/series.toml", "imported = true")

    box.build("--series", "theirs")

    assert "\nmain.o\n" in (box.root / "build/build.log").read_text()


def test_with_the_flag_what_one_branch_writes_serves_no_other(box):
    box.commit()
    for branch, line in ("first", "touch $(O)/poison"), ("second", refusing("test -e $(O)/poison")):
        box.git("checkout", "-qb", branch)
        (box.linux / "kernel/Makefile").write_text(f"$(shell {line})\n")
        box.commit()

        box.build("--source", box.linux, "--sandbox")
