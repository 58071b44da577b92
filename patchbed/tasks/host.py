"""The tasks that look after the host and the workspace."""

import contextlib
from json import dumps

from invoke.context import Context

from patchbed import arch, json_output, sandbox
from patchbed.errors import HostError
from patchbed.guest import host
from patchbed.guest.machine import Machine
from patchbed.kbuild import selection
from patchbed.kbuild.kernel import Build
from patchbed.tasks.base import build_settings, task, workspace
from patchbed.tasks.output import ShownProgress, say, table
from patchbed.workflows.clean import clean_cache, clean_workspace
from patchbed.workspace import PROGRAM


@task(
    install="install what is missing, on Debian and its relatives; no package is removed",
    dev="include what only patchbed's own tests need",
    all="include the cross compilers, other QEMUs and gdb, which tasks otherwise fetch when needed",
)
def doctor(c: Context, install: bool = False, dev: bool = False, all: bool = False) -> None:
    """Check the host's tools, KVM and PMU, and say what to install."""
    from patchbed.workflows.host_check import HostCheck, advice

    check = HostCheck(workspace(c), build_settings(c), dev, all)
    if install:
        check.install(ShownProgress())
        return

    target, essential, missing = arch.find(check.settings.arch), check.essential(), check.missing()
    rows, unfit = [], check.unfit_for_tree()
    for need in check.needs():
        problem = need.problem()
        found = ".".join(map(str, need.version())) if need.minimum and not problem else ""
        remark = "(optional)" if problem and need not in essential else found
        if need.name in unfit:
            problem, remark = unfit[need.name], "(patchbed fetches Debian's for this tree)"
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
    print(f"Sandbox: {sandbox.why_not() or 'it works'}")
    for line in advice(missing):
        print(line, flush=True)
    if names := [need.name for need in missing if need in essential]:
        raise HostError(f"these are missing or too old: {', '.join(names)}")


@task(json="print one JSON object")
def status(c: Context, json: bool = False) -> None:
    """Show the selected kernel and the state of the guest."""
    kernel, state = selection.last_built(workspace(c)), Machine(workspace(c).vm).state()
    tree = kernel.tree if isinstance(kernel, Build) else None
    values = {
        "base": tree and tree.base,
        "version": tree and (tree.version or None),
        "base_asked": tree and (tree.asked or None),
        "base_pinned": tree and (tree.pinned or None),
        "arch": kernel and kernel.arch,
        "series": list(tree.series) if tree else [],
        "source": kernel and kernel.origin,
        "release": kernel and kernel.release,
        "build_id": kernel and (kernel.build_id or None),
        "kernel": kernel and str(kernel.image),
        "running": state is not None,
        "running_kernel": state and state.kernel,
        "accel": state and state.accel,
        "pmu": state and state.pmu,
        "pmu_probe": state and state.pmu_probe,
    }
    if json:
        head = json_output.head(None, kernel.image if kernel else None)
        print(dumps(head | values, indent=2), flush=True)
    else:
        table([(name, _plain(value)) for name, value in values.items() if value is not None])
        if not kernel:
            say(selection.why_none(workspace(c)))


@task(contextlib.nullcontext, cache="also empty the cache that all workspaces share")
def clean(c: Context, cache: bool = False) -> None:
    """Stop the guest, and delete what patchbed made in build/. trees/ stays."""
    clean_workspace(workspace(c), ShownProgress())
    if cache:
        clean_cache(ShownProgress())


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_plain(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return str(value)
