"""Keeping a stranger's task files out of trees/NAME.

`invoke` runs the first tasks.py or tasks/__init__.py that it finds, going up from the current
directory, and `python -m` prefers a module in that directory. Both happen before any code of
patchbed's runs, so the only defence is not to check such a file out.
"""

import re
from collections.abc import Iterable, Sequence

from patchbed.errors import BadInput
from patchbed.source.repo import Repo
from patchbed.source.series import Series
from patchbed.source.tree import Tree

# A module or a package of one of these names. The bare name could be a link to a package.
TASK_FILE = re.compile(
    r"(^|/)(tasks|invoke|patchbed)(/__init__)?(\.pyc?|(\.[^/]+)?\.so)?\Z", re.IGNORECASE
)
IN_LINUX = "scripts/gdb/linux/tasks.py"  # Every kernel has this one.


def refuse_in_commits(repo: Repo, commits: str, series: Series) -> None:
    """Refuse an imported series if any commit of a range writes one. A rebase visits them all."""
    if series.imported:
        options = "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=d"
        _refuse_imported(repo.git("log", *options, commits).split("\0"), [series])


def refuse_in_base(tree: Tree, below: Sequence[Series], source: str) -> None:
    """Refuse a base that has one from its --source, or from an imported series in it."""
    bare = tree.unpatched or tree.id
    if imported := [series for series in below if series.imported]:
        _refuse_imported(tree.repo.changed_files(bare, tree.id, deleted=False), imported)
    others = (name for name in tree.repo.list_files(bare) if name != IN_LINUX) if source else ()
    if file := next(filter(TASK_FILE.search, others), None):
        raise BadInput(
            f"{tree.origin} has {file}, which Invoke or Python would run in place of patchbed "
            "inside trees/. Remove it there, or choose another base with --base or --ref."
        )


def _refuse_imported(written: Iterable[str], imported: Sequence[Series]) -> None:
    if file := next(filter(TASK_FILE.search, written), None):
        names = " or ".join(series.name for series in imported)
        tomls = " and ".join(str(series.path / "series.toml") for series in imported)
        raise BadInput(
            f"the imported series {names} writes {file}, which Invoke or Python would run outside "
            "the sandbox if you typed a command inside trees/. `build` and `review` still work.\n"
            f"If you have read the series and trust it, delete `imported = true` from {tomls}."
        )
