"""Whether the Perl that a patch touches compiles, and which of perl's warnings are new."""

import re
from pathlib import PurePosixPath

from patchbed import sandbox
from patchbed.reviews import linters
from patchbed.reviews.context import Context
from patchbed.reviews.files.readers import FileReader
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree

MISSING = re.compile(r"^Can't locate (\S+\.pm) in @INC|^Can't locate loadable object.*", re.M)


class Perl(FileReader):
    name = "Perl"
    what = "Perl scripts"
    suffixes = ".pl", ".pm"
    interpreters = "perl"
    tools = ("perl",)

    def remarks(self, tree: Tree, files: list[str], context: Context) -> linters.Remarks:
        modules = [name for name in tree.repo.list_files(tree.id) if name.endswith(".pm")]
        folders = {folder for name in modules for folder in PurePosixPath(name).parents}
        errors, warnings = list[Finding](), list[Finding]()
        with linters.extracted(tree, [*files, *modules]) as top:
            for file in files:
                # This runs the script's BEGIN blocks, in the sandbox if it is a stranger's.
                command = ["perl", "-wc", *(f"-I{folder}" for folder in sorted(folders)), file]
                status, printed = sandbox.attempt(command, cwd=top, trust=tree.trust)
                rows = re.findall(rf"^(.+?) at {re.escape(file)} line (\d+)(.*)", printed, re.M)
                found = [Finding(text + rest.rstrip("."), file, int(n)) for text, n, rest in rows]
                if missing := MISSING.search(printed):
                    reason = "perl lacks a module that a script uses"
                    raise Unavailable(reason, [Finding(missing[0], file)])
                if not status and f"{file} syntax OK" in printed:
                    warnings += found
                elif status and found:
                    errors += found
                else:
                    raise linters.failure("perl", status, printed)
        return linters.Remarks(tuple(errors), tuple(warnings))


CHECK = Perl()
