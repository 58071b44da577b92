"""pahole and sparse are judged by the tree. Debian's come from a small archive in a folder."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import archives
import pytest
from reviews import checks, only, review

from patchbed import doctor, process, sandbox, toolchain
from patchbed.arch import ARCHES
from patchbed.debian import on_demand
from patchbed.debian.archive import Archive
from patchbed.kbuild.kbuild import BIN
from patchbed.progress import SILENT

REQUIREMENTS = "Documentation/process/changes.rst"
OLD_SPARSE = '#!/bin/sh\n[ "$1" = --version ] && echo 0.6.4\n'


def package(folder, name, files, depends=""):
    """Build a .deb, and return its stanza for the index."""
    root, deb = folder / name, folder / f"{name}_1_all.deb"
    for path, source in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / path)
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\n{depends}"
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN/control").write_text(f"{control}Maintainer: Test\nDescription: test\n")
    subprocess.run(["dpkg-deb", "-Znone", "--build", root, deb], check=True, capture_output=True)
    digest = hashlib.sha256(deb.read_bytes()).hexdigest()
    place = deb.relative_to(folder.parent)
    return f"{control}Filename: {place}\nSize: {deb.stat().st_size}\nSHA256: {digest}\n\n"


@pytest.fixture
def publish(tmp_path, monkeypatch, signer):
    """publish(suite, program, text) makes a suite whose program prints the text."""
    monkeypatch.setenv("INVOKE_BUILD_DEBIAN_ARCHIVE", f"copy://{tmp_path}/debian")
    monkeypatch.setenv("INVOKE_BUILD_DEBIAN_KEYRING", str(signer.keyring))
    loader = next(Path("/usr/lib").glob(f"{os.uname().machine}-linux-gnu/ld-linux-*"))
    libc = {path.relative_to("/"): path for path in (loader, loader.with_name("libc.so.6"))}

    def add(suite, name, text, **release):
        folder = tmp_path / "debian" / suite
        folder.mkdir(parents=True)
        source = f'#include <stdio.h>\nint main(void) {{ puts("{text}"); }}'
        subprocess.run(["gcc", "-xc", "-", "-o", folder / "a"], input=source.encode(), check=True)
        index = package(folder, name, {f"usr/bin/{name}": folder / "a"}, "Depends: libc6\n")
        index += package(folder, "libc6", libc)
        archives.write_suite(tmp_path / "debian", suite, index, signer, **release)

    return add


def ask_for_pahole(box, version):
    box.replace(box.linux / REQUIREMENTS, "", f"pahole     {version}    pahole --version\n")
    with (box.linux / "Makefile").open("a") as file:
        file.write("$(info using $(shell $(PAHOLE) --version).)\n")
    box.release("6.12")


def log(box):
    return (box.root / "build/build.log").read_text()


def test_a_pahole_that_is_new_enough_is_the_hosts(box, publish):
    ask_for_pahole(box, "1.16")
    hosts = subprocess.check_output(["pahole", "--version"], text=True).strip()

    box.build()

    assert f"using {hosts}." in log(box)


@pytest.mark.parametrize("flags", [[], ["--sandbox"]], ids=["plain", "sandbox"])
def test_a_tree_that_asks_for_a_newer_pahole_gets_debians_once(box, publish, tmp_path, flags):
    ask_for_pahole(box, "8.5")
    publish("trixie", "pahole", "v8.10")

    box.build(*flags)
    assert "using v8.10." in log(box)

    shutil.rmtree(tmp_path / "debian")
    box.build(*flags, "--config", "CONFIG_MODULES=y")
    assert "using v8.10." in log(box)
    assert "older than 8.5" in box.invoke("doctor").out


def test_the_next_suite_is_tried_and_then_the_user_is_told(box, publish):
    publish("trixie", "pahole", "v8.4")
    publish("sid", "pahole", "v8.6")
    ask_for_pahole(box, "8.5")
    box.build()
    assert "using v8.6." in log(box)

    ask_for_pahole(box, "8.7")
    outcome = box.invoke("build")

    assert outcome.status == 3
    assert "needs pahole 8.7" in outcome.err
    assert "Debian has none that is new enough" in outcome.err


def test_an_expired_archive_is_taken_only_where_the_hosts_apt_takes_it(box, publish, monkeypatch):
    publish("trixie", "pahole", "v8.5", headers="Valid-Until: Fri, 02 Jan 2015 00:00:00 UTC\n")
    ask_for_pahole(box, "8.5")

    def build(check):
        text = f'Dir::Etc::parts "/dev/null"; Acquire::Check-Valid-Until "{check}";\n'
        monkeypatch.setenv("APT_CONFIG", str(box.write("apt.conf", text)))
        return box.invoke("build")

    assert "is expired" in build("true").err
    assert build("false").status == 0


def test_an_archive_out_of_reach_is_the_hosts_fault(box, publish):
    ask_for_pahole(box, "8.5")

    outcome = box.invoke("build")

    assert outcome.status == 3
    assert "fetching Debian's failed" in outcome.err
    assert "Put pahole 8.5 or later first on PATH." in outcome.err


@pytest.mark.parametrize(("answer", "status"), [(1, "warned"), (0, "not run")])
def test_sparse_runs_where_only_the_flags_of_the_arch_fail_kbuilds_test(box, answer, status):
    box.replace(box.linux / "Makefile", "$(if $(C),", "$(if $(KBUILD_CHECKSRC),")
    box.release_with({"scripts/checker-valid.sh": f"echo {answer}\n"})
    box.series("mine", ("Global", ("kernel/main.c", "", "int undeclared;\n")))

    [patch] = review(box, *only("sparse"), status=1 - answer)["patches"]

    found = checks(patch)["sparse"]
    assert (found["status"], "C=2 KBUILD_CHECKSRC=2" in found["command"]) == (status, bool(answer))


def test_review_gets_a_sparse_that_the_tree_accepts(box, publish, monkeypatch):
    test = '[ "$("$1" --version | head -n 1)" = "the new sparse" ] && echo 1 || echo 0\n'
    box.replace(box.linux / "scripts/checker-valid.sh", "", test)
    box.release("6.12")
    box.series("mine", ["Add", ("kernel/main.c", "", "#define A\n")])
    publish("sid", "sparse", "the new sparse\\nwarning: for the trial input")
    monkeypatch.setenv("PATH", str(box.write("bin/sparse", OLD_SPARSE).parent), prepend=os.pathsep)
    (box.root / "bin/sparse").chmod(0o755)

    [patch] = review(box, *only("sparse"), status=0)["patches"]

    assert checks(patch)["sparse"]["status"] == "passed"
    monkeypatch.setenv("INVOKE_BUILD_SOURCE", str(box.linux))
    assert "refused by scripts/checker-valid.sh" in box.invoke("doctor").out


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        (["-J", "-j", "a b"], ["-J", "a b"]),
        (["-J", "-j8", "--btf_features=var"], ["-J", "--btf_features=var"]),
        (
            ["-j8", "--btf_features=reproducible_build"],
            ["-j8", "--btf_features=reproducible_build"],
        ),
    ],
)
def test_pahole_uses_threads_only_where_its_output_stays_the_same(tmp_path, given, passed):
    (tmp_path / "pahole").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "pahole").chmod(0o755)

    output = subprocess.check_output([BIN / "patchbed-pahole", *given], env={"PATH": str(tmp_path)})

    assert output.decode().splitlines() == passed


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_ubuntus_bpftool_is_found_behind_its_wrapper(tmp_path, monkeypatch):
    wrapper = script(tmp_path / "sbin/bpftool", "echo bpftool not found for kernel >&2; exit 2")
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    monkeypatch.setattr(toolchain, "UBUNTU_TOOLS", tmp_path / "linux-tools")
    monkeypatch.setattr(doctor, "_os_release", lambda: {"ID": "debian", "UBUNTU_CODENAME": "noble"})
    [need] = [need for need in doctor.to_boot(ARCHES["x86_64"]) if need.name == "bpftool"]
    assert (need.problem(), doctor.install_command([need])[-1]) == (
        "missing",
        "linux-tools-generic",
    )

    real = script(tmp_path / "linux-tools/6.8.0-31-generic/bpftool", "echo bpftool v7.4.0")

    assert (need.problem(), toolchain.bpftool()) == (None, str(real))


def test_pacman_is_not_asked_for_what_only_the_aur_has(monkeypatch):
    monkeypatch.setattr(doctor, "_os_release", lambda: {"ID": "arch"})

    command, remark = doctor.advice([doctor.MMDEBSTRAP, doctor.PAHOLE]).splitlines()

    assert command.endswith("pacman -S --needed pahole")
    assert remark == "From the AUR: mmdebstrap"


@pytest.mark.parametrize("restricted", [True, False])
def test_apparmor_is_blamed_only_where_it_restricts(box, tmp_path, monkeypatch, restricted):
    bwrap = script(tmp_path / "bin/bwrap", "echo bwrap: setting up uid map: denied >&2; exit 1")
    monkeypatch.setenv("PATH", str(bwrap.parent), prepend=os.pathsep)
    monkeypatch.setattr(sandbox, "APPARMOR_RULE", box.write("rule", f"{restricted:d}\n"))

    build, check = box.invoke("build", "--sandbox"), box.invoke("doctor")

    assert build.status == 3
    for text in (build.err, check.out):
        assert "setting up uid map" in text
        assert ("bwrap-userns-restrict" in text) == restricted


def test_a_missing_gdb_is_fetched_once_and_stays_on_path(
    box, publish, monkeypatch, signer, tmp_path
):
    publish("trixie", "gdb-multiarch", "from Debian")
    archive, real = Archive(f"copy://{tmp_path}/debian", str(signer.keyring)), process.which

    def without_the_hosts(name):
        own = os.pathsep.join(at for at in os.get_exec_path() if at.startswith(str(tmp_path)))
        return shutil.which(name, path=own) if name == "gdb-multiarch" else real(name)

    monkeypatch.setattr(process, "which", without_the_hosts)
    for source in (archive, Archive("none")):
        with on_demand.supplying(source, SILENT):
            doctor.require([doctor.Need("gdb-multiarch", "gdb-multiarch")])
            assert process.run([process.which("gdb-multiarch")]) == "from Debian\n"
