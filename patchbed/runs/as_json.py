"""A report, and perhaps a comparison, as the JSON that --json prints."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from patchbed.runs.comparison import Comparison, Row
from patchbed.runs.report import Case, Report

CHUNK = 1 << 16  # characters


def pieces(report: Report, comparison: Comparison | None = None, **more: object) -> Iterator[str]:
    """Yield the JSON bit by bit. A log that is kept in a file is never in memory as a whole."""
    values = {
        "tests": list(map(_case, report.tests)),
        "counts": report.counts,
        "boot": _case(report.boot),
        "after": _case(report.after),
        "allowed_reports": report.allowed,
    }
    if comparison:
        values["comparison"] = list(map(_row, comparison.rows))
    logs: list[Path] = []  # The encoder notes a file here just before it yields its stand-in.
    for piece in json.JSONEncoder(indent=2, default=logs.append).iterencode(values | more):
        yield from _string(logs.pop()) if logs else [piece]
    yield "\n"


def _string(log: Path) -> Iterator[str]:
    yield '"'
    with log.open(encoding="utf-8", errors="replace", newline="") as file:
        while text := file.read(CHUNK):
            yield json.dumps(text)[1:-1]
    yield '"'


def _case(case: Case) -> dict[str, Any]:
    return {
        "name": case.name,
        "outcome": str(case.outcome),
        "reason": case.reason,
        "log": Path(case.whole_log) if case.whole_log else case.log,
        "subtests": list(map(_case, case.subtests)),
        "trouble": case.trouble,
        "options": case.options,
        "seconds": case.seconds,
    }


def _row(row: Row) -> dict[str, Any]:
    return {
        "name": row.name,
        "change": row.change,
        "before": row.before and str(row.before.outcome),
        "after": row.after and str(row.after.outcome),
        "reason": row.reason,
        "test": row.test,
        "counts": row.counts,
        "blames_series": row.blames_series,
    }
