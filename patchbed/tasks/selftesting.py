"""The tasks that run the tree's own tests."""

from invoke.context import Context

from patchbed.errors import BadInput
from patchbed.kbuild import selection
from patchbed.tasks import running, testing
from patchbed.tasks.base import task, whole_number, workspace
from patchbed.tasks.running import ALLOW_REPORT, BUILD, COMPARE, JSON, LEAKS, REPEAT

KUNITCONFIG = "a .kunitconfig or its directory, here or in the tree; may be repeated"


@task(
    repeatable=["allow_report"],
    only="tests as A,B: names, TEST/SUBTEST, globs, or lines of a CI log",
    all="every test but those in the tree's DENYLIST files",
    collection="a directory under tools/testing/selftests (default: bpf)",
    compare=COMPARE,
    repeat=REPEAT,
    guests="how many guests share the tests (default: vm.guests)",
    resume="keep the results of the last run of these tests on this kernel",
    build=BUILD,
    leaks=LEAKS,
    allow_report=ALLOW_REPORT,
    json=JSON,
)
def selftests(
    c: Context,
    only: str = "",
    all: bool = False,
    collection: str = "bpf",
    compare: bool = False,
    repeat: str = "",
    guests: str = "",
    resume: bool = False,
    allow_report: list[str] | None = None,
    json: bool = False,
    build: bool = True,
    leaks: bool | None = None,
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

    kernel = selection.selected_build(place, needed_by="selftests")
    vm = running.guest_settings(c, kernel, allow_report=allow_report, leaks=leaks)
    count = whole_number("--guests", guests) if guests else vm.guests
    runner = running.runner_for(c, vm, place.results / "selftests", guests=count)
    builder = running.builder_for(c)
    if named or all:
        suite = Selftests(builder, kernel.target.arch, collection, named or None)
    else:
        suite = Selftests.by_default(builder, kernel.target.arch, collection, place)
    (place.build / "selftests.log").write_text("")
    suite.check(kernel)  # before the minutes that another kernel may take
    suite.config = suite.config if build else ()
    fitted = running.kernel_for(c, suite, kernel)
    journal = None if compare or repeat else runner.journal(suite, fitted, resume=resume)
    testing.run_suite(
        c, suite, fitted, runner, compare=compare, repeat=repeat, json=json, journal=journal
    )


@task(
    repeatable=["kunitconfig", "allow_report"],
    only="a glob for the suites, or SUITE.CASE with a glob for each",
    kunitconfig=KUNITCONFIG,
    compare=COMPARE,
    repeat=REPEAT,
    build=BUILD,
    leaks=LEAKS,
    allow_report=ALLOW_REPORT,
    json=JSON,
)
def kunit(
    c: Context,
    only: str = "",
    kunitconfig: list[str] | None = None,
    compare: bool = False,
    repeat: str = "",
    build: bool = True,
    leaks: bool | None = None,
    allow_report: list[str] | None = None,
    json: bool = False,
) -> None:
    """Run the tree's KUnit tests, and report each case."""
    from patchbed.suites.kunit.suite import KUnit

    place, suite = workspace(c), KUnit(only, kunitconfig or ())
    suite.config = suite.config if build else ()
    kernel = selection.selected_build(place, needed_by="kunit")
    vm = running.guest_settings(c, kernel, allow_report=allow_report, leaks=leaks)
    runner = running.runner_for(c, vm, place.results / "kunit", guests=vm.guests)
    testing.run_suite(c, suite, kernel, runner, compare=compare, repeat=repeat, json=json)
