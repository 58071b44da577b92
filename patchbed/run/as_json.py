"""A report, and perhaps a comparison, as the JSON that --json prints."""

import json
from typing import Any

from patchbed.run.comparison import Comparison, Row
from patchbed.run.report import Case, Report


def dumps(report: Report, comparison: Comparison | None = None, **more: object) -> str:
    values = {
        "tests": list(map(_case, report.tests)),
        "counts": report.counts,
        "boot": _case(report.boot),
        "after": _case(report.after),
        "allowed_reports": report.allowed,
    }
    if comparison:
        values["comparison"] = list(map(_row, comparison.rows))
    return json.dumps(values | more, indent=2)


def _case(case: Case) -> dict[str, Any]:
    return {
        "name": case.name,
        "outcome": str(case.outcome),
        "reason": case.reason,
        "log": case.log,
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
    }
