"""Giving selftests the options and the programs that the review's kernel and guest lack.

They first get the cheap options that their code names. An option that many objects depend on
costs most of a kernel, so it is added only for a test that has turned out to lack something,
or for one of the series' own that is named after it.
"""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from patchbed import cache
from patchbed.kbuild import fitting, wide_options
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kconfig import fragments
from patchbed.reviews.context import Context
from patchbed.reviews.testing import passing, selftests
from patchbed.reviews.testing.chosen import Chosen
from patchbed.runs.report import Case, Outcome, Report
from patchbed.runs.runner import Runner
from patchbed.suites.selftests import options, packages
from patchbed.suites.selftests.collection import BPF
from patchbed.suites.selftests.suite import Selftests

# How the usual tools, and the tests themselves, say that the kernel lacks something.
LACK = re.compile(
    r"not (found|supported|enabled|available|loaded)|unsupported|unknown .*(type|kind)|is unknown"
    r"|no such (file|device)|not implemented|CONFIG_|modprobe",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Equipment:
    options: tuple[str, ...] = ()  # each as CONFIG_NAME=value
    packages: tuple[str, ...] = ()

    def fitted(self, context: Context, kernel: Build) -> Build:
        """Return a kernel of the same tree that has the options."""
        if not self.options:
            return kernel
        return context.builder.build(passing.with_options(kernel.target, self.options), kernel.tree)

    def for_guests(self, runner: Runner) -> Runner:
        more = sorted({*runner.settings.packages, *self.packages})
        return replace(runner, settings=replace(runner.settings, packages=more))


NOTHING = Equipment()


def at_first(context: Context, chosen: Chosen) -> Equipment:
    """All the collections share one kernel, as long as that will do."""
    return context.once(_for_all) if chosen.check == selftests.NAME else NOTHING


def after(context: Context, chosen: Chosen, had: Equipment, report: Report) -> Equipment | None:
    """Return more than the tests of a report had, or None if nothing would help them."""
    suite = context.suite(chosen.label)
    if not isinstance(suite, Selftests) or any(case.signatures for case in report.tests):
        return None
    needy = [test for test in report.tests if _is_needy(test, is_own=chosen.own)]
    if missed := {one for test in needy for one in packages.missed_by(test)} - {*had.packages}:
        context.progress.say(f"adding the packages {', '.join(sorted(missed))} to the guest")
        return replace(had, packages=tuple(packages.rounded_up({*had.packages, *missed})))
    kernel = Build.of(report.kernel, needed_by="selftests")
    for wanted, avoid in _wishes(context, chosen, suite, kernel, needy) if needy else ():
        if more := _granted(context, kernel, wanted, avoid) - {*had.options}:
            return replace(had, options=(*had.options, *sorted(more)))
    return None


def _for_all(context: Context) -> Equipment:
    kernel, wanted, subjects = context.booting_kernel(), dict[str, str](), dict[str, str]()
    for chosen in context.plan.suites_of(selftests.NAME):
        with contextlib.suppress(BuildFailed):  # That is reported when its turn comes.
            suite = context.suite(chosen.label)
            assert isinstance(suite, Selftests)
            tests = suite.tests(kernel) if suite.name != BPF else []
            wanted |= _named(suite, kernel, tests) | _added_by_series(context, suite)
            listed = options.listed(kernel.tree, suite.name, kernel.toolchain.arch)
            titles = {test.partition(".")[0].upper() for test in tests if chosen.own}
            subjects |= {name: listed[name] for name in titles & listed.keys()}
    granted = _granted(context, kernel, _lacking(kernel, subjects), ())
    if lacking := _lacking(kernel, wanted):
        granted |= _granted(context, kernel, lacking, _wide(context))
    return Equipment(tuple(sorted(granted)))


def _is_needy(test: Case, *, is_own: bool) -> bool:
    """A test that the series leaves alone is content if a part of it passes, and none fails."""
    outcomes = {leaf.outcome for leaf in test.leaves}
    if outcomes == {Outcome.PASSED} or test.outcome.trouble:
        return False
    if is_own or outcomes == {Outcome.SKIPPED}:
        return True
    failures = (leaf for leaf in test.leaves if leaf.outcome.bad)
    said = (line for one in failures for line in (one.reason, *one.log[-1000:].splitlines()))
    # No option helps a test that looks for the folder in which it was built.
    return any(LACK.search(line) and str(cache.root()) not in line for line in said)


def _wishes(
    context: Context, chosen: Chosen, suite: Selftests, kernel: Build, needy: Collection[Case]
) -> Iterator[tuple[dict[str, str], Collection[str]]]:
    """Yield ever dearer options, each time with those that are too dear even as dependencies."""
    listed = options.listed(kernel.tree, suite.name, kernel.toolchain.arch)
    # Of the nearest tests, only the likeliest is worth most of a kernel.
    worthy = [test for test in needy if chosen.own or test.name == suite.tests(kernel)[0]]
    for tests, avoid in ((needy, _wide(context)), (worthy, ())):
        printed = {name: listed.get(name, "y") for t in tests for name in options.printed_by(t)}
        yield _lacking(kernel, printed), avoid
        yield _lacking(kernel, _named(suite, kernel, [test.name for test in tests])), avoid
    if suite.name != BPF and worthy:
        yield _as_modules(context, suite, kernel, worthy), ()
        yield _lacking(kernel, listed), _wide(context)
        if chosen.own and any(test.outcome is not Outcome.PASSED for test in needy):
            yield _lacking(kernel, listed), ()


def _named(suite: Selftests, kernel: Build, tests: Collection[str]) -> dict[str, str]:
    listed = options.listed(kernel.tree, suite.name, kernel.toolchain.arch)
    code = "\n".join(suite.source(kernel, test) for test in tests if listed)
    return options.named_in(code, listed, suite.name)


def _added_by_series(context: Context, suite: Selftests) -> dict[str, str]:
    whole, arch = context.submission.whole, context.target().arch
    old, new = (options.listed(tree, suite.name, arch) for tree in (whole.before, whole.after))
    return {name: value for name, value in new.items() if name not in old}


def _as_modules(
    context: Context, suite: Selftests, kernel: Build, tests: Collection[Case]
) -> dict[str, str]:
    """The review builds the series' code in, but a test may have to load it."""
    target = context.target()
    added = {one.name for one in target.config.extra if one not in target.shared.config.extra}
    loading = [test.name for test in tests if "modprobe" in suite.source(kernel, test.name)]
    named = _named(suite, kernel, loading)
    return {name: "m" for name in added if named.get(name) == "m"}


def _lacking(kernel: Build, wanted: Mapping[str, str]) -> dict[str, str]:
    final = fragments.values(kernel.dot_config)
    return {name: value for name, value in wanted.items() if final.get(name, "n") == "n"}


def _granted(
    context: Context, kernel: Build, wanted: Mapping[str, str], avoid: Collection[str]
) -> set[str]:
    """Return those that Kconfig can grant. An option that the user named keeps its value."""
    refused = {one.name for one in context.target().config.extra if one.value == "n"}
    if not (names := sorted(wanted.keys() - refused)):
        return set()
    ways = fitting.ways_to(
        *(context.builder, kernel.target, {}, kernel.tree),
        start=context.submission.base,
        options=names,
        avoid={"COMPILE_TEST", *refused, *avoid},
    )
    reached = (name for name, way in zip(names, ways.values(), strict=True) if way is not None)
    return {f"CONFIG_{name}={wanted[name]}" for name in reached}


def _wide(context: Context) -> list[str]:
    return wide_options.of(context.builder, context.target().shared, context.submission.base)
