"""How the time of import, review's report and the ring reader grows with their input."""

import functools
import gc
import struct
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

from patchbed.progress import SILENT
from patchbed.reviews.output import report
from patchbed.reviews.output.review import CheckRow, PatchReview, Review
from patchbed.reviews.results import Finding, Status
from patchbed.source.envelope import Person
from patchbed.source.mail import reader, store
from patchbed.workflows.bench import edits
from patchbed.workflows.bench.rows import Row
from pbguest.records import HEADER, RECORD_SAMPLE, Decoder, Field

FACTOR = 10
TARGET = FACTOR * 1.2  # Linear work, with 20% allowed for noise.
LINES = 100  # that each patch adds

Work = Callable[[], object]


def measure(rounds: int) -> Iterator[Row]:
    for title, prepare, usual in (
        ("import of {} patches", _import, 15),
        ("review's report on {} patches", _report, 15),
        ("the ring reader on {} records", _ring, 10_000),
    ):
        with tempfile.TemporaryDirectory() as folder:
            few, many = (prepare(size, Path(folder)) for size in (usual, FACTOR * usual))
            # Alternate, and run each equally long, so that the host's load affects both alike.
            samples = [(_time(few, FACTOR), _time(many, 1)) for _ in range(rounds)]
        small, large = zip(*samples, strict=True)
        yield Row(f"{title.format(FACTOR * usual)}, against {usual}", TARGET, large, small)


def _time(work: Work, times: int) -> float:
    return timeit.timeit(work, gc.enable, number=times) / times


def _import(patches: int, folder: Path) -> Work:
    mbox = folder / f"{patches}.mbox"
    mbox.write_text(edits.mbox([_diff(f"{number}.c") for number in range(patches)]))
    return lambda: store.store(reader.from_path(mbox, SILENT), mbox.with_suffix(""), force=True)


def _report(patches: int, folder: Path) -> Work:
    def patch(number: int) -> PatchReview:
        file, lines = f"{number}.c", range(1, LINES + 1)
        findings = tuple(Finding("no test runs this", file, line) for line in lines[::10])
        checks = [CheckRow("coverage", Status.WARNED, "", findings)]
        coverage = {file: dict.fromkeys(lines, 1)}
        return PatchReview(
            number, f"{number}/{patches}", f"Add {file}", "", "", _diff(file), checks, coverage
        )

    review = Review("warned", "growth", 1, "", "", "", "", [patch(n + 1) for n in range(patches)])
    return functools.partial(report.write, review, folder, reviewer=Person("", ""))


def _ring(records: int, _: Path) -> Work:
    body = struct.pack("=QI60x", 0, 60)
    record = HEADER.pack(RECORD_SAMPLE, 0, HEADER.size + len(body)) + body
    return functools.partial(Decoder(Field.TIME | Field.RAW).decode, record * records)


def _diff(file: str) -> str:
    return edits.unified(file, "", "".join(f"int line_{number};\n" for number in range(LINES)))
