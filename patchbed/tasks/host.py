"""The tasks that look after the host and the workspace."""

import os
import shlex
import shutil
from json import dumps
from pathlib import Path

from invoke.context import Context

from patchbed import arch, process
from patchbed import doctor as needs
from patchbed.build import selection
from patchbed.cache import root as cache_root
from patchbed.errors import HostError
from patchbed.guest import host
from patchbed.guest.machine import Machine
from patchbed.tasks.base import build_settings, task, workspace
from patchbed.tasks.output import say, table
from patchbed.toolchain import Toolchain
from patchbed.workspace import PROGRAM


@task(
    install="install what is missing, on Debian and its relatives",
    dev="include what only patchbed's own tests need",
)
def doctor(c: Context, install: bool = False, dev: bool = False) -> None:
    """Check the host's tools, KVM and PMU, and say what to install."""
    from patchbed.build.request import bases

    wanted = build_settings(c)
    target = arch.find(wanted.arch)
    essential = needs.to_build(Toolchain(target, wanted.llvm)) + needs.to_boot(target)

    def survey() -> tuple[list[needs.Need], list[needs.Need]]:
        everything = needs.for_everything(bases(workspace(c))) + [needs.BROWSER, needs.DISTCC] * dev
        return everything, [need for need in everything if need.problem()]

    everything, missing = survey()
    if install:
        if missing and needs.family() == "debian":
            _install(needs.as_root(["apt-get", "update"]), needs.install_command(missing))
            # A newer clang asks for the rest of its own LLVM.
            if more := [need for need in survey()[1] if need not in missing]:
                _install(needs.install_command(more))
        needs.require(needs.to_build(Toolchain(target, wanted.llvm)) + needs.to_boot(target))
        return

    rows = []
    for need in everything:
        problem = need.problem()
        found = ".".join(map(str, need.version())) if need.minimum and not problem else ""
        remark = "(optional)" if problem and need not in essential else found
        rows.append((problem or "ok", need.name, remark))
    table(rows)

    facts = host.Facts.read()
    no_kvm = host.why_no_kvm(facts, target)
    no_pmu = host.why_no_pmu(facts, target, "tcg" if no_kvm else "kvm")
    proof = "it runs guests" if facts.kvm_runs_guests else "it opens; the first boot will test it"
    print(f"\nKVM: {no_kvm or proof}")
    expected = f"expected. To test it: {PROGRAM} build boot --pmu require test"
    print(f"PMU: {no_pmu or expected}")
    if no_pmu:
        print(f"For an emulated PMU: {host.EMULATED_PMU}")
    if missing:
        print(needs.advice(missing), flush=True)
    if any(need in essential for need in missing):
        raise HostError("tools are missing")


@task(json="print one JSON object")
def status(c: Context, json: bool = False) -> None:
    """Show the selected kernel and the state of the guest."""
    kernel, state = selection.last_built(workspace(c)), Machine(workspace(c).vm).state()
    values = {
        "base": kernel and kernel.base,
        "arch": kernel and kernel.arch,
        "series": list(kernel.series) if kernel else [],
        "source": kernel and kernel.origin,
        "release": kernel and kernel.release,
        "build_id": kernel and kernel.build_id,
        "kernel": kernel and str(kernel.image),
        "running": state is not None,
        "running_kernel": state and state.kernel,
        "accel": state and state.accel,
        "pmu": state and state.pmu,
        "pmu_probe": state and state.pmu_probe,
    }
    if json:
        print(dumps(values, indent=2), flush=True)
    else:
        table([(name, _plain(value)) for name, value in values.items() if value is not None])


@task(cache="also delete the cache that all workspaces share")
def clean(c: Context, cache: bool = False) -> None:
    """Stop the guest, and delete the workspace's build/ folder. trees/ stays."""
    for guest in workspace(c).build.glob("**/vm"):
        Machine(guest).stop()
    for folder in filter(Path.exists, [workspace(c).build, *[cache_root()] * cache]):
        shutil.rmtree(folder)
        say(f"deleted {folder}")


def _install(*commands: list[str]) -> None:
    for command in commands:
        say(shlex.join(command))
        with process.spawn(command, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}) as apt:
            if apt.wait():
                say(f"that failed, with status {apt.returncode}")


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_plain(item)}" for name, item in value.items())
    return ", ".join(value) or "none" if isinstance(value, list) else str(value)
