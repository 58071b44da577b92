"""The task that gives a verdict on each save."""

import itertools
from pathlib import Path

from invoke.context import Context

from patchbed import settings
from patchbed.errors import BadInput
from patchbed.kbuild import selection
from patchbed.tasks.base import task, workspace
from patchbed.tasks.output import ShownProgress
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
    from patchbed.workflows.watch import on_each_save

    if do and (k or suite):
        raise BadInput("-k and --suite are for `test`. Put them inside --do, or leave that out.")
    place, tasks = workspace(c), settings.words("--do", do)
    request = selection.last_request(place)
    folders = [place.patches, place.trees, place.guest_tests, place.root / "kernel-config"]
    folders.append(place.root / "suites")
    folders = [*filter(Path.is_dir, [*folders, GUEST_TOOLS, *request.folders])]
    named = (Path(value) for flag, value in itertools.pairwise(tasks) if flag in FILE_FLAGS)
    folders += filter(Path.exists, named)
    test = ["test", *(["--suite", suite] if suite else ["--pytest-args=--failed-first"])]
    test += ["-k", k] if k else []
    words = ["build", *request.flags, *(tasks or test)]
    # In a kernel checkout, our results lie within the source.
    on_each_save(words, folders, ignored=place.build, progress=ShownProgress())
