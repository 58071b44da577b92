"""The task that finds what broke a test."""

import dataclasses
import shutil
from json import dumps

from invoke.context import Context

from patchbed import cache, doctor
from patchbed.errors import BadInput, CheckFailed, unknown
from patchbed.files import printable
from patchbed.tasks.base import build_settings, existing, task, vm_settings, whole_number, workspace
from patchbed.tasks.building import KERNEL_FLAGS, TREE_FLAGS, kernel_flags, tree_flags
from patchbed.tasks.output import ShownProgress, say


@task(
    repeatable=["config", "copy"],
    k="judge by the guest tests that match this pytest expression",
    selftest="judge by BPF selftests, named as for `selftests --only`",
    cmd="judge by a command in the guest: status 0 is good, 125 cannot tell, any other is bad",
    copy="a file or folder to put into the command's folder; may be repeated",
    series="the series whose patches to search. With --good: series to apply to each commit",
    good_patch="the number of a patch that is good (default: the series' base)",
    good="search the commits of --source after this good one",
    bad="and up to this bad one (default: HEAD)",
    json="print one JSON object",
    **TREE_FLAGS,
    **KERNEL_FLAGS,
)
def bisect(
    c: Context,
    k: str = "",
    selftest: str = "",
    cmd: str = "",
    copy: list[str] | None = None,
    series: str = "",
    good_patch: str = "",
    good: str = "",
    bad: str = "",
    base: str = "",
    source: str = "",
    ref: str = "",
    arch: str = "",
    profile: str = "",
    config: list[str] | None = None,
    sandbox: bool | None = None,
    json: bool = False,
) -> None:
    """Find the first patch of a series, or the first commit of a range, that breaks a test."""
    from patchbed.build import request, series_base
    from patchbed.source.series import available
    from patchbed.suites.guest_tests.rig import Rig
    from patchbed.suites.selftests import names
    from patchbed.workflows.bisect import history, judges, search

    flags = tree_flags(base, source, ref) | kernel_flags(c, arch, profile, config, sandbox)
    wanted, paths = build_settings(c, **flags, series=series), existing(copy)
    if bool(k) + bool(selftest) + bool(cmd) != 1 or (paths and not cmd):
        raise BadInput(
            "say what to judge by: one of -k EXPR, --selftest NAME, or --cmd CMD with any --copy"
        )
    if (not wanted.source or ref or good_patch) if good else (bad or not series):
        raise BadInput(
            "say what to search: either --series NAME [--good-patch N], "
            "or --source PATH --good REF [--bad REF]"
        )

    place = dataclasses.replace(workspace(c), state="build/bisect")
    rig = Rig(place, vm_settings(c), workspace(c).results / "bisect", ("-k", k))
    with ShownProgress() as progress, cache.locked(place.build, progress):
        if good:
            stack = request.stack_for(place, wanted)
            span = history.of_range(wanted.source, good, bad or "HEAD", stack, progress)
        elif series not in (known := available(place)):
            raise unknown("series", series, known)
        else:
            first = whole_number("--good-patch", good_patch) if good_patch else 0
            below = series_base.find(place, known[series], wanted, progress, declared=True)
            stack, span = below.stack, history.of_series(below, first, progress)
        builder = request.builder_for(place, wanted, stack, progress)
        if not good:  # An option that the series asks for may come with a later patch.
            builder = builder.with_optional(on=stack[-1].fragments)
        doctor.require(doctor.to_build(builder.toolchain))
        shutil.rmtree(rig.evidence, ignore_errors=True)
        if selftest:
            judge = judges.selftests(rig, names.parse(selftest), builder)
        else:
            judge = judges.command(rig, cmd, paths) if cmd else judges.guest_tests(rig)
        found = search.run(span, builder, judge)

    say(f"results: {rig.evidence}")
    if json:
        print(dumps(dataclasses.asdict(found), indent=2), flush=True)
    else:
        print(*(printable(str(commit)) for commit in found.suspects), sep="\n", flush=True)
    if len(found.suspects) > 1:
        raise CheckFailed("the first bad one is among these, and only the last could be tried")
