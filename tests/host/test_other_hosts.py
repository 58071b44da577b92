"""Hosts that differ from Debian 12."""

import http.server
import os
import subprocess
import sys
import time

import archives
import fake_guest
import pytest
from verdicts import build_with

from patchbed import doctor, process, toolchain
from patchbed.arch import ARCHES
from patchbed.debian.archive import Archive
from patchbed.guest import host, machine, watchdog
from patchbed.source.bases import kernel_org


def install(folder, name, text="#!/bin/sh\n"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


def test_a_probe_stays_a_head_request_after_a_redirect(tmp_path, monkeypatch):
    def head(request):
        request.send_response(200 if "there" in request.path else 302)
        request.send_header("Location", "/there")
        request.end_headers()

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_HEAD", head)
    with archives.Server(tmp_path / "www").running() as server:
        assert kernel_org._read(f"{server.url}/moved", method="HEAD") == ""
    assert server.asked == []  # It lists each GET.


@pytest.mark.parametrize(
    ("others", "suffix"), [(["ld.lld"], ""), (["ld.lld", "ld.lld-21"], "-21"), ([], "-21")]
)
def test_llvm_whose_linker_has_no_version_in_its_name(tmp_path, monkeypatch, others, suffix):
    for name in ("clang-21", *others):
        install(tmp_path, name)
    (tmp_path / "clang").symlink_to("clang-21")
    monkeypatch.setenv("PATH", str(tmp_path))

    assert toolchain.Toolchain(ARCHES["x86_64"], llvm=True).ld == f"ld.lld{suffix}"


def test_a_new_compiler_and_libc_are_told_what_older_trees_expect(box, tmp_path, monkeypatch):
    install(tmp_path / "bin", "gcc-15", "#!/bin/sh\necho '#define __STDC_VERSION__ 202311L'\n")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(os, "confstr", lambda _: "glibc 2.43")

    variables = toolchain.Toolchain(ARCHES["x86_64"], variables=("CC=gcc-15",)).make_variables()

    assert "CC=patchbed-cc gcc-15 -std=gnu11" in variables
    assert "HOSTCC=gcc -Wno-error=discarded-qualifiers" in variables


def test_qemus_reason_for_refusing_kvm_is_kept_for_a_while(bed, monkeypatch):
    def command(kernel, root, settings, *, accel, **more):
        refusal = ["sh", "-c", "echo 'qemu: failed to set MSR 0x48b' >&2"]
        return (
            refusal
            if accel == "kvm"
            else fake_guest.qemu_command(kernel, root, settings, accel=accel)
        )

    monkeypatch.setattr(machine, "command", command)
    monkeypatch.setenv("INVOKE_VM_ACCEL", "auto")
    monkeypatch.setattr(host, "why_no_kvm", lambda *_: None)
    build_with(bed)

    assert "QEMU refused KVM (qemu: failed to set MSR 0x48b)" in bed.invoke("boot").err
    assert host.Facts.read().kvm_refusal == "qemu: failed to set MSR 0x48b"
    monkeypatch.setattr(host, "REFUSAL_SECONDS", -1)
    assert host.Facts.read().kvm_runs_guests is None


def test_a_long_boot_timeout_gives_kvm_no_longer_to_prove_itself(bed, monkeypatch):
    def command(kernel, root, settings, *, accel, **more):
        crawling = ["sh", "-c", "sleep 30; echo '[ 30.0] Linux version 6.12.0'"]
        usual = fake_guest.qemu_command(kernel, root, settings, accel=accel)
        return crawling if accel == "kvm" else usual

    monkeypatch.setattr(machine, "command", command)
    monkeypatch.setattr(watchdog.Watchdog, "now", lambda _: 60)
    monkeypatch.setattr(host, "why_no_kvm", lambda *_: None)
    monkeypatch.setenv("INVOKE_VM_ACCEL", "auto")
    monkeypatch.setenv("INVOKE_VM_BOOT_TIMEOUT", "1440")
    build_with(bed)

    assert bed.invoke("boot").status == 0
    assert host.Facts.read().kvm_runs_guests is False


@pytest.mark.parametrize(("is_busy", "status"), [(True, 0), (False, 4)])
def test_a_stall_at_boot_counts_only_if_the_guest_had_a_cpu(bed, monkeypatch, is_busy, status):
    def command(kernel, root, settings, **more):
        stall = ["echo", "watchdog: BUG: soft lockup - CPU#0 stuck for 26s! [swapper/0:1]"]
        is_patient = "watchdog_thresh" in settings.append
        return fake_guest.qemu_command(kernel, root, settings, **more) if is_patient else stall

    monkeypatch.setattr(machine, "command", command)
    monkeypatch.setattr(watchdog.Watchdog, "was_starved", is_busy)
    build_with(bed)

    assert bed.invoke("boot").status == status


def test_the_wait_for_a_cpu_is_seen_in_a_processs_children():
    core, spin = (
        min(os.sched_getaffinity(0)),
        "import time\nend = time.time() + 60\nwhile time.time() < end: pass",
    )
    script = f'for _ in 1 2; do taskset -c {core} "$0" -c "$1" & done; wait'
    with subprocess.Popen(["sh", "-c", script, sys.executable, spin], start_new_session=True) as sh:
        try:
            deadline = time.monotonic() + 50
            while max(dict(watchdog._waits_for_cpu(sh.pid)).values(), default=0) < 0.5:
                assert time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            os.killpg(sh.pid, 9)


@pytest.mark.parametrize(("release", "package"), [("bookworm", "misc"), ("forky", "riscv")])
def test_doctor_knows_what_a_first_boot_needs(monkeypatch, release, package):
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"VERSION_CODENAME": release})

    needs = {need.debian for need in doctor.to_boot(ARCHES["riscv64"])}

    assert {"apt", "dpkg", f"qemu-system-{package}"} <= needs


@pytest.mark.parametrize("words", [[], ["--ref", "HEAD"]])
def test_git_with_sha_256_as_its_default(box, monkeypatch, words):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    (box.linux / "link").symlink_to("Kconfig")
    box.commit()
    box.series("mine", ["Raise", ("kernel/answer.h", "1", "2")])

    assert box.answer("--source", box.linux, *words, "--series", "mine") == 2


def test_tools_get_rusts_variables(monkeypatch):
    for name in ("RUST_LIB_SRC", "LIBCLANG_PATH"):
        monkeypatch.setenv(name, "/opt/it")
        assert process.environment()[name] == "/opt/it"


def test_apts_proxy_is_used_and_stays_out_of_the_guests_root(box, tmp_path, monkeypatch):
    (tmp_path / "apt.conf").write_text('Acquire::http::Proxy "http://me:secret@proxy.invalid";\n')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    script = """#!/bin/sh
for word; do case $word in --aptopt=*) file=${word#*=} ;; esac; root=$word; done
mkdir -p "$root/etc/apt" && cp "$file" "$root/etc/apt/" && cp "$file" "$root/../used"
"""
    install(tmp_path / "bin", "mmdebstrap", script)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    Archive().unpack("trixie", ["dash"], tmp_path / "root")

    assert "secret@proxy.invalid" in (tmp_path / "used").read_text()
    assert not [*(tmp_path / "root").rglob("apt/*")]
