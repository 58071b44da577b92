"""`patchbed`, typed inside a kernel checkout that is in no workspace."""

import json
import shutil
import subprocess

import pytest
import watchfiles

from patchbed import cache, discovery, gate
from patchbed.kbuild import selection, symbols
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.make import BuildFailed
from patchbed.progress import SILENT, Progress
from patchbed.reviews.output import privacy
from patchbed.source import origin
from patchbed.suites.selftests import progs
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.trust import Sandboxing
from patchbed.workspace import Workspace


@pytest.fixture
def linux(box, monkeypatch):
    """The fake kernel as a git checkout, and the current folder."""
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def find(workspace, name):  # The shipped fragments are for a real kernel.
        return own if (own := workspace.root / name).exists() else box.root / name

    monkeypatch.setattr(Workspace, "find", find)
    box.commit()
    monkeypatch.chdir(box.linux)
    return box.linux


def answer(box, *flags):
    outcome = box.patchbed("build", *flags, "status", "--json")
    assert outcome.status == 0, outcome.err
    return subprocess.run(json.loads(outcome.out)["kernel"]).returncode


def set_answer(tree, value):
    (tree / "kernel/answer.h").write_text(f"#define ANSWER {value}\n")


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def files_taken(folder):
    tree = origin.from_user(str(folder), "", SILENT, Sandboxing.IMPORTED)
    return set(tree.repo.list_files(tree.id))


def times_in(folder):
    return {path: path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize("subfolder", [".", "arch/x86"])
def test_it_is_built_as_it_stands_and_git_sees_nothing(box, linux, monkeypatch, subfolder):
    set_answer(linux, 5)
    monkeypatch.chdir(subfolder)

    outcome = box.patchbed("build", "run", "echo hello")

    assert (outcome.status, outcome.out) == (0, "hello\n"), outcome.err
    assert "with no series" in outcome.err
    assert box.git("status", "--porcelain", "--ignored") == " M kernel/answer.h\n!! .patchbed/\n"
    first = selection.selected(Workspace(linux / ".patchbed"))
    assert answer(box) == 5
    assert selection.selected(Workspace(linux / ".patchbed")).path == first.path


@pytest.mark.parametrize("place", ["../other", "worktrees/other"])
def test_a_git_worktree_is_a_checkout_of_its_own(box, linux, monkeypatch, place):
    before = files_taken(linux)
    assert answer(box) == 1
    box.git("worktree", "add", "-q", "--detach", place)
    set_answer(other := (linux / place).resolve(), 2)
    monkeypatch.chdir(other / "kernel")

    assert (answer(box), answer(box, "--ref", "HEAD")) == (2, 1)
    assert box.git("status", "--porcelain", cwd=other) == " M kernel/answer.h\n"
    assert files_taken(linux) == before


def test_a_command_that_makes_nothing_leaves_nothing_and_neither_does_clean(box, linux):
    for command in ("--list", "status", "clean", "dmesg"):
        box.patchbed(command)
        assert not (linux / ".patchbed").exists()

    assert box.patchbed("build", "clean").status == 0
    assert not (linux / ".patchbed").exists()


def test_init_writes_into_dot_patchbed_and_clean_keeps_that(box, linux):
    assert box.patchbed("init").status == 0
    set_answer(linux, 2)

    assert answer(box) == 2
    assert box.patchbed("clean").status == 0
    assert (linux / ".patchbed/patches/read-value/series.toml").exists()
    assert box.git("status", "--porcelain") == " M kernel/answer.h\n"


def test_the_users_own_build_and_patches_are_no_workspace(box, linux):
    for name in ("build/build.log", "build/include/config/auto.conf", "patches/series"):
        put(linux / name, "mine\n")
    shutil.copytree(box.series("v1", ["Up", ("kernel/answer.h", "1", "3")]), linux / "patches/v1")
    before = times_in(linux / "build")

    assert (answer(box), answer(box, "--series", "v1")) == (1, 3)
    assert box.patchbed("clean").status == 0
    assert times_in(linux / "build") == before


def test_a_flag_or_a_setting_names_another_tree(box, linux):
    (linux / ".patchbed/patches").mkdir(parents=True)  # Or the shipped series would join.
    set_answer(linux, 2)

    assert (answer(box, "--base", "6.12"), answer(box)) == (1, 2)
    put(linux / ".patchbed/invoke.yaml", "build:\n  jobs: 1\n")
    assert answer(box) == 2
    put(linux / ".patchbed/invoke.yaml", "build:\n  base: '6.12'\n")
    assert (answer(box), answer(box, "--source", ".")) == (1, 2)


@pytest.mark.parametrize(
    "stored",
    [
        *("invoke.yaml", "build/selection.json", "patches/mine/series.toml"),
        *("trees/mine/.git/patchbed.json", "kernel-config/common.config", "tests/guest/test_a.py"),
    ],
)
@pytest.mark.parametrize("folder", [".", "bed"])
def test_a_workspace_within_a_checkout_stays_one(linux, folder, stored):
    put(linux / folder / stored)

    assert discovery.find(linux / folder) == Workspace(linux / folder)


def test_a_checkout_within_a_workspace_belongs_to_that(linux):
    put(linux.parent / "invoke.yaml")

    assert discovery.find(linux / "kernel") == Workspace(linux.parent)


def test_a_workspace_at_the_top_is_no_part_of_the_source(box, linux):
    put(linux / "invoke.yaml")
    before = files_taken(linux)

    assert answer(box, "--source", ".") == 1
    assert (linux / "build/selection.json").exists()
    assert files_taken(linux) == before


def test_guest_tests_and_edited_series_live_in_dot_patchbed(box, linux, monkeypatch):
    series = box.series("mine", ["Raise it", ("kernel/answer.h", "1", "2")])
    shutil.copytree(series, linux / ".patchbed/patches/mine")
    put(linux / ".patchbed/tests/guest/test_it.py", "def test_it(vm):\n    vm.run('true')\n")

    assert box.patchbed("edit", "--series", "mine").status == 0
    set_answer(tree := linux / ".patchbed/trees/mine", 3)
    monkeypatch.chdir(tree / "kernel")

    assert answer(box) == 3
    assert "1 passed" in box.patchbed("test").err
    assert box.git("status", "--porcelain") == ""


def test_mail_is_reviewed_on_the_checkout(box, linux):
    set_answer(linux, 7)  # The patch applies to nothing else.
    [mail] = box.series("theirs", ["Raise it", ("kernel/answer.h", "7", "8")]).iterdir()

    outcome = box.patchbed("review", "--mail", mail)

    assert outcome.status == 0, outcome.out + outcome.err
    assert str(linux) not in (linux / ".patchbed/build/results/review/reply.txt").read_text()
    assert box.git("status", "--porcelain") == " M kernel/answer.h\n"


def test_watch_is_not_set_off_by_its_own_results(box, linux, monkeypatch):
    seen = []

    def watch(*folders, watch_filter, **_):
        names = ".patchbed/build/build.log", ".patchbed/tests/guest/test_a.py", "kernel/main.c"
        seen.extend(name for name in names if watch_filter(None, str(linux / name)))
        raise KeyboardInterrupt

    monkeypatch.setattr(watchfiles, "watch", watch)

    assert box.patchbed("build", "watch").status == 130
    assert seen == [".patchbed/tests/guest/test_a.py", "kernel/main.c"]


@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude", "../.config/git/ignore"])
@pytest.mark.parametrize("debian", ["", "/*\n"], ids=["upstream", "debian"])
def test_ignored_folders_are_not_copied(linux, rules, debian):
    put(linux / ".gitignore", debian)
    put(linux / "notes/new.txt")
    before = files_taken(linux)
    put(linux / "root [fs]/usr/include/stdio.h")
    assert files_taken(linux) == {*before, "root [fs]/usr/include/stdio.h"}

    put(linux / rules, f"{debian if rules == '.gitignore' else ''}root*/\n*.img\n")
    put(linux / "kernel/disk.img")

    assert files_taken(linux) == before >= {"notes/new.txt"}


def test_an_ignored_folder_that_kbuild_enters_gives_its_code(linux):
    put(linux / ".gitignore", "/local/\n*.o\n")
    put(linux / "Kbuild", "obj-y += local/\n")
    put(linux / "local/mine.c")
    put(linux / "local/mine.o")

    assert {name for name in files_taken(linux) if "local" in name} == {"local/mine.c"}


def test_dot_patchbed_is_never_source(box, linux):
    before = files_taken(linux)
    put(linux / ".patchbed/tests/guest/it.bpf.c")
    box.git("add", "--force", ".patchbed")

    assert files_taken(linux) == before


@pytest.mark.parametrize("packed", [False, True])
def test_a_ref_outlives_a_rebase_and_gc_and_the_clone_is_only_read(box, linux, packed):
    set_answer(linux, 2)
    box.commit()
    if packed:
        box.git("gc", "-q")
    box.series("undo", ["Give a blob that the clone has", ("kernel/answer.h", "2", "1")])
    shutil.copytree(box.root / "patches", linux / ".patchbed/patches")
    before = times_in(linux / ".git")
    assert (answer(box, "--ref", "HEAD", "--series", "undo"), answer(box)) == (1, 2)
    assert times_in(linux / ".git") == before

    set_answer(linux, 4)
    box.commit()
    tree = origin.from_user(str(linux), "HEAD", SILENT, Sandboxing.IMPORTED)
    box.git("reset", "-q", "--hard", "HEAD~2")
    box.git("reflog", "expire", "--expire=all", "--all")
    box.git("gc", "-q", "--prune=now")

    assert tree.repo.read(tree.id, "kernel/answer.h") == "#define ANSWER 4\n"
    assert answer(box, "--ref", "HEAD") == 1


def test_a_ref_copies_only_what_the_cache_lacks_and_waits_for_no_build(box, linux):
    set_answer(linux, 2)
    box.commit()
    repo = origin.from_user(str(linux), "", SILENT, Sandboxing.IMPORTED).repo

    def stored():
        counts = dict(line.split(": ") for line in repo.git("count-objects", "-v").splitlines())
        return int(counts["count"]), int(counts["in-pack"])

    loose, packed = stored()
    assert loose == 0  # Even the files as they stand came from the clone, already compressed.

    class NoWaiting(Progress):
        def say(self, text):
            assert not text.startswith("waiting")

    with cache.locked(repo.path):
        origin.from_user(str(linux), "HEAD~1", NoWaiting(), Sandboxing.IMPORTED)

    assert stored() == (0, packed + 3)  # answer.h and its two folders


def test_a_clone_with_no_commit_is_built(box, linux):
    box.git("checkout", "-q", "--orphan", "new")

    assert answer(box) == 1


def test_an_error_names_the_users_file(box, linux):
    box.replace(linux / "kernel/main.c", "return 0;", "return LATE;")

    outcome = box.patchbed("build")

    for text in (outcome.err, (linux / ".patchbed/build/build.log").read_text()):
        assert f"\n{linux}/kernel/main.c:9:" in text


def test_an_error_names_the_edited_tree(box):
    box.series("mine", ["Raise it", ("kernel/answer.h", "1", "2")])
    assert box.invoke("edit", "--series", "mine").status == 0
    box.replace(file := box.root / "trees/mine/kernel/main.c", "return 0;", "return LATE;")

    assert f"\n{file}:9:" in box.invoke("build").err


def test_an_error_does_not_name_a_file_whose_lines_are_elsewhere(box):
    box.series("mine", ["Break it", ("kernel/main.c", "", "#error broken\n")])

    outcome = box.invoke("build", "--source", box.linux, "--series", "mine")

    assert "\n../kernel/main.c:1:" in outcome.err


def test_a_selftests_error_names_the_users_file(box, linux, tmp_path):
    put(file := linux / "tools/bpf/prog_tests/it.c", "#error broken\n")
    put(linux / "tools/bpf/Makefile", "it.test.o:\n\t@gcc -c prog_tests/it.c\n")
    answer(box)
    shutil.copytree(linux / "tools", tmp_path / "scratch/tools")
    kernel = selection.selected(Workspace(linux / ".patchbed"))

    shop = SelftestBuilder(kernel, Builder(tmp_path / "log"))

    with pytest.raises(BuildFailed) as failure:
        shop.make_for_host(gate.Directory(tmp_path / "scratch"), "tools/bpf")

    [(_, error)] = progs.culprits(failure.value, None)
    assert error.startswith(f"{file}:1:")
    assert privacy.Filter([], str(linux))(error).startswith("tools/bpf/prog_tests/it.c:1:")


def test_a_trace_names_the_users_file_but_not_in_a_reply(box, linux):
    box.replace(linux / "Makefile", "$(CC) ", "$(CC) -g ")
    answer(box)
    kernel = selection.selected(Workspace(linux / ".patchbed"))

    trace = symbols.annotate("RIP: main+0x0/0x10", kernel)

    assert trace.startswith(f"RIP: main+0x0/0x10 ({linux}/kernel/main.c:")
    assert privacy.Filter([], str(linux))(trace) == trace.replace(f"{linux}/", "")
