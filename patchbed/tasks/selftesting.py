"""The task that runs the tree's own selftests."""

from invoke.context import Context

from patchbed import cache, files
from patchbed.build import selection
from patchbed.errors import BadInput
from patchbed.tasks import running, testing
from patchbed.tasks.base import task, whole_number, workspace
from patchbed.tasks.running import ALLOW_REPORT, COMPARE


@task(
    repeatable=["allow_report"],
    only="tests as A,B: names, TEST/SUBTEST, globs, or lines of a CI log",
    all="every test but those in the tree's DENYLIST files",
    collection="a folder under tools/testing/selftests (default: bpf)",
    compare=COMPARE,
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
    guests: str = "1",
    resume: bool = False,
    allow_report: list[str] | None = None,
    json: bool = False,
) -> None:
    """Build some of the tree's own selftests, and run them in a fresh guest."""
    from patchbed.run.journal import Journal
    from patchbed.suites.selftests import names
    from patchbed.suites.selftests.suite import BPF, Selftests

    place, named = workspace(c), names.parse(only)
    if (only and (all or not named)) or (compare and resume):
        raise BadInput("give either --only A,B or --all, and either --compare or --resume")
    wanted = named or None
    if not named and not all and collection == BPF:
        wanted = names.parse_list(files.read_text(place.find("tests/selftests.txt")))

    kernel = selection.selected(place)
    vm = running.guest_settings(c, kernel, allow_report=allow_report)
    count = whole_number("--guests", guests)
    runner = running.runner_for(c, vm, place.results / "selftests", guests=count)
    suite = Selftests(
        running.builder_for(c, kernel, runner), collection, wanted, strict=bool(named)
    )
    key = cache.digest(kernel.path.name, collection, wanted, vm.allow_report)
    journal = None if compare else Journal(place.build / f"selftests/{key}.jsonl", resume=resume)
    (place.build / "selftests.log").write_text("")
    testing.run_suite(c, suite, kernel, runner, compare=compare, json=json, journal=journal)
