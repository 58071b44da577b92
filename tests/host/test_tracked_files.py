"""What a kernel tree tracks, or a series adds, is never a setting, a workspace or a plug-in."""

import shlex
import shutil
import subprocess
import sys

import pytest
from test_checkout import answer, linux, put, set_answer  # noqa: F401 (linux is a fixture)

from patchbed import discovery, python
from patchbed.workspace import Workspace

pytestmark = pytest.mark.usefixtures("linux")
GUEST_TEST = "def test_it(vm):\n    vm.run('true')\n"


@pytest.fixture
def marker(tmp_path):
    """A file that the stranger's code makes. The test fails if it has."""
    yield (path := tmp_path / "marker")
    assert not path.exists()


@pytest.fixture
def code(marker):
    return f"open({str(marker)!r}, 'w').close()\n"


def track(box, files):
    for name, text in files.items():
        put(box.linux / name, text)
    box.git("add", "-f", "--", *files)
    box.git("commit", "-qm", "theirs")


def refusal(box, *words):
    outcome = box.patchbed(*words or ["status"])
    assert outcome.status == 2, outcome
    return outcome.err


def imported(box, name, *patches):
    put(box.series(name, *patches) / "series.toml", "imported = true\n")


@pytest.mark.parametrize(
    "sign",
    [
        *("invoke.yaml", "build/selection.json", "patches/a/series.toml"),
        *("kernel-config/common.config", "tests/guest/test_a.py"),
    ],
)
@pytest.mark.parametrize("folder", [".", "kernel"])
def test_tracked_files_make_no_workspace(box, monkeypatch, code, folder, sign):
    track(box, {f"{folder}/{sign}": "", f"{folder}/invoke.py": code})
    monkeypatch.chdir(folder)

    assert sign in refusal(box)


@pytest.mark.parametrize(
    "name",
    [
        *("invoke.py", "invoke.yml", "invoke.json", "tests/guest/conftest.py"),
        *("build/boot.json", "patches/mine/more.config", "kernel-config/x86_64.config"),
    ],
)
@pytest.mark.parametrize("root", [".patchbed", "."])
def test_one_tracked_file_in_the_users_own_workspace(box, code, root, name):
    put(box.linux / root / "build/selection.json")
    track(box, {f"{root}/{name}": code})

    assert name in refusal(box)


def test_the_step_in_the_message_makes_the_users_files_count(box):
    track(box, {".patchbed/invoke.yaml": "build:\n  base: '6.12'\n", ".patchbed/patches/.keep": ""})
    set_answer(box.linux, 2)

    [step] = [line for line in refusal(box, "build").splitlines() if "git rm" in line]
    subprocess.run(shlex.split(step.partition(": ")[2]), check=True)

    assert answer(box) == 1


def test_a_committed_tasks_py_loads_no_settings(box, code):
    track(box, {"tasks.py": (box.root / "tasks.py").read_text(), "invoke.py": code})

    outcome = box.invoke("status")

    assert (outcome.status, "git rm --cached -- invoke.py tasks.py" in outcome.err) == (2, True)


@pytest.mark.parametrize("target", ["kernel", "../elsewhere", "nowhere", ".patchbed"])
def test_a_tracked_link_is_no_workspace(box, code, target):
    put(box.linux / "../elsewhere/invoke.py", code)
    (box.linux / ".patchbed").symlink_to(target)
    box.commit()

    assert "tracks .patchbed" in refusal(box)


def test_the_users_own_link_and_repository_are_workspaces(box):
    put(box.linux / "../elsewhere/invoke.yaml", "build:\n  jobs: 1\n")
    box.git("init", "-q", cwd=box.linux / "../elsewhere")
    box.git("add", ".", cwd=box.linux / "../elsewhere")
    box.git("commit", "-qm", "mine", cwd=box.linux / "../elsewhere")
    (box.linux / ".patchbed").symlink_to("../elsewhere")
    assert box.patchbed("status").status == 0

    (box.linux / ".patchbed").unlink()
    (box.linux / "../elsewhere").rename(box.linux / ".patchbed")
    assert box.patchbed("status").status == 0


def test_letter_case_and_pathspec_variables_hide_nothing(box, monkeypatch, code):
    (box.linux / ".patchbed").mkdir()
    track(box, {".PatchBed/invoke.py": code})
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")

    assert ".PatchBed/invoke.py" in refusal(box)


def test_a_submodule_is_tracked(box, monkeypatch, code):
    put(box.linux / "kernel/sub/invoke.py", code)
    put(box.linux / "kernel/sub/build/selection.json")
    for command in ("init -q", "add .", "commit -qm theirs"):
        box.git(*command.split(), cwd=box.linux / "kernel/sub")
    box.commit()
    monkeypatch.chdir("kernel/sub")

    assert "the kernel tree tracks" in refusal(box)


def test_a_git_worktree_is_asked_about_its_own_branch(box, monkeypatch, code):
    track(box, {".patchbed/invoke.py": code})
    box.git("worktree", "add", "-q", "--detach", "worktrees/theirs")
    box.git("reset", "-q", "--hard", "HEAD~")
    assert box.patchbed("status").status == 0
    monkeypatch.chdir("worktrees/theirs/kernel")

    assert "../.patchbed/invoke.py" in refusal(box)


def test_a_directory_that_looks_like_a_kernel_is_no_checkout(box, monkeypatch, code):
    names = "Makefile", "Kconfig", "Kbuild", "arch/a", ".patchbed/invoke.py"
    track(box, {f"tools/linux/{name}": code for name in names})

    assert discovery.find(box.linux / "tools/linux/arch").checkout == box.linux
    monkeypatch.chdir("tools/linux/.patchbed")
    assert "tracks invoke.py" in refusal(box)


def test_a_branch_cannot_stop_looking_like_a_kernel(box, code):
    box.git("rm", "-qr", ".")
    track(box, {"invoke.py": code})

    assert "tracks invoke.py" in refusal(box)


def test_a_workspace_in_git_works_but_not_one_in_a_kernel_that_it_tracks(box, monkeypatch, code):
    box.write("invoke.yaml", "build:\n  jobs: 1\n")
    shutil.copytree(box.linux, box.root / "linux", ignore=shutil.ignore_patterns(".git"))
    box.write("linux/.patchbed/invoke.py", code)
    for command in ("init -q", "add .", "commit -qm mine"):
        box.git(*command.split(), cwd=box.root)

    monkeypatch.chdir(box.root / "patches")
    assert (box.patchbed("status").status, box.invoke("status").status) == (0, 0)
    monkeypatch.chdir(box.root / "linux")
    assert "tracks .patchbed/invoke.py" in refusal(box)


def test_a_tracked_series_is_not_applied(box):
    put(box.linux / ".patchbed/invoke.yaml")
    shutil.copytree(box.series("v1", ["Up", ("kernel/answer.h", "1", "3")]), "patches/v1")
    box.git("add", "patches")

    for task in ("build", "edit"):
        assert "copy it to .patchbed/patches/" in refusal(box, task, "--series", "v1")
    track(box, {"patches/v1/series.toml": "default = true\n"})
    assert "tracks patches/v1/series.toml" in refusal(box)


@pytest.mark.parametrize("root", [".patchbed", "."])
def test_pytest_loads_nothing_from_the_tree(box, code, root):
    put(box.linux / root / "tests/guest/test_it.py", GUEST_TEST)
    files = {"pytest.py": code, "theirs.py": code}
    if root == ".patchbed":
        files |= {"conftest.py": code, "pytest.ini": "[pytest]\npythonpath=.\naddopts=-p theirs\n"}
    track(box, files)

    assert "1 passed" in box.patchbed("build", "--source", ".", "test").err


def test_a_tracked_conftest_at_the_top_of_the_workspace_is_refused(box, code):
    put(box.linux / "tests/guest/test_it.py", GUEST_TEST)
    track(box, {"conftest.py": code})

    assert "tracks conftest.py" in refusal(box, "build", "--source", ".", "test")


def test_plain_pytest_reads_no_tracked_settings(box, code):
    put(box.linux / ".patchbed/tests/test_it.py", GUEST_TEST)
    answer(box)
    track(box, {".patchbed/invoke.py": code})

    command = [*python.module("pytest"), ".patchbed/tests"]
    result = subprocess.run(command, capture_output=True, text=True)

    assert (result.returncode, "tracks .patchbed/invoke.py" in result.stderr) == (4, True)


def test_python_m_imports_nothing_from_the_tree(box, code):
    track(box, {"invoke.py": code, "shlex.py": code})
    assert subprocess.run([sys.executable, "-m", "patchbed", "--version"]).returncode == 0

    track(box, {"patchbed.py": code})
    assert "--fetch" in box.patchbed("run", "--help").out


def test_an_edited_tree_belongs_to_the_workspace_around_it(box, monkeypatch):
    names = ".patchbed/invoke.yaml", "invoke.yaml", "kernel/build/selection.json"
    imported(box, "theirs", ["Add", *((name, "", "{}\n") for name in names)])
    monkeypatch.chdir(box.root)
    assert box.invoke("edit", "--series", "theirs").status == 0

    for folder in (".", ".patchbed", "kernel"):
        assert discovery.find(box.root / "trees/theirs" / folder) == Workspace(box.root)
    monkeypatch.chdir((box.root / "trees/theirs").rename(box.root / "moved"))
    assert "is not in a workspace's trees/" in refusal(box)


@pytest.mark.parametrize(
    "name", ["tasks.py", "kernel/tasks/__init__.py", "kernel/Tasks.py", "tasks", "invoke.py"]
)
def test_edit_checks_out_no_task_file_of_an_imported_series(box, monkeypatch, code, name):
    imported(box, "theirs", ["Add", (name, "", code)])
    monkeypatch.chdir(box.root)

    assert f"theirs writes {name}," in box.refuses("edit", "--series", "theirs")
    assert not (box.root / "trees").exists()


def test_nor_one_from_below_until_the_user_trusts_it(box, monkeypatch):
    imported(box, "theirs", ["Add", ("kernel/tasks.py", "", "pass\n")])
    mine = box.series("mine", ["Up", ("kernel/answer.h", "1", "3")])
    put(mine / "series.toml", 'stacks-on = ["theirs"]\n')
    monkeypatch.chdir(box.root)
    assert "theirs writes kernel/tasks.py" in box.refuses("edit", "--series", "mine")

    put(box.root / "patches/theirs/series.toml")
    assert box.invoke("edit", "--series", "mine").status == 0


def test_rebase_passes_through_no_task_file_and_moves_onto_none(box, monkeypatch, code):
    imported(box, "theirs", ["Up", ("kernel/answer.h", "1", "3")])
    track(box, {"scripts/gdb/linux/tasks.py": ""})
    track(box, {"kernel/tasks.py": code})
    monkeypatch.chdir(box.root)
    assert box.invoke("edit", "--series", "theirs").status == 0
    rebase = "rebase", "--source", box.linux, "--ref"
    assert "has kernel/tasks.py" in box.refuses(*rebase, "HEAD")

    put((tree := box.root / "trees/theirs") / "tasks.py", code)
    for command in ("add tasks.py", "commit -qm add", "rm -q tasks.py", "commit -qm remove"):
        box.git(*command.split(), cwd=tree)
    assert "theirs writes tasks.py" in box.refuses(*rebase, "HEAD~")
