"""Whether the Python that a patch touches compiles, and which of pyflakes' complaints are new."""

from patchbed.reviews import linters
from patchbed.reviews.context import Context
from patchbed.reviews.files import toolbox
from patchbed.reviews.files.readers import FileReader
from patchbed.source.tree import Tree


class Python(FileReader):
    name = "Python"
    what = "Python scripts"
    suffixes = (".py",)
    interpreters = r"python[\d.]*"

    def remarks(self, tree: Tree, files: list[str], context: Context) -> linters.Remarks:
        driver = toolbox.Driver.of("lint_python", toolbox.LINTERS, context.builder)
        with linters.extracted(tree, files) as folder:
            return driver.ask(files, linters.Remarks, cwd=folder, trust=tree.trust)


CHECK = Python()
