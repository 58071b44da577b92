"""Whether the YAML that a patch touches parses, and which of yamllint's complaints are new.

A netlink spec must also fit its schema. Device tree bindings have a check of their own.
"""

from patchbed.reviews import linters
from patchbed.reviews.context import Context
from patchbed.reviews.files import schemas, toolbox
from patchbed.reviews.files.readers import FileReader
from patchbed.reviews.patches import Patch
from patchbed.source import search
from patchbed.source.tree import Tree

NETLINK = "Documentation/netlink/"
SPECS = f"{NETLINK}specs/"


class Yaml(FileReader):
    name = "YAML"
    what = "YAML files"
    suffixes = ".yaml", ".yml"

    def reads(self, patch: Patch, file: str) -> bool:
        return super().reads(patch, file) and not schemas.is_binding(file)

    def files(self, patch: Patch) -> list[str]:
        own = super().files(patch)
        if any(file.startswith(NETLINK) and not file.startswith(SPECS) for file in own):
            own += [spec for spec in search.blobs(patch.after, SPECS) if self.reads(patch, spec)]
        return list(dict.fromkeys(own))

    def remarks(self, tree: Tree, files: list[str], context: Context) -> linters.Remarks:
        driver = toolbox.Driver.of("lint_yaml", toolbox.LINTERS, context.builder)
        netlink = [NETLINK] if any(file.startswith(SPECS) for file in files) else []
        with linters.extracted(tree, [*files, *netlink]) as folder:
            return driver.ask(files, linters.Remarks, cwd=folder, trust=tree.trust)


CHECK = Yaml()
