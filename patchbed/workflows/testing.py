"""Running a suite once, many times, or with and without the series, up to its verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.runs import compare, provenance, verdict
from patchbed.runs.comparison import Comparison
from patchbed.runs.journal import Journal
from patchbed.runs.report import Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.runs.verdict import Verdict
from patchbed.workflows import repeat


@dataclass(frozen=True)
class Tested:
    report: Report
    verdict: Verdict
    comparison: Comparison | None = None
    repeats: dict[str, object] = field(default_factory=dict)  # for --json


def run(
    runner: Runner,
    suite: Suite,
    kernel: Kernel,
    builder: Callable[[], Builder],
    *,
    with_base: bool = False,
    times: int | None = None,
    journal: Journal | None = None,
) -> Tested:
    """Run a suite. Only a comparison with the base calls for the builder."""
    if with_base:
        build = Build.of(kernel, needed_by="--compare")
        compared = compare.with_base(runner, suite, build, builder())
        return Tested(compared.after, verdict.of_comparison(compared), compared)
    if times:
        runs = repeat.repeated(runner, suite, kernel, times)
        counts = {"runs": runs.runs, "failed_runs": list(runs.failures)}
        return Tested(runs.report, runs.verdict, repeats=counts)
    report = runner.run(suite, kernel, journal=journal)
    return Tested(report, verdict.of(report))


def advice(report: Report) -> Iterator[str]:
    """Yield a line for the options that the tests seem to lack, and for how to get them."""
    if not isinstance(kernel := report.kernel, Build):
        return
    wanted = [test for test in report.tests if test.options]
    for test in wanted:
        yield f"{test.name} may need {' '.join(test.options)}"
    if options := dict.fromkeys(option for test in wanted for option in test.options):
        flags = (word for option in options for word in ("--config", option))
        yield f"to build with them: {provenance.command(kernel, *flags)}"
    failed = any(test.outcome in (Outcome.UNBUILT, Outcome.FAILED) for test in report.tests)
    if failed and report.suite == "bpf" and not kernel.config.profile:
        yield f"for all that BPF CI has: {provenance.command(kernel, '--profile', 'selftests')}"
