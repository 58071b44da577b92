"""A review in the formats that CI systems show: JUnit for its checks, and SARIF for its lines."""

import json
from collections.abc import Iterator
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from patchbed.files import printable
from patchbed.reviews.output.review import SERIES_LABEL, CheckRow, Review
from patchbed.reviews.patches import Submission
from patchbed.reviews.results import Status

SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
LEVELS = {Status.FAILED: "error", Status.WARNED: "warning", Status.NOT_RUN: "warning"}
COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(review: Review) -> str:
    """A check that was not run is an error, unless a failure that is listed has blocked it."""
    root = Element("testsuites", name=_text(review.subject))
    parts = [(f"{patch.label} {patch.subject}", patch.checks) for patch in review.patches]
    for title, rows in [*parts, (SERIES_LABEL, review.checks)]:
        suite = SubElement(root, "testsuite", name=_text(title))
        for row in rows:
            case = SubElement(suite, "testcase", classname=_text(title), name=_text(row.name))
            SubElement(case, _tag(row), _attributes(row)).text = _text(_account(row))
    for name in review.skipped:
        case = SubElement(suite, "testcase", classname=SERIES_LABEL, name=_text(name))
        SubElement(case, "skipped", message="it was left out by --checks or --skip")
    for element in (root, *root):
        for attribute, tag in COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    return tostring(root, encoding="unicode", xml_declaration=False) + "\n"


def sarif(review: Review, submission: Submission | None) -> str:
    results = list(_results(review, submission)) if submission else []
    rules = [{"id": name} for name in dict.fromkeys(str(one["ruleId"]) for one in results)]
    is_complete = all(row.status is not Status.NOT_RUN for _, row in review.rows())
    run = {
        "tool": {"driver": {"name": "patchbed", "rules": rules}},
        "invocations": [{"executionSuccessful": is_complete or review.verdict == "failed"}],
        "results": results,
    }
    return json.dumps({"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _results(review: Review, submission: Submission) -> Iterator[dict[str, object]]:
    """Lines are those of the tree after the last patch, which is the one that a CI shows."""
    for patch, row in review.rows():
        for finding in (one for one in row.findings if one.line and row.status in LEVELS):
            file, line, own = finding.file, finding.line, submission.whole
            own = submission.patches[patch.number - 1] if patch else own
            place = submission.follow(own, file, line)
            location: dict[str, object] = {
                "artifactLocation": {"uri": quote((place or (file,))[0], errors="replace")},
                **({"region": {"startLine": place[1]}} if place else {}),
            }
            yield {
                "ruleId": row.name,
                "level": LEVELS[row.status],
                "message": {"text": printable(finding.text).replace("{", "{{").replace("}", "}}")},
                "locations": [{"physicalLocation": location}],
                "properties": {"patch": patch.label if patch else SERIES_LABEL},
            }


def _tag(row: CheckRow) -> str:
    if row.blocked_by:
        return "skipped"
    return {Status.FAILED: "failure", Status.NOT_RUN: "error"}.get(row.status, "system-out")


def _attributes(row: CheckRow) -> dict[str, str]:
    return {} if _tag(row) == "system-out" else {"message": _text(row.reason)}


def _account(row: CheckRow) -> str:
    lines = f"{row.status}: {row.reason}", *(one.in_full for one in row.findings), row.command
    return "\n".join(filter(None, lines))


def _text(text: str) -> str:
    """XML has no way to write the two characters that printable() leaves."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
