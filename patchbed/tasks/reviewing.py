"""The task that reviews a series."""

import contextlib
import dataclasses
import shutil

from invoke.context import Context

from patchbed import cache
from patchbed.arch import ARCHES
from patchbed.arch import find as find_arch
from patchbed.errors import BadInput, CheckFailed
from patchbed.tasks.base import build_settings, given, task, vm_settings, whole_number, workspace
from patchbed.tasks.building import KERNEL_FLAGS, TREE_FLAGS, kernel_flags, tree_flags
from patchbed.tasks.output import ShownProgress, say
from patchbed.tasks.running import ALLOW_REPORT, with_flags


@task(
    repeatable=["config", "make", "allow_report"],
    series="a series under patches/. With --mail or --msgid: the one that it is a version of",
    mail="mail, a pull request or a diff, as for import",
    msgid="a message id or lore URL, as for import",
    range="your own commits, as A..B",
    base_commit="review on the commit of --source that the series is for (default), or on --ref",
    mutate="plant faults in the added lines, and list those that no test notices",
    budget="seconds for each collection's nearest tests, and for --mutate (default: 600)",
    allow_report=ALLOW_REPORT,
    json="print review.json in place of the summary",
    **TREE_FLAGS,
    **KERNEL_FLAGS,
)
def review(
    c: Context,
    series: str = "",
    mail: str = "",
    msgid: str = "",
    base: str = "",
    source: str = "",
    ref: str = "",
    refresh: bool | None = None,
    base_commit: bool = True,
    arch: str = "",
    profile: str = "",
    config: list[str] | None = None,
    make: list[str] | None = None,
    sandbox: bool | None = None,
    mutate: bool = False,
    budget: str = "600",
    allow_report: list[str] | None = None,
    json: bool = False,
    range: str = "",
) -> None:
    """Check each patch of a series, and whether its tests prove anything."""
    from patchbed.kbuild import request, series_base
    from patchbed.run.runner import Runner
    from patchbed.source.repo import user_identity
    from patchbed.workflows.review import report, run, subject

    if range and (series or mail or msgid or base or ref):
        raise BadInput("--range names both the series and its base, so give no other")
    flags = tree_flags(base, source, ref) | kernel_flags(c, arch, profile, config, make, sandbox)
    flags |= given(refresh=refresh)
    wanted, seconds = build_settings(c, **flags), whole_number("--budget", budget)
    vm = with_flags(vm_settings(c), allow_report=allow_report)
    place = dataclasses.replace(workspace(c), state="build/review")
    folder = workspace(c).results / "review"

    with ShownProgress() as progress, cache.locked(place.build, progress):
        if range:
            one, start = subject.of_range(place, wanted, range)
            wanted = dataclasses.replace(wanted, ref=start)
        else:
            one = subject.find(place, progress, name=series, mail=mail, msgid=msgid)
        own_base = base_commit and not range
        below = series_base.find(place, one, wanted, progress, declared=own_base, guess=own_base)
        targets = [request.target_for(place, wanted, below.stack, below.tree.base)]
        for name in (name for name in ARCHES if not arch and name != find_arch(wanted.arch).name):
            with contextlib.suppress(BadInput):  # The user's config is for one architecture.
                other = dataclasses.replace(wanted, arch=name)
                targets.append(request.target_for(place, other, below.stack, below.tree.base))
        builder = request.builder_for(place, wanted, progress)
        shutil.rmtree(folder, ignore_errors=True)  # Whatever comes, it is stale.
        runner = Runner(place.build, vm, folder, progress)
        result = run.review(below, builder, targets, runner, place, budget=seconds, mutate=mutate)
        report.write(
            result, folder, reviewer=user_identity(), local=[place.root], source=below.source
        )

    print(report.as_json(result) if json else report.summary(result), end="", flush=True)
    if not result.ok:
        raise CheckFailed(
            f"the review's verdict is: {result.verdict}. Report: {folder / 'index.html'}"
        )
    say(f"report: {folder / 'index.html'}")
