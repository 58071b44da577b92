"""Whether rustc compiles the crates that a patch changes, and some of their users."""

from collections.abc import Iterator

from patchbed.reviews.context import Context
from patchbed.reviews.programs import crates
from patchbed.reviews.programs.building import Job
from patchbed.reviews.programs.changes import Changes
from patchbed.reviews.programs.judging import ProgramCheck


class Rust(ProgramCheck):
    name = "rust"
    rank = 23
    subject = "Rust, or what binds it to C"

    def jobs(self, file: str, changes: Changes, context: Context) -> Iterator[Job]:
        return crates.for_rust(file, changes, context)


CHECK = Rust()
