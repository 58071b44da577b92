"""The `patchbed` command, and what a wheel must bring along for it."""

import subprocess
import sys
import tomllib
from pathlib import Path

from patchbed import tasks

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
