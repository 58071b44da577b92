"""The task that runs the tree's own selftests."""

import dataclasses
import shlex
import shutil
from json import dumps
from typing import TYPE_CHECKING

from invoke.context import Context

from patchbed import files
from patchbed.build import selection
from patchbed.errors import BadInput, CheckFailed
from patchbed.tasks.base import build_settings, task, whole_number, workspace
from patchbed.tasks.guests import settings_for
from patchbed.tasks.output import ShownProgress, say
from patchbed.workspace import PROGRAM

if TYPE_CHECKING:
    from patchbed.suites.selftests.compare import Comparison
    from patchbed.suites.selftests.results import Result, Results

LOG_LINES = 12  # of a test that failed. junit.xml has them all.


@task(
    only="tests as A,B: names, TEST/SUBTEST, globs, or lines of a CI log",
    all="every test but those in the tree's DENYLIST files",
    collection="a folder under tools/testing/selftests (default: bpf)",
    compare="also run them without the series, and say what it changed",
    guests="how many guests share the tests (default: 1)",
    resume="keep the results of the last run of these tests on this kernel",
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
    json: bool = False,
) -> None:
    """Build some of the tree's own selftests, and run them in the guest."""
    from patchbed.build.remote import RemoteCompilers
    from patchbed.suites.selftests import compare as comparing
    from patchbed.suites.selftests import junit, names
    from patchbed.suites.selftests.builder import SelftestBuilder
    from patchbed.suites.selftests.catalogue import BPF, Catalogue
    from patchbed.suites.selftests.run import Runner

    place, wanted = workspace(c), names.parse(only)
    if (only and (all or not wanted)) or (compare and resume):
        raise BadInput("give either --only A,B or --all, and either --compare or --resume")
    kernel, folder = selection.selected(place), place.results / "selftests"
    if compare and not kernel.series:
        raise BadInput(f"there is nothing to compare: {kernel}")
    runner = Runner(place, settings_for(c, kernel), folder, whole_number("--guests", guests))

    with ShownProgress() as progress:
        settings, log = build_settings(c), place.build / "selftests.log"
        shop = SelftestBuilder(kernel, settings.jobs, log, progress, RemoteCompilers.of(settings))
        catalogue = Catalogue.of(shop, collection)
        if wanted:
            chosen = catalogue.named(wanted)
        elif all or collection != BPF:
            chosen = catalogue.everything()
        else:
            default = files.read_text(place.find("tests/selftests.txt"))
            chosen = catalogue.those_of(names.parse_list(default))
        shutil.rmtree(folder, ignore_errors=True)
        shop.log.write_text("")
        say(f"{len(chosen)} of the {collection} selftests, on {kernel}")
        if compare:
            base = Catalogue.of(shop.without_series(), collection)
            comparison = comparing.compare(runner, base, catalogue, chosen)
            junit.write(comparison.before, folder / "base/junit.xml")
            results = comparison.after
        else:
            runner = runner if json else dataclasses.replace(runner, on_result=_show)
            results = runner.run(catalogue, chosen, resume=resume)
    junit.write(results, folder / "junit.xml")

    if json:
        report: dict[str, object] = {"tests": results.tests, "counts": results.counts}
        report |= {"comparison": comparison.rows} if compare else {}
        print(dumps(report, indent=2, default=dataclasses.asdict), flush=True)
    elif compare:
        _show_changes(comparison)
    _advise(results)
    if not compare:
        if error := results.error():
            raise type(error)(f"{error}. Results: {folder}")
    elif any(row.change.blames for row in comparison.rows):
        raise CheckFailed(f"{comparison}. Results: {folder}")
    elif not results.passed:
        raise CheckFailed(f"no test passed, which is not a success. Results: {folder}")
    say(f"{comparison if compare else results}. Results: {folder}")


def _show(test: "Result") -> None:
    lines = []
    for case in test.cases:
        lines.append(f"{case.outcome:8} {case.name}" + f": {case.reason}" * bool(case.reason))
        if case.outcome.bad:
            log = [line for line in case.log.splitlines() if ":PASS:" not in line]
            lines += (f"{'':8} | {line}" for line in log[-LOG_LINES:] + case.trouble.splitlines())
    print(files.printable("\n".join(lines)), flush=True)


def _show_changes(comparison: "Comparison") -> None:
    from patchbed.suites.selftests.compare import Change

    for row in comparison.rows:
        if row.change != Change.SAME:
            line = f"{row.change:20}  {row.name}" + f": {row.reason}" * bool(row.reason)
            print(files.printable(line), flush=True)


def _advise(results: "Results") -> None:
    for test in results.tests:
        if test.options:
            say(f"{test.name} may want {' '.join(test.options)}")
    if options := [word for option in results.options for word in ("--config", option)]:
        say(f"to build with them: {PROGRAM} build {shlex.join([*results.kernel.flags, *options])}")
