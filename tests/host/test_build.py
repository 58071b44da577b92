import json
import os
import shutil
import subprocess

import pytest

from patchbed.errors import HostError
from patchbed.kbuild import selection
from patchbed.kbuild.make import BuildFailed, Make, first_error
from patchbed.reviews.compiling import diagnostics
from patchbed.trust import USER
from patchbed.workspace import Workspace


def test_status_before_and_after_a_build(box):
    assert '"kernel": null' in box.invoke("status", "--json").out

    status = box.build()

    expected = {
        "base": "6.12",
        "arch": "x86_64",
        "series": [],
        "running": False,
        "accel": None,
        "pmu": None,
    }
    assert status.items() >= expected.items()
    assert status["build_id"] in subprocess.check_output(
        ["readelf", "-n", status["kernel"]], text=True
    )


def test_the_same_content_compiles_nothing_wherever_it_comes_from(box):
    box.build()
    assert box.invoke("clean").status == 0
    assert not (box.root / "build").exists()

    outcome = box.invoke("build", "--source", box.linux)

    assert (outcome.status, "compiling" in outcome.err) == (0, False)


def test_another_pahole_is_another_kernel(box, tmp_path, monkeypatch):
    first = box.build()["kernel"]
    (tmp_path / "pahole").write_text("#!/bin/sh\necho v9.99\n")
    (tmp_path / "pahole").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    assert box.build()["kernel"] != first
    assert "CC      kernel/main.o" not in (box.root / "build/build.log").read_text()


@pytest.mark.parametrize(("wanted", "rustc"), [("y", "rustc"), ("n", "no-rustc")])
def test_only_a_kernel_with_rust_learns_of_rustc(box, wanted, rustc):
    with (box.linux / "Kconfig").open("a") as file:
        file.write('\nconfig RUST\n\tbool "Rust"\n')
    with (box.linux / "Makefile").open("a") as file:
        file.write("RUSTC = rustc\n$(info asking $(RUSTC).)\n")

    box.build("--source", box.linux, "--config", f"CONFIG_RUST={wanted}")

    assert f"asking {rustc}." in (box.root / "build/build.log").read_text()


def test_the_cache_is_safe_to_delete(box, tmp_path):
    box.build()
    shutil.rmtree(tmp_path / "cache")

    assert "no longer whole in the cache" in box.refuses("boot")
    assert box.answer() == 1


def test_a_failure_shows_the_first_error_and_the_log(box):
    (box.linux / "kernel/answer.h").write_text("#define ANSWER undeclared\n")

    outcome = box.invoke("build", "--source", box.linux)

    assert outcome.status == 3
    assert "kernel/answer.h:1:16: error: 'undeclared' undeclared" in outcome.err
    assert f"Log: {box.root}/build/build.log" in outcome.err


@pytest.mark.parametrize(
    "cause",
    [
        "Killed",
        "ld: kernel/a.o: in function `f':\na.c:3: undefined reference to `g'",
        "/bin/sh: 1: lz4: not found",
        "make[2]: *** No rule to make target 'x.o', needed by 'built-in.a'.  Stop.",
    ],
)
def test_the_first_error_is_not_its_echo(cause):
    before = ["  CC      kernel/trace/error_report-traces.o", "  BTF     .tmp_vmlinux1.btf.o"]
    after = ["  LD      vmlinux", "FAILED: load BTF from vmlinux", "make: *** [all] Error 2"]

    assert first_error([*before, *cause.splitlines(), *after]) == cause


@pytest.mark.parametrize("depth", [1, 2, 3, 9])
def test_an_error_under_nested_macros_is_placed_at_their_use(tmp_path, depth):
    macros = [f"#define M{n + 1} (M{n})" for n in range(depth)]
    (tmp_path / "a.h").write_text("\n".join(["#define M0 undeclared", *macros, ""]))
    (tmp_path / "a.c").write_text(f'#include "a.h"\nint a = M{depth};\nint b = later;\n')
    printed = subprocess.run(["gcc", "-c", "a.c"], cwd=tmp_path, capture_output=True, text=True)

    error = first_error(printed.stderr.splitlines())

    found = diagnostics.first_error(error)
    assert (found.file, found.line) == ("a.c", 2)
    assert error.count(f"int a = M{depth};") == 1


@pytest.mark.parametrize(
    ("recipe", "failure"),
    [
        ("echo 'a.c:1:1: error: no'; false", BuildFailed),
        ("echo 'a.c:1:1: error: no'; echo '    1 | puts(\"Killed\")'; false", BuildFailed),
        ("echo 'gcc: fatal error: Killed signal terminated program cc1'; false", HostError),
        ("echo 'ld: final link failed: No space left on device'; false", HostError),
        ("kill -KILL $$PPID", HostError),
    ],
)
def test_a_fault_of_the_tree_is_told_from_one_of_the_host(tmp_path, recipe, failure):
    (tmp_path / "Makefile").write_text(f"all:\n\t@{recipe}\n")

    with pytest.raises((BuildFailed, HostError)) as raised:
        Make("kernel", tmp_path, 1, tmp_path / "log", USER).run()

    assert raised.type is failure
    assert isinstance(raised.value, HostError) == (failure is HostError)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("kernel/main.c", "", "not C\n", "the kernel build failed"),
        ("kernel/answer.h", "1", "3", "Nothing was applied"),
        ("Kconfig", "config MODULES", "config RENAMED", "Kconfig did not grant"),
    ],
)
def test_a_failed_build_leaves_no_kernel_selected(box, file, old, new, cause):
    box.series("mine", ["Raise the answer", ("kernel/answer.h", "1", "2")])
    flags = "--source", str(box.linux), "--series", "mine", "--config", "CONFIG_MODULES=y"
    box.build(*flags)
    box.replace(box.linux / file, old, new)

    assert box.invoke("build", *flags).status in (2, 3)

    assert json.loads(box.invoke("status", "--json").out)["kernel"] is None
    message = box.refuses("run", "true")
    assert "the last build failed" in message
    assert cause in message
    request = selection.last_request(Workspace(box.root))
    assert (request.flags, request.folders) == (flags, [box.linux])


def test_flags_empty_the_settings_and_are_kept_to_do_so_again(box):
    box.write("kernel-config/profiles/big.config", "CONFIG_MODULES=y\n")
    box.write("invoke.yaml", "build: {profile: big, llvm: true, config: [CONFIG_PRINTK=n]}")
    flags = "--base", "6.12.0", "--profile", "none", "--config", "none", "--no-llvm", "--no-sandbox"

    assert {"# CONFIG_MODULES is not set", "CONFIG_PRINTK=y"} <= set(box.config(*flags))
    assert selection.selected(Workspace(box.root)).flags == flags
