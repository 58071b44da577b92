"""What each name for --base gives, and from where."""

import dataclasses
import json
import shlex
import shutil

import pytest
from archives import Debian, KernelOrg, endless, make_tarball

from patchbed import cache
from patchbed.errors import BadInput
from patchbed.kbuild import request, selection
from patchbed.progress import SILENT, Progress
from patchbed.runs import provenance
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source.bases import archive, kernel_org, names
from patchbed.workflows.bench.track import Track
from patchbed.workspace import Workspace

COMMENT = "Comment", ("kernel/main.c", "", "/* mine */\n")


@pytest.fixture
def korg(box, tmp_path, monkeypatch):
    with KernelOrg(tmp_path / "kernel.org").running() as server:
        monkeypatch.setenv("INVOKE_BUILD_MIRROR", f"{server.url}/pub/linux/kernel/")
        monkeypatch.setenv("INVOKE_BUILD_RELEASES", f"{server.url}/releases.json")
        monkeypatch.setenv("INVOKE_BUILD_SNAPSHOTS", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture
def debian(box, signer, tmp_path, monkeypatch):
    with Debian(tmp_path / "debian").running() as server:
        server.signer = signer
        monkeypatch.setenv("INVOKE_BUILD_DEBIAN_ARCHIVE", server.url)
        monkeypatch.setenv("INVOKE_BUILD_DEBIAN_KEYRING", str(signer.keyring))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def pinned(box, base, *flags):
    return box.build("--base", base, *flags)["base_pinned"]


def fails(box, *flags):
    """The message of a build that could not get its source. Nothing of a download is kept."""
    outcome = box.invoke("build", *flags)
    assert outcome.status == 3, outcome.err
    assert not list(cache.root().glob("downloads/*/"))
    assert not (box.root / "build/bases.json").exists()
    return outcome.err


def build_line(box):
    return shlex.split(provenance.command(selection.selected(Workspace(box.root))))[2:]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" V7.3-RC2\r\n", "7.3-rc2"),
        ("7.3.0-rc2", "7.3-rc2"),
        ("7.10", "7.10"),
        ("Kernel.org:Stable", "kernel.org:stable"),
        ("debian:7.3~rc7-1~exp1", "debian:7.3~rc7-1~exp1"),
    ],
)
def test_names_as_they_are_typed(typed, name):
    assert str(names.parse(typed)) == name


@pytest.mark.parametrize("typed", ["7", "7.3.", "../7.3", "7.3.8-1", "fedora:7.3", "next-1", ""])
def test_a_wrong_name_is_told_the_right_forms(typed):
    with pytest.raises(BadInput, match=r"X\.Y-rcN, mainline"):
        names.parse(typed)


def test_each_name_on_kernel_org(box, korg):
    for version in ("7.3", "7.3.9", "7.3.10", "7.30.50", "7.4-rc2", "next-20260101"):
        korg.publish(version)
    korg.announce(mainline="7.4-rc2", stable="7.3.9")
    expected = {
        "7.3": ("7.3", "7.3.10"),
        "7.3.0": ("7.3", "7.3.0"),
        "stable": ("7.3", "7.3.9"),
        "7.3.9": ("7.3", "7.3.9"),
        "mainline": ("7.4", "7.4-rc2"),
        "7.4-rc2": ("7.4", "7.4-rc2"),
        "next": ("7.4", "next-20260101"),
    }

    for name, (base, version) in expected.items():
        status = box.build("--base", name)
        keys = "base_asked", "base", "version", "base_pinned"
        assert [status[key] for key in keys] == [name, base, version, f"kernel.org:{version}"]
    assert len([path for path in korg.asked if ".tar." in path]) == 5
    assert "kernel.org:next-20260101" in box.invoke("status").out


def test_mainline_in_the_merge_window_is_the_release_itself(box, korg):
    korg.publish("7.3"), korg.publish("7.3.1")
    korg.announce(mainline="7.3", stable="7.3.1")

    assert pinned(box, "mainline") == "kernel.org:7.3.0"


def test_no_other_version_stands_in(box, korg, debian):
    korg.publish("6.12.5")
    debian.publish("experimental", "7.4~rc3-1~exp1", "7.4-rc3")

    assert "There is 6.12.5." in box.refuses("build", "--base", "6.12.4")
    assert "There is 7.4-rc3." in box.refuses("build", "--base", "7.4")
    assert "unknown base '7.4-rc2'" in box.refuses("build", "--base", "7.4-rc2")


def test_a_name_moves_only_on_request(box, korg):
    korg.publish("7.3.1", 11)
    korg.announce(mainline="7.3", stable="7.3.1")
    box.write("invoke.yaml", "build: {base: stable}")
    assert box.answer() == 11
    line = build_line(box)
    korg.publish("7.3.2", 12)
    korg.announce(mainline="7.3", stable="7.3.2")
    korg.asked.clear()

    assert "stable is kernel.org:7.3.1. To look for a newer" in box.invoke("build").err
    assert not korg.asked
    cache.release(), shutil.rmtree(cache.root())
    assert box.answer() == 11
    assert "was kernel.org:7.3.1, and is now kernel.org:7.3.2" in (
        box.invoke("build", "--refresh").err
    )
    assert (box.answer(), box.answer(*line), box.answer()) == (12, 11, 12)


def test_another_workspace_needs_no_network_and_moves_nothing_here(box, korg, tmp_path):
    def elsewhere(**more):
        wanted = BuildSettings("7.3", mirror=f"{korg.url}/pub/linux/kernel", **more)
        return request.base_tree(Workspace(tmp_path / "other"), wanted, SILENT).version

    korg.publish("7.3.1")
    pinned(box, "7.3")
    korg.publish("7.3.2")
    korg.asked.clear()

    assert (elsewhere(), korg.asked) == ("7.3.1", [])
    assert elsewhere(refresh=True, debian_archive="none") == "7.3.2"
    assert pinned(box, "7.3") == "kernel.org:7.3.1"


def test_a_refresh_that_fails_or_goes_back_changes_nothing(box, korg, debian):
    korg.publish("7.3.9")
    pinned(box, "7.3")
    korg.go_down()

    assert box.invoke("build", "--base", "7.3", "--refresh").status == 3
    debian.publish("testing", "7.3.8-1", "7.3.8")
    assert "only debian:7.3.8-1" in box.invoke("build", "--base", "7.3", "--refresh").err
    assert pinned(box, "7.3") == "kernel.org:7.3.9"


def test_local_tarballs_come_first_and_go_by_their_content(box, korg, tmp_path):
    make_tarball(tmp_path / "linux-source-7.3.tar.xz", "7.3.8", 8)
    make_tarball(tmp_path / "linux-7.4-rc1.tar.gz", "7.4-rc1", 41)
    make_tarball(tmp_path / "linux-7.3.7.tar.xz", "7.3.6", 6)
    make_tarball(tmp_path / "linux-source-mine.tar.xz", "7.3.8", 99)
    korg.publish("7.3.7", 7), korg.publish("7.3.9", 9)

    assert [box.answer("--base", name) for name in ("7.3", "7.3.8", "7.4-rc1")] == [8, 8, 41]
    assert not korg.asked
    assert [box.answer("--base", name) for name in ("7.3.7", "kernel.org:7.3")] == [7, 9]
    assert "nothing to refresh" in box.invoke("build", "--base", "7.3", "--refresh").err
    assert "mine.tar.xz is Linux 7.3.8" in box.invoke("build", "--base", "mine").err
    assert box.answer(*build_line(box)) == 99


def test_the_build_line_outlasts_an_upgrade_of_the_local_tarball(box, tmp_path):
    make_tarball(tmp_path / "linux-source-6.12.tar.xz", "6.12.5", 5)
    box.build()
    line = build_line(box)
    make_tarball(tmp_path / "linux-source-6.12.tar.xz", "6.12.6", 6)

    assert (line, box.answer(), box.answer(*line)) == (["--base", "6.12.5"], 6, 5)


def test_a_tree_under_edit_keeps_its_base_until_it_is_rebased(box, korg):
    box.series("mine/7.3", COMMENT)
    korg.publish("7.3.1", 11)
    korg.announce(mainline="7.3", stable="7.3.1")
    assert box.invoke("edit", "--series", "mine", "--base", "stable").status == 0
    korg.publish("7.3.2", 12)
    korg.announce(mainline="7.3", stable="7.3.2")
    assert box.answer("--base", "stable", "--refresh") == 12
    answer = box.root / "trees/mine/kernel/answer.h"

    assert box.invoke("edit").status == 0
    assert (box.answer(), box.answer("--refresh"), "11" in answer.read_text()) == (11, 11, True)
    assert "needs --base" in box.refuses("edit", "--refresh")
    assert box.invoke("rebase", "--base", "stable", "edit").status == 0
    assert (box.answer(), "12" in answer.read_text()) == (12, True)


def test_a_tree_can_be_rebased_off_a_base_that_is_gone(box, tmp_path):
    box.series("mine", COMMENT)
    make_tarball(tmp_path / "linux-source-6.12.tar.xz", "6.12.5", 5)
    assert box.invoke("edit", "--series", "mine").status == 0
    make_tarball(tmp_path / "linux-source-6.12.tar.xz", "6.12.6", 6)
    assert box.answer() == 5
    cache.release(), shutil.rmtree(cache.root())

    assert "the edited mine. To move it: invoke rebase" in box.refuses("build")
    assert box.invoke("rebase", "--base", "6.12", "edit").status == 0
    assert box.answer() == 6


def test_a_tree_with_no_pinned_base_builds_beside_one_that_has_it(box):
    box.series("old", ("Old", ("old.txt", "", "old\n")))
    box.series("new", COMMENT)
    assert box.invoke("edit", "--series", "old", "edit", "--series", "new").status == 0
    box.replace(box.root / "trees/old/.git/patchbed.json", ',\n      "pinned": "6.12.0"', "")

    assert box.build()["series"] == ["new", "old"]


def test_bench_starts_from_the_tarball_that_the_name_means(box, korg, tmp_path):
    korg.publish("7.4-rc2")
    wanted = BuildSettings("kernel.org:7.4-rc2", snapshots=korg.url)
    base = request.base_tree(Workspace(box.root), wanted, SILENT)
    (cache.root() / "bench/kernel.org-7.4-rc2/plain/patches").mkdir(parents=True)  # No series.
    track = Track(base, VmSettings(), log=tmp_path / "log", progress=SILENT)

    inner = dataclasses.replace(track._build, mirror="none", debian_archive="none")

    assert request.base_tree(track.patchbed.workspace, inner, SILENT).id == base.id


def test_review_and_bisect_take_the_same_names(box, korg):
    box.series("mine/6.12", COMMENT)
    box.series("mine/7.4", COMMENT, box.bug("boot:panic"))
    korg.publish("7.4-rc2")
    korg.announce(mainline="7.4-rc2", stable="7.3.1")
    flags = "--series", "mine", "--base", "mainline", "--json"

    review = json.loads(box.invoke("review", *flags).out)
    bisect = box.invoke("bisect", *flags, "--refresh", "--cmd", "true")

    assert (review["base_tree"]["version"], len(review["patches"])) == ("7.4.0-rc2", 2)
    assert "mainline is still kernel.org:7.4-rc2" in bisect.err
    assert "Add a bug" in bisect.out


def test_matrix_takes_the_same_names(box, korg):
    korg.publish("7.4-rc2")

    outcome = box.invoke("matrix", "--base", "7.4-rc2", "--base", "nope")

    assert {row.split()[0] for row in outcome.out.splitlines()[-4:]} == {"7.4-rc2", "nope"}
    assert "7.4-rc2 is kernel.org:7.4-rc2" in outcome.err


def test_a_download_with_the_wrong_sum_or_version_is_not_kept(box, korg):
    file = korg.publish("7.3.1")
    right = file.read_bytes()
    file.write_bytes(right + b"!")
    korg.publish("7.4-rc2", holding="7.4-rc1")
    cut = korg.publish("7.4-rc3")
    cut.write_bytes(cut.read_bytes()[:-4])

    assert "not the published" in fails(box, "--base", "7.3")
    assert "holds Linux 7.4-rc1" in fails(box, "--base", "7.4-rc2")
    assert "is damaged" in fails(box, "--base", "7.4-rc3")
    file.write_bytes(right)
    assert box.answer("--base", "7.3") == 1


@pytest.mark.parametrize("fault", ["ended at 5 of 100", "timed out", "took more than"])
def test_a_download_that_stops_or_crawls_is_ended(box, korg, monkeypatch, fault):
    def begin(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 100\r\n\r\nfirst")
        if not fault.startswith("ended"):
            korg.ended.wait()

    korg.publish("7.3.1")
    korg.faults[".tar.xz"] = begin
    if fault == "timed out":
        monkeypatch.setattr(archive, "SECONDS_WITHOUT_DATA", 0.2)
    if fault == "took more than":
        monkeypatch.setattr(archive, "SECONDS_TO_DOWNLOAD", 0)

    assert fault in fails(box, "--base", "7.3")


@pytest.mark.parametrize("content", ["<html>Log in</html>", "[]", '{"releases": []}'])
def test_a_page_that_is_not_the_listing_is_the_hosts_trouble(box, korg, content):
    korg.publish("7.3.1").with_name("sha256sums.asc").write_text(content)
    (korg.folder / "releases.json").write_text(content)

    assert "lists no release" in fails(box, "--base", "7.3")
    assert "does not say which version stable is" in fails(box, "--base", "stable")


@pytest.mark.parametrize(("file", "base"), [(".asc", "7.3"), (".json", "stable"), (".xz", "7.3")])
def test_an_answer_without_end_is_cut_off(box, korg, monkeypatch, file, base):
    korg.publish("7.3.1")
    monkeypatch.setattr(archive, "MAX_TARBALL_BYTES", 8 << 20)
    for head in b"\r\n", b"Content-Length: 9000000000\r\n\r\n":
        korg.faults[file] = endless(b"HTTP/1.0 200 OK\r\n" + head)
        assert "limit of 8 MiB" in fails(box, "--base", base)

    monkeypatch.setattr(archive, "SECONDS_TO_DOWNLOAD", 0.2)
    if file != ".xz":
        monkeypatch.setattr(kernel_org, "SECONDS_TO_ANSWER", 0.2)
    korg.faults[file] = endless(b"HTTP/1.0 200 OK\r\nSlow: ", b"x", pause=0.02)
    assert "took more than 0.2 s" in fails(box, "--base", base)


def test_the_body_of_a_redirect_is_not_read(box, korg):
    sums = korg.publish("7.3.1").with_name("sha256sums.asc")
    sums.rename(korg.folder / "moved")
    korg.faults[".asc"] = endless(b"HTTP/1.0 302 Found\r\nLocation: /moved\r\n\r\n", b"x", 0.02)

    assert pinned(box, "7.3") == "kernel.org:7.3.1"


@pytest.mark.parametrize("version", ["7.3.1", "7.4-rc1"])
def test_a_download_that_unpacks_to_too_much_is_dropped(box, korg, monkeypatch, version):
    monkeypatch.setattr(kernel_org, "MAX_UNPACKED_BYTES", 2 * korg.publish(version).stat().st_size)

    assert "unpacks to more than the limit" in fails(box, "--base", version)


def test_a_debian_package_ends_at_the_size_that_its_list_gives(box, debian):
    debian.publish("stable", "7.3.8-1", "7.3.8")
    debian.faults[".deb"] = endless(b"HTTP/1.0 200 OK\r\nContent-Length: 900000000\r\n\r\n")

    assert "received signal 25" in fails(box, "--base", "debian:7.3")  # SIGXFSZ


def test_a_download_shows_its_progress(box, korg):
    size, heard = korg.publish("7.3.1").stat().st_size, []
    progress = Progress()
    progress.received = lambda *amounts: heard.append(amounts)
    wanted = BuildSettings("kernel.org:7.3", mirror=f"{korg.url}/pub/linux/kernel")

    request.base_tree(Workspace(box.root), wanted, progress)

    assert heard[-1] == (size, size)


def test_debian_serves_when_kernel_org_is_silent(box, korg, debian, monkeypatch):
    korg.faults[""] = lambda _: korg.ended.wait()
    monkeypatch.setattr(kernel_org, "SECONDS_TO_ANSWER", 0.2)
    debian.publish("stable-backports", "7.3.8-1~bpo13+1", "7.3.8")

    said = box.invoke("build", "--base", "7.3").err

    assert "sha256sums.asc: timed out" in said
    assert "taking Linux 7.3.8 with Debian's patches. It is Debian's newest" in said
    assert build_line(box) == ["--base", "debian:7.3.8-1~bpo13+1"]


def test_each_name_in_whichever_suite_has_it(box, debian):
    debian.publish("stable-backports", "7.3.9-1~bpo13+1", "7.3.9")
    debian.publish("stable-backports", "7.3.10-1~bpo13+1", "7.3.10")
    debian.publish("unstable", "7.3.10-2", "7.3.10")
    debian.publish("experimental", "7.4~rc3-1~exp1", "7.4-rc3")
    expected = {
        "7.3": "7.3.10-2",
        "7.3.9": "7.3.9-1~bpo13+1",
        "stable": "7.3.10-2",
        "mainline": "7.4~rc3-1~exp1",
        "7.4-rc3": "7.4~rc3-1~exp1",
    }

    assert {name: pinned(box, name).removeprefix("debian:") for name in expected} == expected


def test_the_build_line_gets_debians_source_even_if_kernel_org_has_that_version(box, korg, debian):
    debian.publish("testing", "7.3.8-1", "7.3.8", 21)
    box.build("--base", "7.3.8")
    line = build_line(box)
    debian.publish("unstable", "7.3.8-2", "7.3.8", 22)
    korg.publish("7.3.8", 23)
    cache.release(), shutil.rmtree(cache.root())

    assert box.answer(*line) == 21
    cache.release(), shutil.rmtree(cache.root()), shutil.rmtree(debian.folder / "dists/testing")
    assert "anew, add --refresh" in box.invoke("build", "--base", "7.3.8").err
    assert box.answer("--base", "7.3.8", "--refresh") == 23


@pytest.mark.parametrize("signed_by", ["stranger", None])
def test_a_suite_without_debians_signature_is_not_used(box, debian, signed_by):
    debian.publish("testing", "7.3.8-1", "7.3.8", signed_by=signed_by)

    assert "apt says" in fails(box, "--base", "7.3")
    assert not [path for path in debian.asked if path.endswith(".deb")]


def test_a_package_that_differs_from_its_index_is_not_kept(box, debian):
    deb = debian.publish("testing", "7.3.8-1", "7.3.8")
    deb.write_bytes(deb.read_bytes()[::-1])

    assert "Hash Sum mismatch" in fails(box, "--base", "7.3")


def test_the_hosts_apt_names_the_archive_and_its_hooks_do_not_run(
    box, debian, tmp_path, monkeypatch
):
    debian.publish("testing", "7.3.8-1", "7.3.8")
    (debian.folder / "debian").symlink_to(".")
    sources = box.write("apt/sources.list", f"deb {debian.url}/debian bookworm main\n")
    hook = f'APT::Update::Post-Invoke {{ "touch {tmp_path}/hooked"; }};'
    conf = f'Dir::Etc::sourcelist "{sources}"; Dir::Etc::sourceparts "-"; {hook}'
    monkeypatch.setenv("APT_CONFIG", str(box.write("apt/apt.conf", conf)))
    monkeypatch.delenv("INVOKE_BUILD_DEBIAN_ARCHIVE")

    assert pinned(box, "7.3") == "debian:7.3.8-1"
    assert not (tmp_path / "hooked").exists()
