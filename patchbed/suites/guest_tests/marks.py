"""The marks with which a guest test says what it needs."""

from collections.abc import Collection

import pytest

from patchbed import arch
from patchbed.errors import unknown
from patchbed.kbuild import symbols
from patchbed.kbuild.kernel import Build
from patchbed.settings import report_pattern
from patchbed.source.series import version

MARKS = (
    "series(*names): left out unless all these series are applied",
    "without_series(*names): left out if any of these series is applied",
    "arch(*names): left out on other architectures",
    "linux(since=None, before=None): left out on other kernel versions, given as '6.2'",
    "symbol(*names): left out unless the kernel has these functions or variables",
    "guard: it guards existing behaviour, so review expects it to pass without its series too",
    "pmu: skipped unless the guest has a PMU that counts and samples",
    "allow_report(*patterns): kernel reports that match a regular expression do not fail it",
    "deadline(seconds): how long the test may take, in place of vm.test_timeout",
)


def named(item: pytest.Item, kind: str) -> list[str]:
    return [name for mark in item.iter_markers(kind) for name in mark.args]


def why_left_out(
    item: pytest.Item,
    kernel: Build,
    known_series: Collection[str],
    regardless_of: str | None = None,
) -> str | None:
    """Why a test does not apply to a kernel, or None if it does.

    It is kept even if the series `regardless_of` is missing, with any symbols that this adds.
    A misspelt name raises BadInput, since it would leave the test out for ever.
    """
    for pattern in named(item, "allow_report"):
        report_pattern(pattern)
    needed, unwanted = named(item, "series"), named(item, "without_series")
    for name in needed + unwanted:
        if name not in known_series:
            raise unknown("series", name, known_series)

    for mark in item.iter_markers("arch"):
        if kernel.arch not in [arch.find(name).name for name in mark.args]:
            return f"for {' or '.join(mark.args)}"
    for mark in item.iter_markers("linux"):
        if reason := _other_version(kernel.base, *mark.args, **mark.kwargs):
            return reason
    for mark in item.iter_markers("symbol") if regardless_of in (None, *kernel.series) else ():
        if absent := set(mark.args) - {name for _, name in symbols.table(kernel)}:
            return f"for a kernel with the symbol {min(absent)}"
    if missing := [name for name in needed if name not in (*kernel.series, regardless_of)]:
        return f"for the series {missing[-1]}"
    if present := [name for name in unwanted if name in kernel.series]:
        return f"for a kernel without {present[-1]}"
    return None


def _other_version(base: str, since: str | None = None, before: str | None = None) -> str | None:
    if since and version(base) < version(since):
        return f"for Linux {since} and later"
    if before and version(base) >= version(before):
        return f"for Linux before {before}"
    return None
