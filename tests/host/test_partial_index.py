"""A patch does to a partial index just what it does to one of the whole tree."""

import pytest

from patchbed.progress import SILENT
from patchbed.source import partial_index, patch, snapshot
from patchbed.source.patch import Conflict
from patchbed.source.repo import Repo


def new(path, mode="100644"):
    head = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n"
    return f"{head}--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+new\n"


def deleted(path):
    head = f"diff --git a/{path} b/{path}\ndeleted file mode 100644\n"
    return f"{head}--- a/{path}\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n"


def edited(path):
    return f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-old\n+new\n"


def moved(verb, old, to):
    return f"diff --git a/{old} b/{to}\nsimilarity index 100%\n{verb} from {old}\n{verb} to {to}\n"


@pytest.mark.parametrize(
    ("diffs", "applies"),
    [
        ([edited("dir/sub/only")], True),
        ([edited('dir/odd "é"')], True),
        ([new("dir/new/deep", "100755")], True),
        ([deleted("dir/sub/only")], True),
        ([moved("rename", "top", "dir/top"), edited("dir/top")], True),
        ([moved("copy", "top", "twin")], True),
        ([deleted("top"), new("top/below")], True),
        ([deleted("dir/sub/only"), new("dir/sub")], True),
        ([new("passing"), edited("top")], True),
        ([], True),
        ([new("top")], False),
        ([new("top/below")], False),
        ([new("dir/sub")], False),
        ([new("link/beyond")], False),
        ([new("../out")], False),
        ([new("/absolute")], False),
        ([edited("absent")], False),
        ([edited("top"), edited("top").replace("+1 @@", "+1,9 @@")], False),
    ],
)
def test_it_gives_the_tree_or_the_conflict_of_a_whole_index(box, tmp_path, diffs, applies):
    folder, diffs = tmp_path / "tree", [diff.encode() for diff in diffs]
    (folder / "dir/sub").mkdir(parents=True)
    for name in ("top", "dir/sub/only", 'dir/odd "é"'):
        (folder / name).write_text("old\n")
    (folder / "link").symlink_to("dir")
    (repo := Repo.named("partial")).create(SILENT)
    tree = snapshot.take(repo, folder, kernel=False)

    def outcome(index, write_tree):
        try:
            for diff in diffs:
                patch.apply(repo, diff, name="it", onto="the tree", index=index)
        except Conflict as conflict:
            return False, str(conflict)
        return True, write_tree()

    repo.git("read-tree", tree, index="scratch")
    whole = outcome("scratch", lambda: repo.git("write-tree", index="scratch"))
    paths = [path for diff in diffs for path in patch.paths(repo, diff)]
    with partial_index.of(repo, tree, paths) as index:
        assert outcome(index.file, index.write_tree) == whole
    assert whole[0] == applies
    assert not repo.git("for-each-ref")
