"""The task that runs the tree's own selftests."""

from invoke.context import Context

from patchbed.build import selection
from patchbed.errors import BadInput
from patchbed.tasks import running, testing
from patchbed.tasks.base import task, whole_number, workspace
from patchbed.tasks.running import ALLOW_REPORT, COMPARE, REPEAT


@task(
    repeatable=["allow_report"],
    only="tests as A,B: names, TEST/SUBTEST, globs, or lines of a CI log",
    all="every test but those in the tree's DENYLIST files",
    collection="a folder under tools/testing/selftests (default: bpf)",
    compare=COMPARE,
    repeat=REPEAT,
    guests="how many guests share the tests (default: 1)",
    resume="keep the results of the last run of these tests on this kernel",
    allow_report=ALLOW_REPORT,
    json="print one JSON object",
)
def selftests(
    c: Context,
    only: str = "",
    all: bool = False,
    collection: str = "bpf",
    compare: bool = False,
    repeat: str = "",
    guests: str = "1",
    resume: bool = False,
    allow_report: list[str] | None = None,
    json: bool = False,
) -> None:
    """Build some of the tree's own selftests, and run them in a fresh guest."""
    from patchbed.suites.selftests import names
    from patchbed.suites.selftests.suite import Selftests

    place, named = workspace(c), names.parse(only)
    if only and all:
        raise BadInput("give either --only A,B or --all")
    if only and not named:
        raise BadInput(f"--only {only!r} names no test")
    if (compare or repeat) and resume:
        raise BadInput(
            "only a single run can be resumed. Leave out --resume, or --compare and --repeat."
        )

    kernel = selection.selected(place)
    vm = running.guest_settings(c, kernel, allow_report=allow_report)
    count = whole_number("--guests", guests)
    runner = running.runner_for(c, vm, place.results / "selftests", guests=count)
    builder = running.builder_for(c, kernel, runner)
    if named or all:
        suite = Selftests(builder, collection, named or None)
    else:
        suite = Selftests.by_default(builder, collection, place)
    journal = None if compare or repeat else runner.journal(suite, kernel, resume=resume)
    (place.build / "selftests.log").write_text("")
    testing.run_suite(
        c, suite, kernel, runner, compare=compare, repeat=repeat, json=json, journal=journal
    )
