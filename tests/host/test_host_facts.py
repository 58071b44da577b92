"""Why a guest has no KVM or no PMU, from what such hosts show in /dev, /proc and /sys."""

import dataclasses
from pathlib import Path

import pytest

from patchbed import doctor
from patchbed.arch import ARCHES
from patchbed.guest import expansion, host, machine
from patchbed.kbuild.kernel import Kernel
from patchbed.settings import VmSettings

PMUS = "sys/bus/event_source/devices"
ENABLE_PMU = "sys/module/kvm/parameters/enable_pmu"
BARE = {
    "dev/kvm": "",
    ENABLE_PMU: "Y\n",
    "proc/cpuinfo": "flags : fpu vmx\n",
    f"{PMUS}/software/type": "1",
}
INTEL = BARE | {f"{PMUS}/cpu/type": "4", f"{PMUS}/uncore_imc/cpumask": "0"}
CLOUD = {"proc/cpuinfo": "flags : fpu hypervisor lahf_lm\n"}
ARM = {"dev/kvm": "", f"{PMUS}/armv8_pmuv3_0/cpus": "0-7"}


@pytest.fixture
def facts(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def read(files, **others):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return dataclasses.replace(host.Facts.read(tmp_path), **{"machine": "x86_64"} | others)

    return read


def diagnose(facts, arch="x86_64"):
    accel = "tcg" if host.why_no_kvm(facts, ARCHES[arch]) else "kvm"
    return accel, host.why_no_pmu(facts, ARCHES[arch], accel)


@pytest.mark.parametrize(
    ("files", "others", "accel", "words"),
    [
        (CLOUD, {}, "tcg", ("no KVM", "nested virtualization")),
        ({}, {}, "tcg", ("no KVM", "firmware")),
        (INTEL, {"kvm_accessible": False}, "tcg", ("no access", "group kvm")),
        (INTEL | {ENABLE_PMU: "N\n"}, {}, "kvm", ("kvm.enable_pmu is off", "enable_pmu=1")),
        (BARE | CLOUD | {ENABLE_PMU: "N\n"}, {}, "kvm", ("hypervisor hides the PMU",)),
        (BARE, {}, "kvm", ("no driver",)),
        (
            BARE
            | {f"{PMUS}/cpu_core/cpus": "0-7", f"{PMUS}/cpu_atom/cpus": "8-15", ENABLE_PMU: "N"},
            {},
            "kvm",
            ("hybrid cores (cpu_atom, cpu_core)", "efficiency cores"),
        ),
    ],
)
def test_cause_and_cure(facts, files, others, accel, words):
    chosen, cause = diagnose(facts(files, **others))

    assert chosen == accel
    assert [word for word in words if word not in cause] == []


def test_hosts_that_can_give_a_pmu(facts):
    assert diagnose(facts(INTEL)) == ("kvm", None)
    assert diagnose(facts(INTEL), "arm64") == ("tcg", None)


def test_arm64_hosts(facts):
    assert diagnose(facts(ARM, machine="aarch64"), "arm64") == ("kvm", None)
    big_little = facts({f"{PMUS}/armv8_cortex_a53/cpus": "8-11"}, machine="aarch64")
    assert "taskset" in diagnose(big_little, "arm64")[1]


def test_what_a_boot_showed_of_kvm_is_remembered(facts):
    host.remember_kvm(works=False)
    assert "did not run a guest" in diagnose(facts(INTEL))[1]

    host.remember_kvm(works=True)
    assert diagnose(facts(INTEL)) == ("kvm", None)


@pytest.mark.parametrize(
    ("arch", "accel", "host_pmu", "pmu", "cpu"),
    [
        ("x86_64", "kvm", True, "auto", "host,pmu=on"),
        ("x86_64", "kvm", True, "off", "host,pmu=off"),
        ("x86_64", "tcg", True, "auto", "max"),
        ("arm64", "kvm", True, "require", "host,pmu=on"),
        ("arm64", "kvm", False, "auto", "host"),
        ("arm64", "tcg", False, "auto", "cortex-a57,pmu=on"),
        ("arm64", "tcg", False, "off", "cortex-a57,pmu=off"),
    ],
)
def test_the_cpu_on_the_command_line(arch, accel, host_pmu, pmu, cpu, monkeypatch):
    monkeypatch.setattr(doctor, "version", lambda _: "QEMU emulator version 9.0.0")
    kernel = Kernel(Path("/k"), "6.12.0", "ab", arch)
    settings = VmSettings(pmu=pmu)

    command = machine.command(kernel, Path("/r"), settings, accel=accel, host_pmu=host_pmu, port=1)

    choice = "-machine accel=kvm" if accel == "kvm" else "-accel tcg"
    assert f"{choice} -cpu {cpu} " in " ".join(command)
    assert ("--disable-kvm" in command) == (accel == "tcg")
    assert ("--kopt=initcall_blacklist=init_hw_perf_events" in command) == (pmu == "off")


@pytest.mark.parametrize(
    ("qemu", "accel"),
    [("7.2.22", "tcg,thread=single"), ("8.0.5", "tcg,thread=single"), ("8.1.0", "tcg")],
)
def test_cpus_take_turns_in_a_qemu_that_races_with_code_patching(qemu, accel, monkeypatch):
    monkeypatch.setattr(doctor, "version", lambda _: f"QEMU emulator version {qemu} (Debian 1:9)")
    kernel = Kernel(Path("/k"), "6.12.0", "ab", "x86_64")

    command = machine.command(kernel, Path("/r"), VmSettings(), accel="tcg", host_pmu=False, port=1)

    assert command[command.index("-accel") + 1] == accel


def test_virtmes_command_is_remembered_for_another_kernel_and_port_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "version", lambda _: "QEMU emulator version 9.0.0")
    old, new = (Kernel(Path(name), "6.12.0", "ab", "x86_64") for name in ("/old", "/new"))
    file, forward = tmp_path / "known", "user,hostfwd=tcp:127.0.0.1:{}-:22".format
    (tmp_path / "qemu-system-x86_64").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    qemu = str(tmp_path / "qemu-system-x86_64")

    def key(kernel, port, **settings):
        options = {"accel": "tcg", "host_pmu": False, "port": port}
        arguments = machine.command(kernel, Path("/r"), VmSettings(**settings), **options)
        return expansion.key_of(arguments, kernel)

    for unfit in ([qemu, "/virtme/unpacked"], ["/behind/a/script", "/old/bzImage"]):
        expansion.remember(file, key(old, 1), unfit, old)
        assert expansion.recall(file, key(old, 1), old) == []

    expansion.remember(file, key(old, 1), [qemu, "/old/bzImage", forward(1)], old)
    known = expansion.recall(file, key(new, 2), new)
    assert expansion.on_port(known, 2) == [qemu, "/new/bzImage", forward(2)]
    for other in ({"memory": 2048}, {"append": "quiet"}, {"network": True}):
        assert expansion.recall(file, key(new, 2, **other), new) == []
