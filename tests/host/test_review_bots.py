"""What maintainers' bots check."""

import pytest
from reviews import checks, review

from patchbed.source.history import History
from patchbed.workflows.review import fixes

TESTS = "tools/testing/selftests/demo"
# It complains of each @typo, in the words of the real one.
KERNEL_DOC = """#!/bin/sh
shift
grep -Hn @typo "$@" | sed 's/^\\([^:]*:[0-9]*\\):.*\\(@typo.\\).*/Warning: \\1 Excess \\2/'
"""


def found(box, name, *changes, status=0):
    box.series("mine", ["Change", *changes])
    check = checks(review(box, status=status)["patches"][0])[name]
    return check["status"], [(one["file"], one["line"]) for one in check["findings"]]


def test_a_fixes_tag_must_name_an_ancestor_by_its_subject(box, monkeypatch):
    box.commit()
    good = box.git("rev-parse", "--short=12", "HEAD").strip()
    aside = box.git("commit-tree", "-m", "aside", "HEAD^{tree}").strip()[:12]
    history = History.of(str(box.linux), "")

    def problems(tag):
        [check] = fixes.check(f"Why.\n\n{tag}\nCc: list\n", history)
        return check.status, " ".join(finding.text for finding in check.findings)

    assert problems(f'fixes: {good.upper()}\n ("change")') == ("passed", "")
    assert problems(f'Fixes: {good} ("other")') == ("failed", f'the subject of {good} is "change"')
    absent = f'Fixes: {aside} ("aside")', 'Fixes: 0123456789ab ("change")'
    assert [problems(tag)[0] for tag in absent] == ["warned", "warned"]
    monkeypatch.setattr("patchbed.source.history.LINUX_ROOT", good)
    assert [problems(tag) for tag in absent] == [
        ("failed", f"{aside} is not an ancestor of the base"),
        ("failed", "the tree has no commit 0123456789ab"),
    ]


def test_a_wrong_fixes_tag_fails_a_review_but_not_on_a_tarball(box):
    box.commit()
    head = box.git("rev-parse", "HEAD")[:12]
    box.series("mine", [f'Mend\n\nFixes: {head} ("other")', ("kernel/answer.h", "1", "2")])

    in_clone = review(box, "--series", "mine", "--source", box.linux, status=1)

    assert checks(in_clone["patches"][0])["Fixes"]["status"] == "failed"
    assert "Fixes" not in checks(review(box, status=0)["patches"][0])


def test_only_new_kernel_doc_complaints_count_and_the_bases_script_makes_them(box):
    box.replace(script := box.linux / "scripts/kernel-doc", "", KERNEL_DOC)
    script.chmod(0o755)
    box.replace(box.linux / "kernel/main.c", "", "/** @typo1 */\n")
    box.release("6.12")
    changes = ("kernel/main.c", "", "/** @typo2 */\n"), ("scripts/kernel-doc", "shift", "exit")

    assert found(box, "kernel-doc", *changes) == ("warned", [("kernel/main.c", 1)])


def test_only_new_shellcheck_complaints_count(box):
    box.replace(box.linux / "scripts/a.sh", "", "#!/bin/sh\nold=1\n")
    box.release("6.12")

    change = "scripts/a.sh", "old", "cd /tmp\nold"

    assert found(box, "shellcheck", change) == ("warned", [("scripts/a.sh", 2)])


@pytest.mark.parametrize(
    ("makefile", "ignored", "omissions"),
    [
        ("TEST_GEN_PROGS := a\n", "/a\n", 0),
        ("# a\n", "a\n", 1),
        ("TEST_GEN_PROGS := ab\n", "\n", 2),
    ],
)
def test_a_new_selftest_must_be_listed(box, makefile, ignored, omissions):
    files = {"a.c": "int main(void) {}\n", "Makefile": makefile, ".gitignore": ignored}
    changes = [(f"{TESTS}/{name}", "", text) for name, text in files.items()]

    _, places = found(box, "selftest listed", *changes, status=1)  # No kernel build compiles it.

    assert places == [(f"{TESTS}/a.c", 0)] * omissions
