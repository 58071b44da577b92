"""The task that makes a workspace."""

import shutil
from pathlib import Path

from invoke.context import Context

from patchbed.errors import BadInput
from patchbed.tasks.base import task, workspace
from patchbed.tasks.output import say
from patchbed.workspace import SHIPPED

EXAMPLE = SHIPPED / "docs/example"


@task()
def init(c: Context) -> None:
    """Make this directory a workspace, with one small series and its test to copy from."""
    files = (path for path in EXAMPLE.rglob("*") if "__pycache__" not in path.parts)
    names = sorted(path.relative_to(EXAMPLE) for path in files if path.is_file())
    if workspace(c).checkout:  # The example's settings would choose another tree.
        _copy([name for name in names if name.name != "invoke.yaml"], workspace(c).root)
        say("next: patchbed build --series read-value test")
        return
    _copy(names, Path())
    with Path(".gitignore").open("a") as ignored:
        print("\n/build/\n/trees/", file=ignored)
    say("next: patchbed build test")


def _copy(names: list[Path], folder: Path) -> None:
    paths = [folder / name for name in names]
    if taken := [path for path in paths if path.exists() or path.is_symlink()]:
        raise BadInput(f"{taken[0]} exists already, so nothing was written")
    for name, path in zip(names, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(EXAMPLE / name, path)
        print(path, flush=True)
