"""What the checks have in common that parse each changed file of one language."""

import functools
import re
from abc import abstractmethod

from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.reviews import kinds, linters
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Result
from patchbed.source.tree import Tree


class FileReader(Check[Patch]):
    stage = Stage.FILES
    is_quick = True
    what: str  # its files, in the plural
    suffixes: tuple[str, ...]
    interpreters = ""  # A file of no other kind is one of its own if its #! line has one of these.

    def reads(self, patch: Patch, file: str) -> bool:
        if not PLAIN_PATH.fullmatch(file):
            return False
        if file.endswith(self.suffixes):
            return True
        if not self.interpreters or any(kind.matches(file) for kind in kinds.KINDS):
            return False
        return bool(re.match(rf"#!.*[/ ]({self.interpreters})\b", _first_line(patch, file)))

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return f"it changes {self.what}" if self.files(patch) else None

    def files(self, patch: Patch) -> list[str]:
        return [file for file in patch.files if self.reads(patch, file)]

    def run(self, patch: Patch, context: Context) -> Result:
        read = functools.partial(self.remarks, context=context)
        return linters.judge(self.name, read, patch, self.files(patch), context)

    @abstractmethod
    def remarks(self, tree: Tree, files: list[str], context: Context) -> linters.Remarks:
        """Return what the tool says of some files of a tree."""


@functools.cache
def _first_line(patch: Patch, file: str) -> str:
    return patch.read(file).partition("\n")[0]
