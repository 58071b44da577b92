"""Whether the host programs under scripts/ that a patch changes still build."""

from collections.abc import Iterator

from patchbed.reviews.context import Context
from patchbed.reviews.programs import finding
from patchbed.reviews.programs.building import Job
from patchbed.reviews.programs.changes import Changes
from patchbed.reviews.programs.judging import ProgramCheck


class Scripts(ProgramCheck):
    name = "scripts"
    rank = 21
    subject = "a program under scripts/"

    def jobs(self, file: str, changes: Changes, context: Context) -> Iterator[Job]:
        return finding.for_script(file, changes, context)


CHECK = Scripts()
