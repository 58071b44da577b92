"""What earlier releases left. Each formats/N/make.sh says what is in its archive."""

import shutil
import subprocess
from pathlib import Path

import pytest

from patchbed import cache
from patchbed.kbuild import selection
from patchbed.source import editions, series
from patchbed.workspace import Workspace

FORMATS = Path(__file__).parent / "formats"


def unpack(number, folder):
    archive = FORMATS / f"{number}/workspace.tar.xz"
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", folder], check=True)


def users_files(root):
    paths = (path for path in root.rglob("*") if path.is_file())
    names = (path.relative_to(root) for path in paths)
    return {str(n): (root / n).read_bytes() for n in names if not {"build", ".git"} & {*n.parts}}


def teach_modules(tarball, folder):
    """The archive's toy kernel offers CONFIG_MODULES without the two goals that go with it."""
    shutil.unpack_archive(tarball, folder)
    [makefile] = folder.glob("*/Makefile")
    makefile.write_text(f"{makefile.read_text()}\nmodules modules_install: ;\n")
    subprocess.run(["tar", "-caf", tarball, "-C", folder, makefile.parent.name], check=True)


@pytest.fixture
def old(box, tmp_path, monkeypatch):
    """The box, with the old workspace and cache as if they had been made in this place."""
    unpack(1, tmp_path)
    shutil.copy(box.root / "tasks.py", tmp_path / "work")
    box.root = tmp_path / "work"
    monkeypatch.chdir(box.root)

    tarball = tmp_path / "linux-source-6.12.tar.xz"
    teach_modules(tarball, tmp_path / "unpacked")

    # That release named a source by its tarball's path, size and time.
    key = cache.digest(str(tarball), tarball.stat().st_size, tarball.stat().st_mtime_ns)
    [source] = (path for path in (cache.root() / "sources").iterdir() if path.is_dir())
    moved = source.rename(source.with_name(key))
    for path in (box.root / "build/selection.json", moved / "git/config", *moved.rglob("*.cmd")):
        path.write_text(path.read_text().replace("/mnt/", f"{tmp_path}/").replace(source.name, key))
    return box


def test_its_build_folder_has_no_record_and_so_is_left_alone(old):
    before = {path: path.read_bytes() for path in (old.root / "build").iterdir()}
    assert old.root / "build/selection.json" in before

    assert old.invoke("status").status == 0
    assert old.answer() == 33
    assert old.invoke("clean").status == 0

    assert {path: path.read_bytes() for path in (old.root / "build").iterdir()} == before


def test_its_settings_config_and_imported_series_hold(old):
    theirs = series.load(old.root / "patches/theirs")

    assert (theirs.imported, theirs.version, theirs.previous.version) == (True, 2, 1)
    assert old.answer("--series", "theirs") == 5 + 2
    assert selection.selected(Workspace(old.root)).trust.sandboxed
    assert {"CONFIG_PRINTK=y", "CONFIG_MODULES=y"} <= {*old.config("--series", "theirs")}
    assert old.invoke("edit", "--series", "theirs").status == 0


def test_the_kernel_that_an_imported_series_spoiled_is_not_used(old):
    answers = [subprocess.run(path).returncode for path in cache.root().glob("kernels/*/bzImage")]
    assert 48 in answers

    assert old.answer("--series", "none") == 5


def test_its_tree_is_built_edited_and_exported_with_nothing_lost(old):
    tree, before = old.root / "trees/mine", users_files(old.root)
    head = old.git("rev-parse", "HEAD", cwd=tree)

    assert old.answer() == 33
    assert "uncommitted changes" in old.invoke("edit").err
    assert "uncommitted changes" in old.refuses("export")
    assert (users_files(old.root), old.git("rev-parse", "HEAD", cwd=tree)) == (before, head)

    old.replace(tree / "kernel/answer.h", "10", "11")
    assert old.answer() == 34
    old.git("add", "-A", cwd=tree)
    old.git("commit", "-qm", "Use the extra", cwd=tree)
    assert "2 of 3 patches rewritten" in old.invoke("export").err

    after = users_files(old.root)
    assert [name for name in before if after[name] != before[name]] == [
        "trees/mine/kernel/answer.h"
    ]
    assert old.invoke("edit").status == 0
    subjects = old.git("log", "--reverse", "--format=%s", "base..", cwd=tree).splitlines()
    assert subjects == ["Raise the answer", "Add an extra", "Use the extra"]
    shutil.rmtree(tree)
    assert old.answer("--series", "mine") == 34


class Stacked:
    """A workspace with work on the real shipped series, and the trees that its release built."""

    def __init__(self, box, folder):
        in_checkout = folder / "work/.patchbed"
        self.box = box
        self.workspace = Workspace(in_checkout if in_checkout.exists() else folder / "work")
        self.built = dict(map(str.split, (folder / "built.txt").read_text().splitlines()))

    def succeed(self, *arguments):
        outcome = self.box.patchbed(*arguments)
        assert outcome.status == 0, outcome.err

    def build(self, *arguments):
        self.succeed("build", *arguments)
        return selection.selected(self.workspace).tree.id


@pytest.fixture(params=[2, 3], ids=["f1f090f", "3beb4d7-checkout"])
def stacked(request, box, tmp_path, monkeypatch):
    unpack(request.param, tmp_path)
    monkeypatch.chdir(tmp_path / "work")
    return Stacked(box, tmp_path)


def test_work_on_the_shipped_series_builds_the_same_source_and_is_exported(stacked):
    root, box = stacked.workspace.root, stacked.box
    before, tree = users_files(root), root / "trees/output-sample"

    stacked.succeed("status")
    assert stacked.build() == stacked.built["output-sample"]
    for name in ("renamed", "marked"):
        assert stacked.build("--series", name) == stacked.built[name]
    stacked.succeed("clean")
    assert before.items() <= users_files(root).items()

    box.git("commit", "-qam", "Change the answer", cwd=tree)
    stacked.succeed("export")
    shutil.rmtree(tree)
    assert stacked.build("--series", "output-sample") == stacked.built["output-sample"]


def test_it_outlives_the_removal_of_every_shipped_series(stacked, tmp_path, monkeypatch):
    monkeypatch.setattr(editions, "SHIPPED", tmp_path / "later release")

    assert stacked.build() == stacked.built["output-sample"]
    assert stacked.build("--series", "renamed") == stacked.built["renamed"]


@pytest.mark.parametrize("stacked", [2], indirect=True)
def test_an_old_tree_is_rebased_on_what_it_was_made_on(stacked):
    tree = stacked.workspace.trees / "output-sample"
    stacked.box.git("commit", "-qam", "Change the answer", cwd=tree)

    stacked.succeed("rebase", "--base", "6.12")

    assert stacked.build("--series", "output-sample") == stacked.built["output-sample"]


@pytest.mark.parametrize("stacked", [2], indirect=True)
def test_a_shipped_series_is_edited_in_the_version_that_old_work_stacks_on(stacked):
    stacked.succeed("edit", "--series", "output-data")

    assert stacked.build() == stacked.built["output-sample"]
