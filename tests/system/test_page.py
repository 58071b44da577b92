"""The pages of real reviews, as a browser shows them. test_review.py has one with coverage."""

import shutil
from pathlib import Path

import pytest

MARKUP = '</pre></title><img src="x.png" onerror="document.title=1"><script>alert(1)</script>'
LONG = f"Documentation/{'a-long-directory/' * 8}rules.cocci"
RESULTS = "build/results/review"
HEAD = "From: A Developer <dev@example.org>\nSubject: [PATCH] {}\n\nWhy.\n---\n"
NEW_FILE = f"""\
diff --git a/{LONG} b/{LONG}
new file mode 100644
--- /dev/null
+++ b/{LONG}
@@ -0,0 +1 @@
+{MARKUP} {"wide " * 40}end
"""
MISFIT = """\
--- a/kernel/ksysfs.c
+++ b/kernel/ksysfs.c
@@ -42,3 +42,3 @@
 }
-KERNEL_ATTR_RO(uevent_number);
+KERNEL_ATTR_RW(uevent_number);
 
"""  # noqa: W293


def reviewed(user, name, patches, checks):
    (folder := user.root / "patches" / name).mkdir()
    for number, text in enumerate(patches, start=1):
        (folder / f"{number}.patch").write_text(text)
    user.invoke("review", "--series", name, "--checks", checks, status=1, timeout=900)
    return Path(shutil.copy(user.root / RESULTS / "index.html", user.root / f"{name}.html"))


@pytest.fixture(scope="module")
def failed(user):
    [even] = Path(__file__).with_name("even").glob("*.patch")
    broken = even.read_text().replace("if (count & 1)", "if(cuont & 1)")
    patches = HEAD.format(MARKUP) + NEW_FILE, broken, HEAD.format("Misfit") + MISFIT
    return reviewed(user, "failed", patches, "checkpatch,module")


@pytest.fixture(scope="module")
def incomplete(user):
    return reviewed(user, "incomplete", [HEAD.format("Add rules") + NEW_FILE], "read")


def test_the_header_names_the_base_and_the_tools_and_nothing_of_this_machine(failed, user, window):
    page = window(failed)

    assert page.inner_text("body").startswith("Failed")
    assert all(word in page.inner_text("#setting") for word in ("Linux 6.12.", "x86_64", "gcc"))
    assert page.locator("#answers dt").all_inner_texts()[:3] == ["Applies", "Builds", "Boots"]
    assert str(user.root) not in page.content() and str(Path.home()) + "/" not in page.content()


def test_a_click_on_a_finding_shows_its_line_which_has_an_address(failed, window):
    page = window(failed)

    page.locator("a.finding", has_text="undeclared").click()

    line = page.locator(":target")
    assert line.inner_text() == "+\tif(cuont & 1)" and page.url.endswith("#p2-f1-L55")
    assert 0 < line.bounding_box()["y"] < 600


def test_it_has_the_command_the_log_the_config_and_the_reply(failed, window):
    page = window(failed)
    finding = page.locator("article", has_text="undeclared")

    assert "allmodconfig kernel/ksysfs.o" in " ".join(
        finding.inner_text().replace("\\", "").split()
    )
    for link, text in (("Its log", "cuont"), ("Its config", "CONFIG_MODULES=y")):
        finding.get_by_text(link).click()
        assert text in page.locator(":target").text_content()
    assert "Subject: Re: " in page.inner_text("#reply")


def test_a_hunk_that_does_not_apply_is_marked_with_the_trees_line(failed, window):
    page = window(failed)

    assert "KERNEL_ATTR_RO(uevent_seqnum);" in page.locator(".rejected .note").inner_text()
    assert "uevent_number" in page.locator(".rejected .removed").inner_text()


def test_tab_stops_at_each_finding_and_no_reason_is_a_tooltip(failed, window):
    page, stops = window(failed), set()

    for _ in range(page.locator("a, summary, [tabindex='0']").count()):
        page.keyboard.press("Tab")
        stops.add(page.evaluate("document.activeElement.id"))

    findings = page.eval_on_selector_all(".finding, .note", "all => all.map(one => one.id)")
    assert len(findings) > 4 and {*findings} <= stops
    assert page.locator("[title]").count() == 0


def test_a_copy_of_the_diff_has_its_signs_and_no_numbers(failed, window):
    page = window(failed)

    page.evaluate(
        "getSelection().selectAllChildren(document.querySelector('#patch-2 .diff:last-child'))"
    )

    lines = page.evaluate("getSelection().toString()").rstrip("\n").split("\n")
    assert lines[0].startswith("@@ ") and lines[4] == "+\t&even_attr.attr,"
    assert all(line[0] in " +" for line in lines[1:])


def test_quoted_markup_stays_text(failed, window):
    page = window(failed)

    assert page.title() == f"failed: {MARKUP}"
    assert page.locator("img, script").count() == 0


def test_an_incomplete_review_says_what_was_not_checked_and_shows_no_line_as_run(
    incomplete, window
):
    page = window(incomplete)

    assert page.inner_text("#verdict") == "Incomplete"
    assert "read (could not be completed)" in page.inner_text("#answers")
    assert LONG in page.inner_text(".finding")
    assert (page.locator(".diff .added").count(), page.locator(".diff .run").count()) == (1, 0)
