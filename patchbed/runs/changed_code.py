"""What differs between the sources of two kernels, for judging the reports in their logs."""

import difflib
import functools
import os
from dataclasses import dataclass, field

from patchbed.guest import kernel_log
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.source.repo import Repo


@dataclass
class ChangedCode:
    repo: Repo
    old: str  # the ids of the two trees
    new: str
    _old_lines: dict[str, dict[int, int]] = field(default_factory=dict)

    @classmethod
    def between(cls, base: Kernel, patched: Kernel) -> "ChangedCode | None":
        """Return None unless both trees are at hand, in one repository."""
        if not (isinstance(base, Build) and isinstance(patched, Build)):
            return None
        repo = patched.tree.repo
        if repo.path != base.tree.repo.path or not repo.git_dir.exists():
            return None
        return cls(repo, base.tree.id, patched.tree.id)

    @functools.cached_property
    def files(self) -> list[str]:
        return self.repo.changed_files(self.old, self.new, deleted=False)

    def is_named_in(self, trouble: str) -> bool:
        """Tell whether a report names a changed file, or a function that such a file defines."""
        paths, functions = kernel_log.named_code(trouble)
        if any(f"/{path}".endswith(f"/{file}") for path in paths for file in self.files):
            return True
        sources = [file for file in self.files if file.endswith((".c", ".h"))]
        if not (functions and sources):
            return False
        definition = rf"^([A-Za-z_].*[ *])?({'|'.join(sorted(functions))})\([^;]*(\{{|$)"
        return bool(self.repo.files_with(self.new, definition, *sources))

    def old_line(self, path: str, line: int) -> int | None:
        """Return the number that a line had before, or None if it is new or in no known file."""
        if path not in self._old_lines:
            file = os.path.normpath(path).lstrip("./")
            old, new = (self.repo.read(tree, file).split("\n") for tree in (self.old, self.new))
            blocks = difflib.SequenceMatcher(None, old, new).get_matching_blocks()
            self._old_lines[path] = {
                b + n: a + n for a, b, size in blocks for n in range(1, size + 1) if any(new)
            }
        return self._old_lines[path].get(line)
