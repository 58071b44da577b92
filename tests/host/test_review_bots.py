"""What maintainers' bots check."""

import mails
import pytest
from reviews import CLEAN, checks, having, only, review

from patchbed.reviews import people
from patchbed.reviews.checks import fixes, uapi
from patchbed.source.envelope import Person
from patchbed.source.history import History

SENT = "--checks", "checkpatch,sign-off,Cc"
TESTS = "tools/testing/selftests/demo"
# It complains of each @typo, in the words of the real one.
KERNEL_DOC = """#!/bin/sh
shift
grep -Hn @typo "$@" | sed 's/^\\([^:]*:[0-9]*\\):.*\\(@typo.\\).*/Warning: \\1 Excess \\2/'
"""


def found(box, name, *changes, status=0):
    box.series("mine", ["Change", *changes])
    check = checks(review(box, *only(name), status=status)["patches"][0])[name]
    return check["status"], [(one["file"], one["line"]) for one in check["findings"]]


def test_a_fixes_tag_must_name_an_ancestor_by_its_subject(box, monkeypatch):
    box.commit()
    good = box.git("rev-parse", "--short=12", "HEAD").strip()
    aside = box.git("commit-tree", "-m", "aside", "HEAD^{tree}").strip()[:12]
    history = History.of(str(box.linux), "")

    def problems(tag):
        check = fixes.judge(f"Why.\n\n{tag}\nCc: list\n", history)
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


def test_a_fixes_tag_is_read_as_people_write_it(box, monkeypatch):
    subject = "net: ring: Keep the count of busy slots in step"
    box.commit()
    box.git("commit", "--allow-empty", "-qm", subject)
    good, upstream = box.git("rev-parse", "HEAD")[:12], "0123456789abcdef" * 2 + "01234567"
    for number, note in enumerate(["commit %s upstream.", "[ Upstream commit %s ]"]):
        box.git("commit", "--allow-empty", "-qm", "Carried", "-m", note % f"{number}{upstream[1:]}")
    monkeypatch.setattr("patchbed.source.history.LINUX_ROOT", good)
    expected = {
        f'Fixes: {good} ("net: ring: Keep the count ...")': "passed",
        f'Fixes: {good[:8]} ("net: ring: Keep the count of")': "passed",
        f'Fixes: {good} ("net: ring: Keep the\ncount ...")\nMore prose.': "passed",
        f'Fixes: {good} ("net:\nring: Keep the count of busy slots in step")': "passed",
        f'Fixes: <{good}> ("{subject}")': "passed",
        'Fixes: 0123456789ab ("Carried")': "passed",
        'Fixes: 1123456789ab ("Carried")': "passed",
        'Fixes: 1123456789ab ("Other")': "failed",
        'Fixes: <2123456789ab> ("Carried")': "failed",
        f'Fixes: {good} ("net: ring: Lose the count ...")': "failed",
        f'Fixes: {good} ("{subject}")\n Fixes: 2123456789ab ("Carried")': "failed",
        f"Fixes: {good}": "warned",
        "Fixes: decade-old bug": "warned",
        "Fixes: https://bugs.example.org/1": "warned",
    }
    history = History.of(str(box.linux), "")

    assert {tag: fixes.judge(f"Why.\n\n{tag}\n", history).status for tag in expected} == expected


def test_a_wrong_fixes_tag_fails_a_review_but_not_on_a_tarball(box):
    box.commit()
    head = box.git("rev-parse", "HEAD")[:12]
    box.series("mine", [f'Mend\n\nFixes: {head} ("other")', ("kernel/answer.h", "1", "2")])

    in_clone = review(box, *only("Fixes"), "--source", box.linux, status=1)

    assert checks(in_clone["patches"][0])["Fixes"]["status"] == "failed"
    assert "Fixes" not in checks(review(box, *only("Fixes"), status=0)["patches"][0])


def test_only_new_kernel_doc_complaints_count_and_the_bases_script_makes_them(box):
    box.replace(script := box.linux / "scripts/kernel-doc", "", KERNEL_DOC)
    script.chmod(0o755)
    box.replace(box.linux / "kernel/main.c", "", "/** @typo1 */\n")
    box.release("6.12")
    changes = ("kernel/main.c", "", "/** @typo2 */\n"), ("scripts/kernel-doc", "shift", "exit")

    assert found(box, "kernel-doc", *changes) == ("warned", [("kernel/main.c", 1)])


@pytest.mark.parametrize(("file", "status"), [("kernel/a.txt", "passed"), ("net/a.txt", "warned")])
def test_a_new_file_needs_no_entry_if_it_has_a_maintainer(box, file, status):
    script = f'print "{file}:9: WARNING: does MAINTAINERS need updating?\\n"; exit 1;'
    box.replace(box.linux / "scripts/checkpatch.pl", "", script)
    box.replace(box.linux / "MAINTAINERS", "", "CORE\nF:\tkernel/\n\nTHE REST\nF:\t*\nF:\t*/\n")
    box.release("6.12")

    assert found(box, "checkpatch", (file, "", "text\n"))[0] == status


def test_only_new_shellcheck_complaints_count(box):
    box.replace(box.linux / "scripts/a.sh", "", "#!/bin/sh\nold=1\n")
    box.release("6.12")

    change = "scripts/a.sh", "old", "cd /tmp\nold"

    assert found(box, "shellcheck", change) == ("warned", [("scripts/a.sh", 2)])


def test_a_syntax_error_in_a_script_fails_its_patch_alone_and_cannot_be_silenced(box):
    box.release_with({"scripts/old.sh": "#!/bin/sh\nif\n"})
    quiet = "#!/bin/bash\n# shellcheck disable=all\n"
    box.series(
        "mine",
        ["Edit a broken one", ("scripts/old.sh", "if", "true\nif")],
        ["Break", ("scripts/run", "", f"{quiet}fi\n")],
        ["Edit", ("scripts/run", "fi\n", "fi\ntrue\n")],
        ["Match", ("scripts/a.bash", "", f"{quiet}shopt -s extglob\necho @(a|b)\n")],
    )

    rows = [
        checks(one)["shellcheck"] for one in review(box, *only("shellcheck"), status=1)["patches"]
    ]

    assert [(row["status"], row["at_fault"], row["blocked_by"]) for row in rows] == [
        ("not run", "base", ""),
        ("failed", "series", ""),
        ("not run", "series", "2/4"),
        ("passed", None, ""),
    ]
    assert [(one["file"], one["line"]) for one in rows[1]["findings"]] == [("scripts/run", 3)]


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

    _, places = found(box, "selftest listed", *changes)

    assert places == [(f"{TESTS}/a.c", 0)] * omissions


@pytest.mark.parametrize(
    ("signers", "sender", "status"),
    [
        ([mails.AUTHOR], mails.AUTHOR, "passed"),
        ([mails.AUTHOR, mails.REVIEWER], mails.REVIEWER, "passed"),
        ([mails.AUTHOR, mails.REVIEWER], mails.AUTHOR, "warned"),
        ([mails.AUTHOR], mails.REVIEWER, "failed"),
        ([mails.REVIEWER], mails.REVIEWER, "failed"),
    ],
)
def test_the_sign_offs_lead_from_the_author_to_the_sender(box, signers, sender, status):
    chain = "".join(f"\nSigned-off-by: {one}" for one in signers)
    message, to = f"From: {mails.AUTHOR}\n\nWhy.\n{chain}", (("To", "list@example.org"),)
    path = box.write("a.eml", bytes(mails.patch(message=message, sender=sender, headers=to)))

    result = review(box, "--mail", path, *SENT, status=int(status == "failed"))

    assert checks(result["patches"][0])["sign-off"]["status"] == status


def test_an_author_with_brackets_in_the_name_has_signed(box):
    message, to = "Why.\n\nSigned-off-by: Ann [Arm] <ann@example.org>", (("To", "l@example.org"),)
    mail = mails.patch(message=message, sender='"Ann [Arm]" <ann@example.org>', headers=to)

    result = review(box, "--mail", box.write("a.eml", bytes(mail)), *SENT, status=0)

    assert checks(result["patches"][0])["sign-off"]["status"] == "passed"


def test_a_missing_sign_off_is_reported_once(box):
    unsigned = 'print ":1: ERROR: Missing Signed-off-by" if "@ARGV" !~ /--no-signoff/;'
    box.release_with({"scripts/checkpatch.pl": unsigned + CLEAN})
    mail = mails.patch(headers=(("To", "list@example.org"),))

    result = review(box, "--mail", box.write("a.eml", bytes(mail)), *SENT, status=1)

    assert having(result, "failed") == [(1, "sign-off")]


def test_checkpatch_does_not_take_an_address_for_a_commit(box):
    """Outside a clone, the real one does so for any long number, unless it is told not to."""
    script = 'print ":1: ERROR: style" if "@ARGV" !~ /--ignore=\\S*\\bGIT_COMMIT_ID/;'
    box.release_with({"scripts/checkpatch.pl": script + CLEAN})
    box.series("mine", ["Mend\n\nRead at ffff888012345600.", ("kernel/answer.h", "1", "2")])

    assert (1, "checkpatch") in having(review(box, *only("checkpatch"), status=0), "passed")


def test_a_maintainer_who_was_left_out_is_named(box):
    people = "Ann <ann+tag@example.org>", "Bo <bo@example.org>", "Cy <cy@example.org>"
    box.replace(box.linux / "scripts/get_maintainer.pl", "", f"print '{chr(10).join(people)}';")
    box.release("6.12")
    to = ("To", "ANN@example.org"), ("Cc", "Bo <bo@home.example.org>")
    mail = mails.patch(message=f"Why.\n\nSigned-off-by: {mails.AUTHOR}", headers=to)

    [patch] = review(box, "--mail", box.write("a.eml", bytes(mail)), *SENT, status=0)["patches"]

    assert [one["text"] for one in checks(patch)["Cc"]["findings"]] == [people[2]]


@pytest.fixture
def portable(box):
    files = {
        "scripts/Makefile.clang": "\n",
        "arch/x86/Kconfig": 'config 64BIT\n\tbool "64"\n',
        "Kconfig": 'config 64BIT\n\tbool "64"\n',
        "kernel/main.c": "#ifdef __clang__\n#warning old\n#endif\n",
    }
    box.release_with(files)
    return box


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("static int a[(__GNUC__ > 4) * 2 - 1];", "clang"),  # It claims to be gcc 4.
        ("static char a = 64 + 999 * (sizeof(S(CONFIG_64BIT)) != 2);", "32-bit"),
    ],
)
def test_what_only_another_build_objects_to_fails(portable, code, name):
    quote = "#define Q(x) #x\n#define S(x) Q(x)\n"
    portable.series("mine", ["Add", ("kernel/main.c", "", f"{quote}{code}\n")])

    result = checks(review(portable, *only("clang,32-bit"), status=1)["patches"][0])

    assert [n for n in ("clang", "32-bit") if result[n]["status"] == "failed"] == [name]
    assert [(one["file"], one["line"]) for one in result[name]["findings"]] == [
        ("kernel/main.c", 3)
    ]


def test_a_changed_abi_is_reported_on_its_header():
    output = (
        "==== ABI differences detected in include/asm/a.h from HEAD^1 -> HEAD ====\n"
        "  type size changed\n=====\n\nerror - 1/9 UAPI headers appear _not_ to be compatible\n"
    )

    [finding] = uapi.judge(output, ["arch/x86/include/uapi/asm/a.h"]).findings

    assert str(finding) == "arch/x86/include/uapi/asm/a.h:   type size changed"


@pytest.mark.parametrize(
    ("name", "is_same"),
    [
        *((name, True) for name in ("annlee", "Lee Ann", '"Lee, Ann"', "Ann Lee (Example)")),
        *((name, False) for name in ("Ann Leek", "Ann", "")),
    ],
)
def test_a_person_is_known_by_name_however_it_is_typed(name, is_same):
    signers = [Person("Ann Lee", "ann@work.example"), Person("", "bot@work.example")]

    assert people.among(Person(name, "ann@home.example"), signers) == is_same
