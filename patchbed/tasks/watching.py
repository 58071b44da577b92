"""The task that gives a verdict on each save."""

import sys
from pathlib import Path

from invoke.context import Context

from patchbed import process
from patchbed.build import selection
from patchbed.tasks.base import task, workspace
from patchbed.tasks.output import say
from patchbed.tasks.testing import SUITE
from patchbed.workspace import GUEST_TOOLS


@task(k="run only the tests that match this pytest expression", suite=SUITE)
def watch(c: Context, k: str = "", suite: str = "") -> None:
    """Build and test the selection again on each save, last failures first, until Ctrl-C."""
    import watchfiles

    place = workspace(c)
    request = selection.last_request(place)
    folders = [place.patches, place.trees, place.guest_tests, place.root / "kernel-config"]
    folders = [*filter(Path.is_dir, [*folders, GUEST_TOOLS, *request.folders])]
    # In a process of its own, which reads the settings anew and whose failure is not ours.
    command = [sys.executable, "-m", "patchbed", "build", *request.flags, "test"]
    command += ["--suite", suite] if suite else ["--pytest-args=--failed-first"]
    command += ["-k", k] if k else []

    # The first round comes once the watching has begun, so that no save falls in between.
    # In a kernel checkout, our results lie within the source.
    not_ours = watchfiles.DefaultFilter(ignore_paths=[f"{place.build}/"])
    saves = watchfiles.watch(
        *folders, watch_filter=not_ours, yield_on_timeout=True, rust_timeout=500
    )
    for number, changes in enumerate(saves):
        if changes:
            say(f"{min(path for _, path in changes)} has changed")
        if changes or not number:
            with process.spawn(command) as verdict:
                say(f"that ended with status {verdict.wait()}. Waiting for a save")
