"""The task that finds what broke a test."""

import dataclasses
from json import dumps

from invoke.context import Context

from patchbed import json_output
from patchbed.arch import Arch
from patchbed.errors import BadInput, CheckFailed
from patchbed.files import printable
from patchbed.settings import VmSettings
from patchbed.tasks.base import (
    build_settings,
    existing,
    given,
    task,
    vm_settings,
    whole_number,
    workspace,
)
from patchbed.tasks.building import KERNEL_FLAGS, TREE_FLAGS, kernel_flags, tree_flags
from patchbed.tasks.output import ShownProgress, say
from patchbed.tasks.running import ALLOW_REPORT, CFLAGS, COMMAND_FLAGS, user_code, with_flags
from patchbed.tasks.selftesting import KUNITCONFIG
from patchbed.workspace import Workspace


@task(
    repeatable=["config", "make", "copy", "compile", "module", "kunitconfig", "allow_report"],
    k="judge by the guest tests that match this pytest expression",
    selftest="judge by selftests, named as for `selftests --only`",
    collection="the collection of --selftest (default: bpf)",
    kunit="judge by KUnit tests, named as for `kunit --only`",
    kunitconfig=KUNITCONFIG,
    suite="judge by this suite, such as smoke or one of suites/",
    cmd="judge by a command in the guest: status 0 is good, 125 cannot tell, any other is bad",
    series="the series whose patches to search. With --good: series to apply to each commit",
    good_patch="the number of a patch that is good (default: the series' base)",
    good="search the commits of --source after this good one",
    bad="and up to this bad one (default: HEAD)",
    skip_unbootable="step over a kernel that has a problem at boot, and do not call it bad",
    allow_report=ALLOW_REPORT,
    json="print one JSON object",
    **COMMAND_FLAGS,
    cflags=CFLAGS,
    **TREE_FLAGS,
    **KERNEL_FLAGS,
)
def bisect(
    c: Context,
    k: str = "",
    selftest: str = "",
    suite: str = "",
    cmd: str = "",
    copy: list[str] | None = None,
    compile: list[str] | None = None,
    module: list[str] | None = None,
    cflags: str = "",
    series: str = "",
    good_patch: str = "",
    good: str = "",
    bad: str = "",
    base: str = "",
    source: str = "",
    ref: str = "",
    refresh: bool | None = None,
    arch: str = "",
    profile: str = "",
    config: list[str] | None = None,
    make: list[str] | None = None,
    sandbox: bool | None = None,
    skip_unbootable: bool = False,
    allow_report: list[str] | None = None,
    json: bool = False,
    collection: str = "bpf",
    kunit: str = "",
    kunitconfig: list[str] | None = None,
) -> None:
    """Find the first patch of a series, or the first commit of a range, that breaks a test."""
    from patchbed import suites
    from patchbed.kbuild.builder import Builder
    from patchbed.runs.suite import Suite
    from patchbed.suites.command import Command
    from patchbed.suites.guest_tests.suite import GuestTests
    from patchbed.suites.kunit.suite import KUnit
    from patchbed.suites.selftests import names
    from patchbed.suites.selftests.suite import Selftests
    from patchbed.workflows.bisect import search
    from patchbed.workflows.bisect.job import Job

    flags = tree_flags(base, source, ref) | kernel_flags(c, arch, profile, config, make, sandbox)
    flags |= given(refresh=refresh)
    wanted, paths = build_settings(c, **flags, series=series), existing(copy)
    stray = ((paths or compile or module) and not cmd) or (kunitconfig and not kunit)
    if sum(map(bool, (k, selftest, kunit, suite, cmd))) != 1 or stray:
        raise BadInput(
            "say what to judge by: one of -k EXPR, --selftest NAME, --suite NAME, "
            "--kunit GLOB with any --kunitconfig, "
            "or --cmd CMD with any --copy, --compile and --module"
        )
    if (not wanted.source or ref or good_patch) if good else (bad or not series):
        raise BadInput(
            "say what to search: either --series NAME [--good-patch N], "
            "or --source PATH --good REF [--bad REF]"
        )

    def judged_by(place: Workspace, builder: Builder, arch: Arch) -> Suite:
        if selftest:
            return Selftests(builder, arch, collection, names.parse(selftest))
        if kunit:
            return KUnit(kunit, kunitconfig or ())
        if not cmd:
            return suites.find(suite, place) if suite else GuestTests(place, ["-k", k], quiet=True)
        command = Command(cmd, copy=paths, skip_status=search.CANNOT_TELL, fresh_guest=True)
        if compile or module:
            command.build = user_code(builder, compile, module, cflags)
        return command

    job = Job(
        workspace(c),
        wanted,
        vm_settings(c),
        judged_by,
        good=good,
        bad=bad or "HEAD",
        good_patch=whole_number("--good-patch", good_patch) if good_patch else 0,
        skip_unbootable=skip_unbootable,
        allow_report=tuple(with_flags(VmSettings(), allow_report=allow_report).allow_report),
    )
    with ShownProgress() as progress:
        found = job.run(progress)

    say(f"results: {job.results}")
    if json:
        values = json_output.head(found.verdict.ok, found.image) | {
            "suspects": list(map(dataclasses.asdict, found.suspects)),
            "steps": list(map(dataclasses.asdict, found.steps)),
        }
        print(dumps(values, indent=2), flush=True)
    else:
        print(*(printable(str(commit)) for commit in found.suspects), sep="\n", flush=True)
    if not found.verdict.ok:
        raise CheckFailed(found.verdict.summary)
