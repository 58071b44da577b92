"""Whether the programs under tools/ that a patch changes still build, with no new warning."""

from collections.abc import Iterator

from patchbed.reviews.context import Context
from patchbed.reviews.programs import finding
from patchbed.reviews.programs.building import Job
from patchbed.reviews.programs.changes import Changes
from patchbed.reviews.programs.judging import ProgramCheck


class Tools(ProgramCheck):
    name = "tools"
    rank = 20
    subject = "a program under tools/"

    def jobs(self, file: str, changes: Changes, context: Context) -> Iterator[Job]:
        return finding.for_tool(file, changes, context)


CHECK = Tools()
