"""A series that says which patches it needs."""

import json
import subprocess

import mails
import pytest
from mails import Mail, mbox, patch, series
from reviews import checks, review

from patchbed.progress import SILENT
from patchbed.source import prerequisites
from patchbed.source.mail import store
from patchbed.source.series import load
from patchbed.workflows import review_input
from patchbed.workspace import Workspace

COVER, *PATCHES = series()
LOWER = [COVER.but(body="Overview.\n\nchange-id: add-files-1\n"), *PATCHES]
CHANGE = "--- a/file1\n+++ b/file1\n@@ -1 +1 @@\n-PATCH\n+changed\n"
BY_MESSAGE = f"prerequisite-message-id: <{COVER.id}>"


def upper(*lines):
    return [Mail("[PATCH] Change a file", "\n".join(["Why.", "---", CHANGE, *lines, ""]))]


def by_patch(mail):
    output = subprocess.check_output(["git", "patch-id", "--stable"], input=mail.body, text=True)
    return f"prerequisite-patch-id: {output.split()[0]}"


@pytest.fixture
def find(tmp_path):
    """Look lines up in a workspace that has the series `lower` and `other`."""
    for name, thread in ("lower", LOWER), ("other", [patch()]):
        store.store(mails.read(tmp_path, thread)[0], tmp_path / "patches" / name)

    def find(*lines, name="upper"):
        needed, said = prerequisites.declared(["\n".join(lines).encode()]), mails.Said()
        return prerequisites.find(needed, Workspace(tmp_path), name, said), said.text

    return find


def test_each_kind_of_line_finds_its_series(find):
    ids = list(map(by_patch, PATCHES))

    for lines in (
        [BY_MESSAGE],
        [f"prerequisite-message-id: {PATCHES[1].id}"],
        ["prerequisite-change-id: add-files-1:v1"],
        ["prerequisite-message-id: <resent@example.org>", *ids],
    ):
        found, said = find(*lines)
        assert (found, "no series here" in said) == (("lower",), False)
    assert find(BY_MESSAGE, by_patch(patch()), *ids)[0] == ("other", "lower")


def test_part_of_a_series_or_another_version_is_missing(find):
    for line in by_patch(PATCHES[0]), "prerequisite-change-id: add-files-1:v2":
        found, said = find(line)
        assert found == ()
        assert f"no series here has:\n  {line}\n" in said


def test_series_do_not_come_to_stack_on_each_other(find, tmp_path):
    (tmp_path / "patches/lower/series.toml").write_text('stacks-on = ["other"]')

    assert find(BY_MESSAGE, name="lower")[0] == find(BY_MESSAGE, name="other")[0] == ()


def test_import_and_review_stack_the_series(box):
    mails.run(box, LOWER, "--name", "lower")
    path, place = box.write("upper.mbox", mbox(upper(BY_MESSAGE))), Workspace(box.root)

    found = review_input.find(place, SILENT, name="", mail=str(path), msgid="")
    assert found.stacks_on == ("lower",)
    result = json.loads(box.invoke("import", "--mail", path, "--name", "upper", "--json").out)
    assert result["prerequisites"] == [f"prerequisite-message-id: {COVER.id}"]
    assert result["stacks_on"] == [*load(place.patches / "upper").stacks_on] == ["lower"]


def test_import_and_build_name_what_is_missing(box):
    assert COVER.id in mails.run(box, upper(BY_MESSAGE), "--name", "upper").err
    assert COVER.id in box.refuses("build", "--series", "upper")

    mails.run(box, LOWER, "--name", "lower")
    assert 'add ["lower"] to stacks-on' in mails.run(box, upper(BY_MESSAGE), "--name", "upper").err


def test_a_review_names_a_missing_prerequisite_and_does_not_blame_the_series(box):
    result = review(box, "--mail", box.write("upper.mbox", mbox(upper(BY_MESSAGE))), status=1)

    applies = checks(result["patches"][0])["applies"]
    assert (applies["status"], applies["at_fault"]) == ("not run", "base")
    assert COVER.id in checks(result)["prerequisites"]["findings"][0]["text"]


def test_a_review_leaves_out_a_prerequisite_that_the_base_has(box):
    mails.run(box, LOWER, "--name", "lower")
    box.git("init", "-q")
    box.git("apply", *sorted(box.root.glob("patches/lower/*[1-9]-*.patch")))
    box.release("6.12")

    result = review(box, "--mail", box.write("upper.mbox", mbox(upper(BY_MESSAGE))), status=0)

    assert (result["base_tree"]["series"], "prerequisites" in checks(result)) == ([], False)
