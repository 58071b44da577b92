"""The task that gives a verdict on each save."""

import itertools
from pathlib import Path

from invoke.context import Context

from patchbed import process, python, settings
from patchbed.errors import BadInput
from patchbed.kbuild import selection
from patchbed.tasks.base import task, workspace
from patchbed.tasks.output import say
from patchbed.tasks.testing import SUITE
from patchbed.workspace import GUEST_TOOLS

FILE_FLAGS = "--compile", "--module", "--copy", "--kunitconfig", "--script"


@task(
    k="run only the tests that match this pytest expression",
    suite=SUITE,
    do="run these tasks in place of test, such as 'kunit --only list*'",
)
def watch(c: Context, k: str = "", suite: str = "", do: str = "") -> None:
    """Build and test the selection again on each save, last failures first, until Ctrl-C."""
    import watchfiles

    if do and (k or suite):
        raise BadInput("-k and --suite are for `test`. Put them inside --do, or leave that out.")
    place, tasks = workspace(c), settings.words("--do", do)
    request = selection.last_request(place)
    folders = [place.patches, place.trees, place.guest_tests, place.root / "kernel-config"]
    folders.append(place.root / "suites")
    folders = [*filter(Path.is_dir, [*folders, GUEST_TOOLS, *request.folders])]
    named = (Path(value) for flag, value in itertools.pairwise(tasks) if flag in FILE_FLAGS)
    folders += filter(Path.exists, named)
    # In a process of its own, which reads the settings anew and whose failure is not ours.
    test = ["test", *(["--suite", suite] if suite else ["--pytest-args=--failed-first"])]
    test += ["-k", k] if k else []
    command = [*python.module("patchbed"), "build", *request.flags, *(tasks or test)]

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
