import pytest

from patchbed.kbuild import selection
from patchbed.workspace import Workspace


def test_a_variable_reaches_the_compiler_and_gives_another_kernel(box):
    box.replace(box.linux / "kernel/answer.h", "1", "MINE")
    # Unlike kbuild, the fake Makefile does not notice that a command has changed.
    box.replace(box.linux / "Makefile", "kernel/answer.h $(wildcard", "prepare $(wildcard")
    box.release("6.12")

    assert [box.answer("--make", f"KCFLAGS=-DMINE={n}") for n in (7, 8, 7)] == [7, 8, 7]
    assert selection.selected(Workspace(box.root)).flags[-2:] == ("--make", "KCFLAGS=-DMINE=7")


def test_a_new_version_of_the_users_compiler_gives_another_kernel(box, tmp_path):
    compiler = tmp_path / "cc"
    box.replace(box.linux / "kernel/answer.h", "1", "MINE")
    box.release("6.12")

    for version in 3, 4:
        compiler.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && exec echo {version}\n'
            f'exec gcc -DMINE={version} "$@"\n'
        )
        compiler.chmod(0o755)
        assert box.answer("--make", f"CC={compiler}") == version


def test_warnings_are_counted_and_none_drops_the_setting(box):
    box.replace(box.linux / "kernel/main.c", "", "static int unused;\n")
    box.release("6.12")
    box.write("invoke.yaml", "build:\n  make: W=1\n")

    assert "compiler warnings: 1 " in box.invoke("build").err
    box.build("--make", "none")
    assert selection.selected(Workspace(box.root)).variables == ()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clean", "takes NAME=value"),
        ("--eval=x", "takes NAME=value"),
        ("O=/tmp", "builds in its cache"),
        ("CONFIG_MODULES=y", "use --config"),
        ("CC=ccache gcc", "name one program"),
    ],
)
def test_what_is_refused(box, text, cause):
    assert cause in box.refuses("build", f"--make={text}")
