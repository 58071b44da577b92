"""An imported series' code, at build time."""

import os
import socket
import sys

import pytest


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

    box.build("--series", "theirs", "--no-sandbox", "--config", "CONFIG_MODULES=y")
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


@pytest.mark.parametrize("name", [".config", "System.map"])
def test_we_follow_no_link_that_it_lays(box, tmp_path, name):
    (tmp_path / "precious").write_text("mine")
    lay = f"ln -sf {tmp_path}/precious $(O)/{name}"
    change = ("Makefile", "alldefconfig:\n", f"alldefconfig:\n\t@{lay}\n")
    if name == "System.map":
        change = ("Makefile", "kernel.release\n", f"kernel.release\n\t@{lay}\n")
    box.series("theirs", ["Link", change])
    box.write("patches/theirs/series.toml", "imported = true")

    assert "is not a file within its tree" in box.refuses("build", "--series", "theirs")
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
