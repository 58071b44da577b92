"""The tasks that review a series."""

import contextlib
import io
import sys
from typing import TYPE_CHECKING

from invoke.context import Context

from patchbed.errors import BadInput, CheckFailed
from patchbed.files import printable
from patchbed.settings import BuildSettings, VmSettings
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
from patchbed.tasks.running import ALLOW_REPORT, CFLAGS, COMMAND_FLAGS, with_flags
from patchbed.workspace import Workspace

if TYPE_CHECKING:
    from patchbed.reviews.output.review import Review
    from patchbed.workflows.queue import Outcome
    from patchbed.workflows.review import Request


@task(
    repeatable=["config", "make", "allow_report", "checks", "skip", "suite", *COMMAND_FLAGS],
    series="a series under patches/. With --mail or --msgid: the one that it is a version of",
    mail="mail, a pull request or a diff, as for import",
    msgid="a message id or lore URL, as for import",
    range="your own commits, as A..B",
    patches="take only these patches of the series, such as 2,4-5",
    all="review every series in the mailbox that --mail names, unless that has been done",
    shard="with --all: take only the I-th of N shares of the queue, as I/N",
    base_commit="review on the commit of --source that the series is for (default), or on --ref",
    mutate="plant faults in the added lines, and list those that no test notices",
    budget="seconds for each collection's nearest tests, and for --mutate (default: 600)",
    deadline="seconds for the whole review (default: it grows with the plan)",
    plan="print what would be built and run, and why, and do none of it",
    checks="run only these checks, with commas between their names; or quick",
    skip="leave out these checks, with commas between their names",
    suite="also run this suite, with the series and without it; may be repeated",
    cmd="a reproducer, which must fail in the guest without the series and pass with it",
    allow_report=ALLOW_REPORT,
    json="print review.json in place of the summary",
    **COMMAND_FLAGS,
    cflags=CFLAGS,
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
    deadline: str = "",
    plan: bool = False,
    checks: list[str] | None = None,
    skip: list[str] | None = None,
    suite: list[str] | None = None,
    cmd: str = "",
    compile: list[str] | None = None,
    module: list[str] | None = None,
    cflags: str = "",
    copy: list[str] | None = None,
    patches: str = "",
    all: bool = False,
    shard: str = "",
) -> None:
    """Check each patch of a series, and whether its tests prove anything."""
    from patchbed.reviews.output import report
    from patchbed.workflows import review as workflow

    if range and (base or ref):
        raise BadInput("--range names both the series and its base, so give no other")
    if all and (series or msgid or range or patches or not mail):
        raise BadInput("--all takes every series of --mail, and nothing else that names a series")
    if shard and not all:
        raise BadInput("--shard shares out the queue of --all, so give that too")
    request = workflow.Request(
        series=series,
        mail=mail,
        msgid=msgid,
        range=range,
        patches=patches,
        base_commit=base_commit,
        any_arch=not arch,
        any_profile=not profile,
        checks=checks or (),
        skip=skip or (),
        suite=suite or (),
        cmd=cmd,
        cflags=cflags,
        compile=existing(compile),
        module=existing(module),
        copy=existing(copy),
        mutate=mutate,
        budget=whole_number("--budget", budget),
        deadline=whole_number("--deadline", deadline) if deadline else 0,
    )
    flags = tree_flags(base, source, ref) | kernel_flags(c, arch, profile, config, make, sandbox)
    wanted = build_settings(c, **flags, **given(refresh=refresh))
    vm = with_flags(vm_settings(c), allow_report=allow_report)
    if all:
        _review_queue(workspace(c), request, wanted, vm, shard=shard, plan=plan, json=json)
        return
    page, output = workflow.results_folder(workspace(c)) / report.PAGE, sys.stdout

    def show(review: "Review") -> None:
        text = report.as_json(review) if json else report.summary(review)
        print(text, end="", file=output, flush=True)

    # What a user's check prints must not end up in the JSON.
    with ShownProgress() as progress, contextlib.redirect_stdout(sys.stderr):
        if plan:
            preview = workflow.preview(workspace(c), request, wanted, progress)
            print(preview.as_json() if json else preview, end="", file=output)
            return
        result = workflow.run(workspace(c), request, wanted, vm, progress, on_report=show)
    if not result.ok:
        raise CheckFailed(f"the review's verdict is: {result.verdict}. Report: {page}")
    say(f"report: {page}")


def _review_queue(
    place: Workspace,
    request: "Request",
    wanted: BuildSettings,
    vm: VmSettings,
    *,
    shard: str,
    plan: bool,
    json: bool,
) -> None:
    from patchbed.reviews.output import report
    from patchbed.workflows import queue as workflow

    output = sys.stderr if json else sys.stdout

    def show(one: "Outcome") -> None:
        lines = f"{one.verdict:16}{one.subject}", *(f"    {remark}" for remark in one.remarks)
        print(printable("\n".join(lines)), file=output, flush=True)

    with ShownProgress() as progress, contextlib.redirect_stdout(sys.stderr):
        queue = workflow.run(
            place, request, wanted, vm, progress, shard=shard, dry_run=plan, on_outcome=show
        )
    print(queue.as_json() if json else f"{queue.counts}\n", end="", flush=True)
    if plan:
        return
    page = workflow.results_folder(place) / report.PAGE
    if not queue.ok:
        raise CheckFailed(f"the queue's verdict is: {queue.verdict}. Report: {page}")
    say(f"report: {page}")


@task(
    repeatable=["checks", "skip"],
    json="answer in the form that `b4 review` takes",
    series="review the whole series, and not only the one patch. It implies --json",
    checks="run only these checks (default: quick, or with --series all)",
    skip="leave out these checks",
)
def b4_check(
    c: Context,
    json: bool = False,
    series: bool = False,
    checks: list[str] | None = None,
    skip: list[str] | None = None,
) -> None:
    """Be b4's check command: review the mail on standard input."""
    from patchbed.source.mail import mailbox
    from patchbed.workflows import b4_hooks
    from patchbed.workflows.review import Request

    mail = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(mailbox.MAX_BYTES + 1)
    check = b4_hooks.check_series if series else b4_hooks.check_patch
    request = Request(checks=checks or (), skip=skip or ())
    # b4 takes any other output for a finding.
    with contextlib.redirect_stdout(io.StringIO()):
        answer = check(workspace(c), mail, request, build_settings(c), vm_settings(c))
    tool = "patchbed series" if series else "patchbed"
    print(answer.as_json(tool) if json or series else answer.as_lines(), end="", flush=True)
