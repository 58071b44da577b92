"""The edits that the benchmark makes. Each is new, so that no cache has its object."""

import contextlib
import difflib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import HostError
from patchbed.source.tree import Tree


@dataclass(frozen=True)
class Edit:
    file: str
    function: str

    def applied_to(self, text: str, statement: str = "") -> str:
        """With one more statement, after the function's declarations."""
        statement = statement or f'asm volatile("" : : "r"({time.time_ns()}ULL));'
        start = rf"(?m)^\w.*\b{self.function}\([^;{{]*\n\{{\n(?:(?:\t.*\n)+\n)?"
        if not (found := re.search(start, text)):
            raise HostError(f"bench edits {self.function}(), which {self.file} does not have")
        return f"{text[: found.end()]}\t{statement}\n{text[found.end() :]}"

    @contextlib.contextmanager
    def made_in(self, linux: Path, statement: str = "") -> Iterator[None]:
        before = (path := linux / self.file).read_text()
        path.write_text(self.applied_to(before, statement))
        try:
            yield
        finally:
            path.write_text(before)

    def diff(self, tree: Tree) -> str:
        before = tree.repo.read(tree.id, self.file)
        after = self.applied_to(before, f'pr_debug("{time.time_ns()}\\n");')
        return unified(self.file, before, after)


BODY = Edit("kernel/trace/bpf_trace.c", "bpf_put_raw_tracepoint")
MODULE = Edit("samples/kobject/kobject-example.c", "foo_show")
# No KUnit suite is near these. A review would turn it on, and build the base again.
SERIES = (
    Edit("fs/open.c", "vfs_open"),
    Edit("kernel/sys.c", "ksys_setsid"),
    Edit("mm/util.c", "kstrndup"),
    Edit("fs/read_write.c", "vfs_read"),
)


def new_note() -> str:
    """A patch that compiles nothing."""
    return unified(f"Documentation/note-{time.time_ns()}.txt", "", "A note.\n")


def mbox(diffs: Sequence[str]) -> str:
    author = "The patchbed project <patchbed@patchbed.invalid>"
    return "".join(
        f"From patchbed Thu Jan  1 00:00:00 1970\nFrom: {author}\n"
        f"Subject: [PATCH {number}/{len(diffs)}] bench: make change {number}\n"
        f"Message-Id: <{number}@patchbed.invalid>\n"
        + ("In-Reply-To: <1@patchbed.invalid>\n" if number > 1 else "")
        + f"\nThis is for the benchmark.\n\nSigned-off-by: {author}\n---\n{diff}\n"
        for number, diff in enumerate(diffs, start=1)
    )


def unified(file: str, before: str, after: str) -> str:
    old, mode = (f"a/{file}", "") if before else ("/dev/null", "new file mode 100644\n")
    hunks = difflib.unified_diff(before.splitlines(True), after.splitlines(True), old, f"b/{file}")
    return f"diff --git a/{file} b/{file}\n{mode}{''.join(hunks)}"
