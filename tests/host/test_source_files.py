"""The compiler sees the source's own bytes: behind links, ignored, nested, or with attributes."""

import os
import shutil

import pytest

from patchbed.progress import SILENT
from patchbed.source import origin
from patchbed.trust import Sandboxing


def define(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#define ANSWER {value}\n")


def include(tree, name):
    (tree / "kernel/answer.h").write_text(f'#include "{name}"\n')
    with (tree / "Makefile").open("a") as makefile:  # kbuild would find this out by itself.
        makefile.write(f"$(O)/kernel/main.o: kernel/{name}\n")


def link_patch(name, target):
    return (
        f"diff --git a/{name} b/{name}\nnew file mode 120000\n--- /dev/null\n+++ b/{name}\n"
        f"@@ -0,0 +1 @@\n+{target}\n\\ No newline at end of file\n"
    )


@pytest.fixture(params=["folder", "ref", "tarball", "edited"])
def source(request, box):
    """A folder to change, and a function that then gives the flags which build it."""
    if request.param == "edited":
        box.series("mine", ["Add a file", ("README", "", "Text.\n")])
        assert box.invoke("edit", "--series", "mine").status == 0
        return box.root / "trees/mine", list

    def flags():
        if request.param == "tarball":
            box.release("6.12")
            return []
        if request.param == "ref":
            box.commit()
            return ["--source", box.linux, "--ref", "HEAD"]
        return ["--source", box.linux]

    return box.linux, flags


@pytest.mark.parametrize("relative", [False, True], ids=["absolute", "relative"])
@pytest.mark.parametrize(("target", "included"), [("out/a.h", "link"), ("out", "link/a.h")])
def test_a_change_behind_a_link_gives_a_new_kernel(
    box, tmp_path, source, target, included, relative
):
    tree, flags = source
    target = tmp_path / target
    (tree / "kernel/link").symlink_to(
        os.path.relpath(target, tree / "kernel") if relative else target
    )
    include(tree, included)
    flags = flags()

    for value in (2, 3):
        define(tmp_path / "out/a.h", value)
        assert box.answer(*flags) == value


def test_links_that_stay_inside_or_lead_nowhere_do_no_harm(box, source):
    tree, flags = source
    links = {"up": "..", "loop": "loop", "gone": "no/file", "far": "/no/file", "out": "../../none"}
    for name, target in links.items():
        (tree / "kernel" / name).symlink_to(target)
    define(tree / "real.h", 4)
    include(tree, "up/kernel/up/real.h")

    assert box.answer(*flags()) == 4


def test_a_chain_of_links_and_a_folder_that_becomes_a_link(box, tmp_path):
    include(box.linux, "sub/a.h")
    define(box.linux / "kernel/sub/a.h", 2)
    assert box.answer("--source", box.linux) == 2

    shutil.rmtree(box.linux / "kernel/sub")
    (tmp_path / "out").mkdir()
    (box.linux / "kernel/sub").symlink_to(tmp_path / "out")
    (tmp_path / "out/a.h").symlink_to('../far "away".h')
    for value in (3, 4):
        define(tmp_path / 'far "away".h', value)
        assert box.answer("--source", box.linux) == value


def test_an_absolute_link_into_the_source_sees_the_patched_file(box):
    define(box.linux / "real.h", 2)
    box.series("mine", ["Raise it", ("real.h", "2", "3")])
    (box.linux / "kernel/link.h").symlink_to(box.linux / "real.h")
    include(box.linux, "link.h")

    assert box.answer("--source", box.linux, "--series", "mine") == 3


def test_a_link_to_a_folder_that_holds_the_tree_is_refused(box):
    (box.linux / "kernel/all").symlink_to("../..")

    assert "the link kernel/all" in box.refuses("build", "--source", box.linux)


def test_a_link_that_the_users_own_series_adds_is_followed(box, tmp_path):
    include(box.linux, "link.h")
    box.release("6.12")
    box.write("patches/mine/1.patch", link_patch("kernel/link.h", tmp_path / "a.h"))

    for value in (2, 3):
        define(tmp_path / "a.h", value)
        assert box.answer("--series", "mine") == value


@pytest.mark.parametrize("task", ["build", "edit"])
@pytest.mark.parametrize(
    "links",
    [
        {"kernel/link.h": "{secret}"},
        {"kernel/link.h": "../../secret.h"},
        {"kernel/up": "..", "kernel/link.h": "up/../secret.h"},
        {"kernel/link.h": "../.obj-x86_64-gcc/source/../secret.h"},
    ],
)
def test_an_imported_series_may_not_link_out_of_the_tree(box, tmp_path, task, links):
    define(secret := tmp_path / "secret.h", 7)
    diffs = (link_patch(name, target.format(secret=secret)) for name, target in links.items())
    box.write("patches/theirs/1.patch", "".join(diffs))
    box.write("patches/theirs/series.toml", "imported = true")

    message = box.refuses(task, "--series", "theirs", "--source", box.linux)

    assert "kernel/link.h is a link out of the tree" in message


def test_with_sandbox_no_link_is_followed_out(box, tmp_path, source):
    tree, flags = source
    define(tmp_path / "secret.h", 7)
    (tree / "kernel/link.h").symlink_to(tmp_path / "secret.h")

    assert "kernel/link.h is a link out of the tree" in box.refuses("build", "--sandbox", *flags())


def test_an_imported_series_may_link_within_the_tree(box):
    include(box.linux, "link.h")
    define(box.linux / "real.h", 4)
    (box.linux / "far").symlink_to("/no/file")
    box.write("patches/theirs/1.patch", link_patch("kernel/link.h", "../real.h"))
    box.write("patches/theirs/series.toml", "imported = true")

    assert box.answer("--series", "theirs", "--source", box.linux) == 4


@pytest.mark.parametrize("source", ["folder", "edited"], indirect=True)
@pytest.mark.parametrize("rule", ["a.h", "local/"])
def test_code_that_git_ignores_is_compiled(box, source, rule):
    tree, flags = source
    (tree / ".gitignore").write_text(f"{rule}\n")
    include(tree, "local/a.h")

    for value in (2, 3):
        define(tree / "kernel/local/a.h", value)
        assert box.answer(*flags()) == value


@pytest.mark.parametrize("objects", ["", "out/"])
def test_what_a_build_generated_stays_behind(box, objects):
    (box.linux / ".gitignore").write_text("table.h\nauto.conf\n*.log\n")
    for name in (f"{objects}include/config/auto.conf", f"{objects}lib/table.h", "build.log"):
        define(box.linux / name, 9)

    tree = origin.from_user(str(box.linux), "", SILENT, Sandboxing.IMPORTED)

    names = {name.rpartition("/")[2] for name in tree.repo.list_files(tree.id)}
    assert names & {"table.h", "auto.conf", "build.log", "answer.h"} == {"answer.h"}


def test_a_repository_within_the_tree_is_compiled(box, source):
    tree, flags = source
    include(tree, "sub/a.h")

    for value in (2, 3):
        define(tree / "kernel/sub/a.h", value)
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change it"]):
            box.git(*command, cwd=tree / "kernel/sub")
        assert box.answer(*flags()) == value


@pytest.mark.parametrize(
    "attributes",
    ["ident", "text", "eol=crlf", "working-tree-encoding=UTF-7", "export-ignore", "export-subst"],
)
def test_attributes_change_no_byte(box, tmp_path, attributes):
    content = b"$Id: kept $ $Id$ $Format:%H$ a+b\r\nline\n"
    (box.linux / ".gitattributes").write_text(f"*.txt {attributes}\n")
    (box.linux / "a.txt").write_bytes(content)
    box.release("6.12")
    (extracted := tmp_path / "extracted").mkdir()

    for tree in (
        origin.from_user(str(box.linux), "", SILENT, Sandboxing.IMPORTED),
        origin.from_tarball(tmp_path / "linux-source-6.12.tar.xz", SILENT, Sandboxing.IMPORTED),
    ):
        tree.repo.check_out(tree.id)
        tree.repo.extract(tree.id, ["a.txt"], extracted)
        assert (tree.repo.checkout / "a.txt").read_bytes() == content
        assert (extracted / "a.txt").read_bytes() == content


def state_of(folder):
    paths = (path for path in folder.rglob("*") if ".obj" not in str(path.relative_to(folder)))
    return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in paths}


@pytest.mark.parametrize("last_file", ["z", "z" * 300], ids=["built", "checkout-fails"])
def test_an_imported_series_leaves_no_trace_in_the_checkout(box, tmp_path, last_file):
    define(box.linux / "kernel/answer.h", 'sizeof("$Id$")')
    box.release("6.12")
    box.series("mine", ["Comment", ("kernel/answer.h", "\n", "\n/* Mine. */\n")])
    added = {".gitattributes": "*.h ident", ".gitignore": "*", "new/a.h": "text", last_file: "z"}
    diffs = (
        f"diff --git a/{name} b/{name}\nnew file mode 100644\n"
        f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{text}\n"
        for name, text in added.items()
    )
    mode = "diff --git a/Kbuild b/Kbuild\nold mode 100644\nnew mode 100755\n"
    box.write("patches/theirs/1.patch", "".join([*diffs, mode, link_patch("link", "kernel")]))
    box.write("patches/theirs/series.toml", "imported = true")
    checkout = origin.from_tarball(
        tmp_path / "linux-source-6.12.tar.xz", SILENT, Sandboxing.IMPORTED
    ).repo.checkout
    before = state_of(checkout)

    assert box.answer("--series", "mine") == 5
    box.invoke("build", "--series", "theirs")
    assert (checkout / "new/a.h").exists()

    assert box.answer("--series", "none") == 5
    assert state_of(checkout) == before
