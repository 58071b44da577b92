"""The `patchbed` command, and what a wheel must bring along for it."""

import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from patchbed import tasks, workspace

ROOT = Path(__file__).parents[2]


def patchbed(*arguments, cwd):
    command = [sys.executable, "-m", "patchbed", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_init_makes_a_workspace_and_overwrites_nothing(box, tmp_path):
    (folder := tmp_path / "größe und raum").mkdir()
    assert "patches/read-value/series.toml" in patchbed("init", cwd=folder).stdout
    (folder / "invoke.yaml").write_text("build:\n  base: '5.99'\n")

    again = patchbed("init", cwd=folder)

    assert (again.returncode, "exists already" in again.stderr) == (2, True)
    assert "unknown base '5.99'" in patchbed("build", cwd=folder / "tests").stderr


def test_a_cache_path_that_kbuild_would_refuse_is_avoided(box, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "größe und raum"))
    monkeypatch.setattr("patchbed.cache.ELSEWHERE", tmp_path)

    assert Path(box.build()["kernel"]).relative_to(tmp_path).parts[0].startswith("patchbed-")


def test_completion_offers_tasks_and_flags(tmp_path):
    assert "selftests" in patchbed("--complete", "--", "patchbed", "", cwd=tmp_path).stdout
    assert "--llvm" in patchbed("--complete", "--", "patchbed", "build", "--", cwd=tmp_path).stdout


def test_every_flag_has_help(tmp_path):
    every = tasks.collection(tmp_path).tasks.values()

    assert [(t.name, a.name) for t in every for a in t.get_arguments() if not a.help] == []


def test_all_that_the_wheel_takes_is_there():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    names = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]

    assert [name for name in names if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "line",
    ["patchbed --help", "patchbed --version", "patchbed status", "invoke --list", "invoke -h run"],
)
def test_a_closed_pipe_gives_no_traceback(box, monkeypatch, line, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    reader, writer = os.pipe()
    os.close(reader)

    command = [sys.executable, "-m", *line.split()]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)

    os.close(writer)
    assert result.stderr == ""
    assert result.returncode in (-signal.SIGPIPE, 128 + signal.SIGPIPE)


@pytest.mark.parametrize("program", ["invoke", "patchbed"])
@pytest.mark.parametrize("as_module", [False, True])
def test_advice_names_the_command_that_was_typed(box, monkeypatch, program, as_module):
    monkeypatch.delenv(workspace.PROGRAM_VARIABLE, raising=False)
    script = Path(sys.executable).with_name(program)
    command = [sys.executable, "-m", program] if as_module else [script]

    result = subprocess.run([*command, "dmesg"], capture_output=True, text=True)

    assert result.stderr.endswith(f"Run: {program} boot\n")


@pytest.mark.parametrize("program", ["invoke", "patchbed"])
def test_a_child_gives_its_parents_advice(box, monkeypatch, program):
    monkeypatch.setattr(tasks, "PROGRAM", program)
    monkeypatch.setenv(workspace.PROGRAM_VARIABLE, "")
    tasks.collection(box.root)

    assert patchbed("dmesg", cwd=box.root).stderr.endswith(f"Run: {program} boot\n")
