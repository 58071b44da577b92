"""Whether the modules and programs under samples/ that a patch changes still compile."""

from collections.abc import Iterator

from patchbed.reviews.context import Context
from patchbed.reviews.programs import finding
from patchbed.reviews.programs.building import Job
from patchbed.reviews.programs.changes import Changes
from patchbed.reviews.programs.judging import ProgramCheck


class Samples(ProgramCheck):
    name = "samples"
    rank = 22
    subject = "a sample"

    def jobs(self, file: str, changes: Changes, context: Context) -> Iterator[Job]:
        return finding.for_sample(file, changes, context)


CHECK = Samples()
