"""What programs rely on: the Python API, review.json, the names of checks, and the wheel."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from reviews import review

import patchbed
from patchbed.reviews import check
from patchbed.tasks import collection
from patchbed.workspace import Workspace

ROOT = Path(__file__).parents[2]
RAISE = "Raise the answer", ("kernel/answer.h", "1", "2")
RELEASED_CHECKS = {
    *("applies", "build", "checkpatch", "W=1", "sparse", "clang", "32-bit", "module", "UAPI"),
    *("sign-off", "Cc", "bpf headers", "bpf docs", "bpf numbers", "Fixes", "kernel-doc"),
    *("shellcheck", "selftest listed", "coverage", "mutation", "base", "prerequisites", "boot"),
    *("kunit", "selftests", "tests", "range-diff"),
}
RELEASED_KEYS = {
    "review": "verdict series version subject message_id base remark patches checks tests tested_on"
    " range_diff previous_version tests_ran_added_code base_tree",
    "patch": "number subject author message diff checks coverage",
    "check": "name status reason findings at_fault advice",
    "finding": "text file line",
    "test": "name before after guard meaning",
    "base_tree": "version commit series declared_commit",
}
# The installed command, with the fake guest.
INSTALLED = """
import fake_guest, pytest, patchbed.__main__, patchbed.workspace
assert patchbed.workspace.INSTALLED
fake_guest.install(pytest.MonkeyPatch())
patchbed.__main__.main()
"""


def test_every_export_and_check_and_flag_of_review_is_documented(tmp_path):
    api, manual = ((ROOT / f"docs/{name}.md").read_text() for name in ("api", "review"))
    names = {*check.available(Workspace(tmp_path)), check.READ}
    flags = {f"--{flag.names[0]}" for flag in collection(tmp_path)["review"].get_arguments()}
    documented = {*re.findall(r"--[a-z-]+", manual.replace("--no-", "--"))}

    assert all(getattr(patchbed, name).__name__ == name for name in patchbed.__all__)
    assert [name for name in patchbed.__all__ if not re.search(rf"`{name}\b", api)] == []
    assert [name for name in names if f"`{name}`" not in manual] == []
    assert (flags - documented, RELEASED_CHECKS - names) == (set(), set())


def test_the_json_keeps_its_keys_and_each_is_documented(box):
    box.series("mine", ["Add", ("kernel/main.c", "\treturn 0;", "\tint idle;\n\treturn 0;")])
    test = "import pytest\n@pytest.mark.series('mine')\ndef test_it(vm): vm.run('true')\n"
    box.write("tests/guest/test_it.py", test)

    result = review(box, "--series", "mine", "--checks", "W=1,boot,tests", status=0)

    [patch], [test], row = result["patches"], result["tests"], result["patches"][0]["checks"][1]
    parts = result, patch, row, row["findings"][0], test, result["base_tree"]
    manual = (ROOT / "docs/review.md").read_text()
    for keys, part in zip(RELEASED_KEYS.values(), parts, strict=True):
        assert part.keys() >= {*keys.split()}
        assert [key for key in part if f"`{key}`" not in manual] == []
    assert (result["format"], result["verdict"]) == (1, "warned")
    assert subprocess.run(result["kernel"]).returncode == 1


def test_a_script_builds_runs_and_reviews(box, tmp_path, monkeypatch):
    box.series("mine", RAISE)
    box.write("invoke.yaml", "build:\n  config: [CONFIG_MODULES=y]\n")
    monkeypatch.chdir(tmp_path)
    there = {"workspace": box.root}

    kernel = patchbed.build(series=["mine"], config="CONFIG_FPROBE=y", **there)
    good = patchbed.run("echo hello", **there)
    bad = patchbed.run("provoke warn", kernel, **there)
    result = patchbed.review("mine", checks=["boot", "suite"], suite="smoke", **there)

    assert subprocess.run(kernel.image).returncode == 2
    assert {"CONFIG_MODULES=y", "CONFIG_FPROBE=y"} < {*kernel.dot_config.read_text().split()}
    assert (good.worst.outcome, good.tests[0].log) == (patchbed.Outcome.PASSED, "hello\n")
    assert bad.worst.outcome is patchbed.Outcome.KERNEL_REPORT
    assert (result.ok, [one.name for one in result.checks]) == (True, ["boot", "suite"])
    assert box.capfd.readouterr().out == ""
    with pytest.raises(patchbed.Error, match="unknown setting 'bsae'"):
        patchbed.review("mine", bsae="6.1", **there)


def test_in_a_kernel_checkout_a_script_takes_that_tree(box, monkeypatch):
    box.commit()
    box.replace(box.linux / "kernel/answer.h", "1", "7")
    box.commit()
    (box.linux / ".patchbed").mkdir()
    (box.root / "kernel-config").rename(box.linux / ".patchbed/kernel-config")
    monkeypatch.chdir(box.linux / "kernel")

    kernel = patchbed.build()
    result = patchbed.review(range="HEAD~..", checks="build", allow_report="known")

    assert subprocess.run(kernel.image).returncode == 7
    assert (result.verdict, "+#define ANSWER 7" in result.patches[0].diff) == ("passed", True)
    assert box.git("status", "--porcelain") == ""


def test_the_wheel_has_every_file_and_runs_the_examples(box, tmp_path, monkeypatch):
    build = sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        for member in wheel.infolist():  # As pip does, keep each file's mode.
            Path(wheel.extract(member, tmp_path / "site")).chmod(member.external_attr >> 16)
    for folder, there in ("patchbed", "patchbed"), ("templates", "patchbed/shipped/templates"):
        files = (path for path in (ROOT / folder).rglob("*") if "__pycache__" not in path.parts)
        names = [path.relative_to(ROOT / folder) for path in files]
        assert [name for name in names if not (tmp_path / "site" / there / name).exists()] == []
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")

    def installed(*words):
        done = subprocess.run(
            [sys.executable, "-c", INSTALLED, *words], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    export = "#define EXPORT_SYMBOL(name)\nEXPORT_SYMBOL(first);\n"
    box.series("mine", ["Export", ("kernel/main.c", "", export)])
    words = "review", "--series", "mine", "--suite", "clocks", "--checks", "exports,suite"

    assert {"checks/exports.py", "suites/clocks.py"} < {*installed("init").split()}
    assert "it adds an export" in installed(*words, "--plan")
    result = json.loads(installed(*words, "--json"))
    assert result["patches"][0]["checks"][1]["findings"] == [
        {"text": "consider EXPORT_SYMBOL_GPL", "file": "kernel/main.c", "line": 2, "detail": ""}
    ]
    assert result["checks"][0]["reason"] == "clocks: 2 passed"
