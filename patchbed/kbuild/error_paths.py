"""Making a failed build name the user's files, and not our copies of them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchbed.kbuild.make import BuildFailed
from patchbed.source import user_files
from patchbed.source.tree import Tree

FILE_WITH_LINE = re.compile(r"(?<![\w.,/+@-])[\w.,/+@-]+(?=:\d)")


@contextmanager
def rewritten(tree: Tree, *, top: Path, cwd: Path, log: Path) -> Iterator[None]:
    """Wrap a make that compiles in `cwd`, on a copy of the tree's files under `top`.

    Only the message and the log change. Reviews parse the failure's lines, which stay as they are.
    """

    def names(path: str) -> tuple[str, str]:
        """A compiler's paths start from its folder, and Kconfig's from the top."""
        return os.path.relpath(cwd / path, top), os.path.normpath(path)

    def rewrite(text: str) -> str:
        paths = {path: names(path) for path in set(FILE_WITH_LINE.findall(text))}
        files = user_files.find(tree, (name for pair in paths.values() for name in pair))

        def users_file(path: re.Match[str]) -> str:
            return next((str(files[name]) for name in paths[path[0]] if name in files), path[0])

        return FILE_WITH_LINE.sub(users_file, text)

    try:
        yield
    except BuildFailed as failure:
        failure.args, failure.for_user = (rewrite(str(failure)),), rewrite
        with suppress(OSError):
            log.write_text(rewrite(log.read_text(encoding="utf-8")), encoding="utf-8")
        raise
