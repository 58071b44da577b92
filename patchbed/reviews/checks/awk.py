"""Whether the awk scripts that a patch touches parse."""

import re

from patchbed import process, sandbox
from patchbed.debian.programs import Program
from patchbed.kbuild.tree_tools import Tool
from patchbed.reviews import linters, tools
from patchbed.reviews.context import Context
from patchbed.reviews.files.readers import FileReader
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree

# Some of the kernel's scripts need its extensions, and no other awk can parse without running.
GAWK = Program("usr/bin/gawk", "gawk", "trixie")
REMARK = re.compile(r"^\S+: (\S+):(\d+): \s*(?:\^ |error: |fatal: |(?=(warning: )))(.+)", re.M)


class Awk(FileReader):
    name = "awk"
    what = "awk scripts"
    suffixes = (".awk",)
    interpreters = "[gm]?awk"

    def remarks(self, tree: Tree, files: list[str], context: Context) -> linters.Remarks:
        gawk = context.once(_gawk)
        errors, warnings = list[Finding](), list[Finding]()
        with linters.extracted(tree, files) as top:
            for file in files:
                command = [gawk.program, tools.AWK_PARSES_ONLY, "-f", file]
                read = filter(None, [gawk.folder])
                status, printed = sandbox.attempt(command, cwd=top, trust=tree.trust, read=read)
                for _, line, is_warning, text in REMARK.findall(printed):
                    (warnings if is_warning else errors).append(Finding(text, file, int(line)))
                if status and file not in (error.file for error in errors):
                    raise linters.failure("gawk", status, printed)
        return linters.Remarks(tuple(errors), tuple(warnings))


def _gawk(context: Context) -> Tool:
    builder, tool = context.builder, Tool(GAWK.name)
    if not process.which(GAWK.name):
        tool = Tool.fetch(GAWK, builder.debian, builder.progress, None)
    tools.require(tool.program, context.submission.whole.after.trust, folder=tool.folder)
    return tool


CHECK = Awk()
