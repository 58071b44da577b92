"""What one command takes over from the last, and when it must not."""

import functools
import os
import shutil
import subprocess
import time
from dataclasses import replace

import pytest
from reviews import having, review

from patchbed import cache, eviction, state, toolchain
from patchbed.guest import modules
from patchbed.kbuild import kbuild, objects, selection
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.incremental import descent
from patchbed.kbuild.kernel import Kernel
from patchbed.progress import SILENT
from patchbed.reviews.compiling import evidence
from patchbed.source import listing, snapshot
from patchbed.workspace import Workspace

FIRST = "Raise the answer", ("kernel/answer.h", "1", "2")
SECOND = "Add a comment", ("kernel/main.c", "", "/* One. */\n")


def rewrite_in_place(tree):
    before = (file := tree / "kernel/answer.h").stat()
    file.write_text("#define ANSWER 2\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def swap_folders(tree):
    (tree / "kernel").rename(tree / "spare")
    (tree / "other").rename(tree / "kernel")
    (tree / "spare").rename(tree / "other")


def add_header(tree):
    (tree / "kernel/two.h").write_text("#define ANSWER 2\n")
    (tree / "kernel/answer.h").write_text('#include "two.h"\n')


def stop_ignoring(tree):
    (tree / ".gitignore").write_text("")
    (tree / "kernel/answer.h").write_text('#include "two.inc"\n')


@pytest.mark.parametrize("change", [rewrite_in_place, swap_folders, add_header, stop_ignoring])
def test_no_change_to_a_folder_is_missed(box, monkeypatch, change):
    monkeypatch.setattr(listing, "RECENT_SECONDS", -60)
    (box.linux / ".gitignore").write_text("*.inc\n")
    (box.linux / "kernel/two.inc").write_text("#define ANSWER 2\n")
    shutil.copytree(box.linux / "kernel", box.linux / "other")
    (box.linux / "other/answer.h").write_text("#define ANSWER 2\n")
    time.sleep(1.1)  # git's own clock
    assert box.answer("--source", box.linux) == 1

    change(box.linux)

    assert box.answer("--source", box.linux) == 2


def test_a_file_that_was_away_while_its_folder_was_read_comes_back(box, monkeypatch):
    header, read_all = box.linux / "kernel/answer.h", snapshot._Snapshot._read_all

    def read_without_it(self):
        away = header.rename(box.linux.with_name("away"))
        read_all(self)
        away.rename(header)

    with monkeypatch.context() as patch:
        patch.setattr(snapshot._Snapshot, "_read_all", read_without_it)
        assert box.invoke("build", "--source", box.linux).status == 3

    assert box.answer("--source", box.linux) == 1


@pytest.mark.parametrize(
    "record", ["[]", '{"links": [["-o"], []], "stamps": {}}', '{"links": [1, 2], "stamps": []}']
)
def test_a_damaged_record_of_the_last_link_is_ignored(box, record):
    box.build()
    [folder] = cache.root().glob("sources/*/linux/.obj*/patchbed-link")
    (folder / "last").write_text(record)
    box.series("mine", FIRST)

    assert box.answer("--series", "mine") == 2


def test_an_edit_is_found_without_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "RECENT_SECONDS", -60)
    (tmp_path / "drivers/net").mkdir(parents=True)
    for name in ("a b", "c", "drivers/net/d", "drivers/e"):
        (tmp_path / name).write_text("old")
    before = listing.Listing.of(tmp_path, without=[])
    for name in (edited := {"a b", "drivers/net/d"}):
        (tmp_path / name).write_text("newer")

    assert listing.Listing.of(tmp_path, without=[]).rewritten_since(before) == edited


@pytest.mark.parametrize("altered", ["#define ANSWER 7\n", "#error altered\n"])
def test_an_edit_is_not_built_with_a_file_that_was_changed_in_the_cache(box, altered):
    assert box.answer("--source", box.linux) == 1
    [header] = cache.root().glob("sources/*/linux/kernel/answer.h")
    header.write_text(altered)
    with (box.linux / "kernel/main.c").open("a") as file:
        file.write("/* An edit. */\n")

    assert "had been changed" in box.invoke("build", "--source", box.linux).err
    assert box.answer("--source", box.linux) == 1


def test_an_edit_writes_only_its_own_file_in_the_cache(box):
    box.build("--source", box.linux)
    [checkout] = cache.root().glob("sources/*/linux")
    written = (checkout / "kernel/main.c").stat().st_ctime_ns

    for answer in 2, 3:
        (box.linux / "kernel/answer.h").write_text(f"#define ANSWER {answer}\n")
        assert "had been changed" not in box.invoke("build", "--source", box.linux).err
        assert box.answer("--source", box.linux) == answer

    assert (checkout / "kernel/main.c").stat().st_ctime_ns == written


def test_a_tool_is_asked_for_its_version_again_only_once_it_has_changed(box, tmp_path):
    (tool := tmp_path / "tool").touch(0o755)
    for number in "12":
        tool.write_text(f"#!/bin/sh\necho {number} | tee -a {tmp_path}/asked\n")
        assert [toolchain.version(str(tool)) for _ in range(2)] == [number, number]

    assert (tmp_path / "asked").read_text() == "1\n2\n"


@pytest.mark.parametrize(
    ("changed", "also", "leaves"),
    [
        ("fs/open.c", "  AR      fs/built-in.a", True),
        ("fs/open.c", "  CC      mm/includes_it.o", False),
        ("fs/open.c", "  CC [M]  arch/x86/kvm/../../../fs/open.o", False),
        ("fs/open.c", "  UPD     include/generated/bounds.h", False),
        ("fs/open.h", "  AR      fs/built-in.a", False),
    ],
)
def test_make_skips_folders_only_for_c_files_that_nothing_else_uses(changed, also, leaves):
    lines = ["  CALL    ../scripts/checksyscalls.sh", "  CC      fs/open.o", also]
    lines += ["  AR      vmlinux.a", "  CC      arch/x86/boot/compressed/misc.o"]

    assert descent._are_leaves([changed], lines) == leaves


@pytest.mark.parametrize(("inspected", "skipped"), [(False, ["prepare", "fs"]), (True, ())])
def test_make_skips_no_folder_of_a_build_that_a_review_inspects(
    box, monkeypatch, inspected, skipped
):
    box.build()
    kernel, seen, compile = selection.selected(Workspace(box.root)), [], Builder.compile
    [note] = cache.root().glob("sources/*/object-trees/*.json")
    record = state.read(note, objects.Record)
    record.descent = replace(record.descent, leaves=["kernel/main.c"], skipped=["fs"])
    state.save(note, record)
    tree, repo = kernel.tree, kernel.tree.repo
    edited = repo.with_file(tree.id, "kernel/main.c", repo.read(tree.id, "kernel/main.c") + "\n")
    monkeypatch.setattr(
        Builder, "compile", lambda *words, skipped=(): seen.append(skipped) or compile(*words)
    )

    builder = Builder(box.root / "log")
    if inspected:
        evidence.gaps_in(builder, kernel.target, tree, replace(tree, id=edited), {})
    else:
        builder.build(kernel.target, replace(tree, id=edited))

    assert seen == [skipped]


def test_a_compiler_is_asked_once_about_a_flag_that_it_takes_and_always_about_others(tmp_path):
    (compiler := tmp_path / "cc").write_text('#!/bin/sh\necho "$2" >>asked\nexec gcc "$@"\n')
    compiler.chmod(0o755)

    def probe(flag, output):
        words = compiler, "-Werror", flag, "-c", "-x", "c", "/dev/null", "-o", output
        env = os.environ | {"PATCHBED_PROBES": str(tmp_path / "probes")}
        return subprocess.call([kbuild.BIN / "patchbed-cc", *words], cwd=tmp_path, env=env)

    flags = "-O2", "-O2", "-fnone", "-fnone", "-g"
    assert [probe(flag, f"{n}.o") for n, flag in enumerate(flags)] == [0, 0, 1, 1, 0]
    assert (tmp_path / "asked").read_text().split() == ["-O2", "-fnone", "-fnone", "-g"]
    assert (tmp_path / "1.o").read_bytes() == (tmp_path / "0.o").read_bytes()


@pytest.fixture
def mailed(box, monkeypatch):
    """Review patches as mail. It gives the result, and the patches that had to be compiled."""
    compiled, fill = [], evidence._examined.fill

    @functools.wraps(fill)
    def spy(entry, builder, target, patch):
        compiled.append(patch.number)
        fill(entry, builder, target, patch)

    def run(*patches, status=0):
        compiled.clear()
        folder = box.series("scratch", *patches)
        mbox = box.write("in.mbox", "".join(p.read_text() for p in sorted(folder.iterdir())))
        shutil.rmtree(folder)
        return review(box, "--mail", mbox, "--checks", "base,build,W=1", status=status), compiled

    monkeypatch.setattr(evidence, "_examined", replace(evidence._examined, fill=spy))
    return run


def test_a_review_reuses_leading_patches_by_their_content(mailed):
    def last(text):
        return "Finish", ("kernel/answer.h", "", text)

    assert mailed(FIRST, SECOND, last("/* v1 */\n"))[1] == [1, 2, 3]
    assert mailed(FIRST, SECOND, last("/* v2 */\n"))[1] == [3]

    broken = SECOND[0], ("kernel/main.c", "", "not C\n")
    result, compiled = mailed(FIRST, broken, last("/* v2 */\n"), status=1)
    assert (compiled, having(result, "failed")) == ([2, 3], [(2, "build")])


def test_old_warnings_stay_old_in_each_new_version(mailed):
    warns = "Warn", ("kernel/main.c", "", "#warning old\n")

    def with_last(text):
        result, _ = mailed(warns, ("Finish", ("kernel/main.c", "", text)))
        return [number for number, name in having(result, "warned") if name == "W=1"]

    assert with_last("int v1;\n") == [1]
    assert with_last("int v2;\n") == [1]
    assert with_last("#warning new\n") == [1, 2]


def test_what_a_replaced_patch_left_among_the_objects_is_gone(box, mailed):
    def last(line):
        return "Finish", ("kernel/Makefile", "", line)

    mailed(FIRST, last("$(shell touch $(O)/planted)\n"))
    assert list(cache.root().glob("sources/*/review/sandboxed/*/planted"))

    mailed(FIRST, last("$(if $(wildcard $(O)/planted),$(error poisoned))\n"))


@pytest.mark.parametrize(
    ("changes", "tried", "sent"),
    [
        ({"a.ko": "new"}, ["b.ko"], ["lib/a.ko"]),
        ({"a.ko": "new"}, ["a.ko"], None),
        ({"modules.alias": "new"}, [], None),
        ({"c.ko": "new"}, [], None),
    ],
    ids=["edited", "ran-at-boot", "new-alias", "new-module"],
)
def test_a_saved_guest_takes_only_modules_that_its_boot_has_not_met(box, changes, tried, sent):
    def kernel(name, changes):
        def fill(entry):
            (entry / "root/lib").mkdir(parents=True)
            usual = dict.fromkeys(("a.ko", "b.ko", "modules.alias"), "old")
            for file, text in (usual | changes).items():
                (entry / "root/lib" / file).write_text(text)

        return Kernel(cache.entry("kernels", name, fill), "6.12", "", "x86_64")

    assert modules.edited(kernel("old", {}).path, kernel("new", changes), tried) == sent


@pytest.fixture
def grown(box, monkeypatch):
    """A large entry that has outgrown the limit since the last trim."""
    monkeypatch.setattr(eviction, "GIB", 1 << 20)
    entry = cache.entry("sources", "a", lambda new: (new / "a").write_bytes(b"a" * (2 << 20)))
    cache.release()
    eviction.trim(3 << 20, SILENT)
    (entry / "b").write_bytes(b"b" * (2 << 20))
    return entry


def test_a_large_entry_that_has_grown_is_measured_a_little_later(grown, monkeypatch):
    for seconds, kept in (60, True), (0, False):
        monkeypatch.setattr(eviction, "PUT_OFF_SECONDS", seconds)
        (cache.root() / cache.TRIM_REQUEST).touch()
        eviction.trim(3 << 20, SILENT)
        assert grown.exists() == kept


def test_what_was_measured_beside_a_build_counts_in_the_next_trim(grown, monkeypatch):
    with monkeypatch.context() as patch, cache.locked(grown):
        patch.setattr(eviction, "PUT_OFF_SECONDS", 0)
        eviction.measure_ahead()
    (cache.root() / cache.TRIM_REQUEST).touch()
    eviction.trim(3 << 20, SILENT)

    assert not grown.exists()
