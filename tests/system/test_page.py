"""The review's page, as a browser shows it."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from patchbed.reviews.output import report
from patchbed.reviews.output.review import CheckRow, PatchReview, Review
from patchbed.reviews.results import Culprit, Finding, Status, TestRow

MARKUP = '</pre></title><img src="x.png" onerror="document.title=1"><script>alert(1)</script>'
DIFF = f"""\
--- a/kernel/a.c
+++ b/kernel/a.c
@@ -10,2 +10,5 @@ int f(int n)
 {{
+\tif (n < 0)
+\t\treturn -EINVAL;
+\t/* {MARKUP} */
 \treturn 0;
"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture
def page(browser, tmp_path):
    unrun = Finding("no test runs this", "kernel/a.c", 12)
    found = [
        CheckRow(
            "build", Status.FAILED, MARKUP, (Finding(MARKUP, MARKUP),), Culprit.SERIES, MARKUP
        ),
        CheckRow("coverage", Status.WARNED, "1 of 2 added lines of code ran", (unrun,)),
    ]
    first = PatchReview(1, MARKUP, MARKUP, MARKUP, DIFF, found, {"kernel/a.c": {11: 7, 12: 0}})
    second = PatchReview(2, "Second", "A", "", "", [CheckRow("build", Status.NOT_RUN, "why")], {})
    blocked = CheckRow("boot", Status.NOT_RUN, "blocked by 1/2", blocked_by="1/2")
    unfinished = [CheckRow(name, Status.NOT_RUN, MARKUP) for name in ("kunit", "tests")]
    review = Review(
        *("failed", MARKUP, 2, MARKUP, MARKUP, MARKUP, MARKUP, [first, second]),
        checks=[blocked, *unfinished],
        tests=[TestRow(MARKUP, "failed", "passed", False, MARKUP)],
        range_diff=MARKUP,
        skipped=[MARKUP],
        unchecked=[MARKUP],
        cut_short=MARKUP,
    )
    report.write(review, tmp_path, reviewer="")

    page = browser.new_page(viewport={"width": 600, "height": 600})
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    page.goto((tmp_path / "index.html").as_uri())
    return page


def test_the_verdict_comes_first_and_then_what_to_look_at_and_patches_by_checks(page):
    verdict, first, matrix = (page.locator(name) for name in ("#verdict", "#first", "#matrix"))

    assert page.inner_text("body").startswith("Failed")
    assert verdict.bounding_box()["y"] < first.bounding_box()["y"] < matrix.bounding_box()["y"]
    assert first.locator("th").all_inner_texts() == ["1/2, build", "2/2, build", "1/2, coverage"]
    rows = [row.locator("th, td").all_inner_texts()[1:] for row in matrix.locator("tr").all()]
    assert rows == [["build", "coverage"], ["failed", "warned"], ["not run", "\N{EN DASH}"]]


def test_coverage_and_findings_are_beside_their_lines(page):
    rows = [row.locator("td").all_inner_texts() for row in page.locator(".diff tr").all()]

    assert rows[2:5] == [
        ["11", "7\N{MULTIPLICATION SIGN}", "\tif (n < 0)"],
        ["12", "0\N{MULTIPLICATION SIGN}", "\t\treturn -EINVAL;"],
        ["", "", "coverage no test runs this"],
    ]
    assert "-EINVAL" in page.inner_text(".unrun")


def test_a_failed_check_says_who_is_at_fault(page):
    assert page.locator("#patch-1 .at-fault").all_inner_texts() == ["(at fault: the series)"]


def test_checks_with_one_cause_share_a_row(page):
    rows = [
        row.locator("th, td").all_inner_texts() for row in page.locator("#series .folded").all()
    ]

    assert rows == [
        ["not run", "blocked by 1/2", "boot"],
        ["not run", "unfinished", "kunit, tests"],
    ]
    assert page.inner_text("#cut-short").startswith("Cut short")


def test_quoted_markup_stays_text(page):
    assert page.title() == f"failed: {MARKUP}"
    assert page.inner_text("#range-diff") == MARKUP
    assert page.locator("img, script").count() == 0


def test_it_needs_no_other_file_and_fits_a_narrow_window(page):
    assert page.requests == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= 600
