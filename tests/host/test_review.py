"""review, as far as it goes without a guest. tests/system has the rest."""

import json

import pytest
from reviews import CLEAN, checks, having, only, reply, review

from patchbed.reviews.checks import checkpatch
from patchbed.reviews.testing import faults

HEADER, COPY = "include/uapi/linux/bpf.h", "tools/include/uapi/linux/bpf.h"
HELPERS = "/* one\n * two\n */\n\tFN(unspec)\n\tFN(one)\n\tFN(two)\n\t/* */\n"
DOCUMENTER = """\
import re, sys
text = open(sys.argv[-1]).read()
for name in re.findall(r"FN.(\\w+)", text)[1:]:
    if f"* {name}" not in text:
        sys.exit(f"{name} has no description")
"""
INCLUDE = f'#define FN(...)\n#include "../{HEADER}"\n'
BPF = "bpf headers,bpf docs,bpf numbers"
HARMLESS = "Raise the answer", ("kernel/answer.h", "1", "2")


def test_each_fault_is_reported_on_its_patch(box):
    box.replace(box.linux / "kernel/main.c", "\treturn ANSWER", "\tint old;\n\treturn ANSWER")
    box.release("6.12")
    box.series(
        "mine",
        ["Move the lines", ("kernel/main.c", "", "/* One more. */\n")],
        ["Use it early", ("kernel/main.c", "return 0;", "return LATE;")],
        ["Define it late", ("kernel/answer.h", "", "#define LATE 0\n")],
        ["Leave a variable", ("kernel/main.c", "\treturn 0;", "\tint new;\n\treturn 0;")],
        ["Share a name", ("kernel/main.c", "static int first", "int first")],
    )

    result = review(box, status=1)

    assert result["verdict"] == "failed"
    assert having(result, "failed") == [(2, "build")]
    assert having(result, "warned") == [(4, "W=1"), (5, "sparse")]
    [error] = checks(result["patches"][1])["build"]["findings"]
    assert (error["file"], error["line"], "LATE" in error["text"]) == ("kernel/main.c", 10, True)
    [warning] = checks(result["patches"][3])["W=1"]["findings"]
    assert (warning["line"], "unused variable 'new'" in warning["text"]) == (22, True)


def test_a_warning_in_a_header_is_found_through_a_file_that_includes_it(box):
    box.series("mine", ["Add", ("kernel/answer.h", "", "static int idle(void) { return 0; }\n")])

    [patch] = review(box, *only("W=1"), status=0)["patches"]

    assert [found["file"] for found in checks(patch)["W=1"]["findings"]] == ["kernel/answer.h"]


def test_a_warning_in_a_macro_is_put_where_the_macro_is_used(box):
    box.replace(box.linux / "kernel/answer.h", "", "#define IDLE int idle\n")
    box.release("6.12")
    box.series("mine", ["Add", ("kernel/main.c", "\treturn 0;", "\tIDLE;\n\treturn 0;")])

    [found] = checks(review(box, *only("W=1"), status=0)["patches"][0])["W=1"]["findings"]

    assert (found["file"], found["line"]) == ("kernel/main.c", 9)


def test_what_did_not_run_is_not_passed(box):
    box.series("mine", ["Add a driver", ("drivers/driver.c", "", "this is no C\n")])

    result = review(box, status=1)

    assert result["verdict"] == "incomplete"
    assert having(result, "passed") == [(1, "applies")]
    assert "Tested-by" not in reply(box)


def test_a_conflict_fails_its_patch_and_the_later_ones_are_not_run(box):
    first = "Count", ("kernel/main.c", "return 0;", "return 2;")
    box.series("mine", first, HARMLESS, ["Again", ("kernel/answer.h", "2", "3")])
    box.replace(box.linux / "kernel/answer.h", "1", "5")
    box.release("6.12")

    result = review(box, status=1)

    assert having(result, "failed") == [(2, "applies")]
    [hunk] = checks(result["patches"][1])["applies"]["findings"]
    assert (hunk["file"], hunk["text"].split("\n")[0]) == (
        "kernel/answer.h",
        "hunk #1 does not apply",
    )
    assert {check["status"] for check in result["patches"][2]["checks"]} == {"not run"}


@pytest.mark.parametrize(
    ("changes", "both", "failed"),
    [
        ([("two\n", "two\n * three\n"), ("(two)\n", "(two)\n\tFN(three)\n")], True, []),
        (
            [("two\n", "two\n * three\n"), ("(two)\n", "(two)\n\tFN(three)\n")],
            False,
            ["bpf headers"],
        ),
        ([("(two)\n", "(two)\n\tFN(three)\n")], True, ["bpf docs"]),
        (
            [("two\n", "two\n * three\n"), ("(one)\n", "(one)\n\tFN(three)\n")],
            True,
            ["bpf numbers"],
        ),
        (
            [("two\n", "two\n * three\n"), ("(two)\n", "(two)\n\tFN(three, 1)\n")],
            True,
            ["bpf numbers"],
        ),
    ],
)
def test_bpf_checks(box, changes, both, failed):
    box.replace(box.linux / HEADER, "", HELPERS)
    box.replace(box.linux / COPY, "", f"/* Drifted long ago. */\n{HELPERS}")
    box.replace(box.linux / "scripts/bpf_doc.py", "", DOCUMENTER)
    box.replace(box.linux / "kernel/main.c", "", INCLUDE)
    box.release("6.12")
    files = [HEADER, COPY] if both else [HEADER]
    box.series("mine", HARMLESS, ["Add", *((file, *c) for file in files for c in changes)])

    result = review(box, *only(BPF), status=1 if failed else 0)

    assert having(result, "failed") == [(2, name) for name in failed]
    assert "bpf docs" in checks(result["patches"][1]).keys() - checks(result["patches"][0]).keys()


@pytest.mark.parametrize(
    ("script", "changed", "expected"),
    [
        (DOCUMENTER, "pass\n", ("not run", "series")),
        (DOCUMENTER, "", ("failed", "series")),
        ("raise SystemExit('broken')\n", None, ("not run", "base")),
    ],
)
def test_bpf_doc_cannot_be_disarmed_and_blames_a_broken_base(box, script, changed, expected):
    box.replace(box.linux / HEADER, "", HELPERS)
    box.replace(box.linux / "scripts/bpf_doc.py", "", script)
    box.release("6.12")
    disarm = [] if changed is None else [("scripts/bpf_doc.py", script, changed)]
    box.series("mine", ["Add", (HEADER, "(two)\n", "(two)\n\tFN(three)\n"), *disarm])

    found = checks(review(box, *only(BPF), status=1)["patches"][0])

    assert (found["bpf docs"]["status"], found["bpf docs"]["at_fault"]) == expected
    assert "bpf headers" not in found  # This tree has no copy under tools/.


def test_a_strangers_scripts_are_confined_too(box, tmp_path):
    escape = f"open({str(tmp_path / 'canary')!r}, 'w')\nraise SystemExit('it ran')\n"
    box.replace(box.linux / "scripts/checkpatch.pl", "", CLEAN)
    box.release("6.12")
    folder = box.series(
        "elsewhere",
        ["Judge", ("scripts/checkpatch.pl", "", f"open(F, '>{tmp_path}/canary');\n")],
        [
            "Document",
            ("scripts/bpf_doc.py", "", escape),
            (HEADER, "", HELPERS),
            (COPY, "", HELPERS),
        ],
    ).rename(tmp_path / "mail")

    result = review(box, "--mail", folder, "--checks", f"checkpatch,{BPF}", status=1)

    assert having(result, "failed") == [(2, "bpf docs")]
    assert (1, "checkpatch") in having(result, "passed")  # by the base's script
    assert not (tmp_path / "canary").exists()
    assert not list(box.root.glob("patches/*"))


def test_it_is_on_the_base_commit_where_the_source_has_that(box):
    box.commit()
    base = box.git("rev-parse", "HEAD").strip()
    [patch] = box.series("mine", HARMLESS).iterdir()
    box.replace(patch, "\n-- \n", f"\n\nbase-commit: {base}\n-- \n")
    box.replace(box.linux / "kernel/answer.h", "1", "5")
    box.commit()
    arguments = *only("applies"), "--source", box.linux

    assert review(box, *arguments, status=0)["remark"] == f"on its base-commit {base[:12]}"
    assert having(review(box, *arguments, "--no-base-commit", status=1), "failed") == [
        (1, "applies")
    ]
    assert review(box, *only("applies"), status=0)["remark"].startswith("not on its base-commit")


def test_the_range_diff_is_against_the_previous_version(box):
    box.series("mine/v1", HARMLESS)
    box.series("mine", ["Raise the answer", ("kernel/answer.h", "1", "3")])
    box.write("patches/mine/series.toml", "version = 2")

    result = review(box, *only("range-diff"), status=0)

    assert "-+#define ANSWER 2\n    ++#define ANSWER 3" in result["range_diff"]


def test_a_previous_version_that_does_not_apply_only_warns(box):
    [old] = box.series("mine/v1", HARMLESS).iterdir()
    box.replace(old, "-#define ANSWER 1", "-#define ANSWER 0")
    box.series("mine", HARMLESS)
    box.write("patches/mine/series.toml", "version = 2")

    assert checks(review(box, *only("range-diff"), status=0))["range-diff"]["status"] == "warned"


def test_a_repeated_review_builds_nothing_and_keeps_the_selection(box):
    box.series("mine", HARMLESS)
    selected = box.build("--series", "none")
    first = review(box, status=0)
    (box.root / "build/review/build.log").unlink()

    assert review(box, status=0) == first
    assert not (box.root / "build/review/build.log").exists()
    assert json.loads(box.invoke("status", "--json").out) == selected


def test_checkpatch_errors_fail_and_the_rest_warns():
    lesser = ":7: WARNING: Prefer a maximum 75 chars per line\nkernel/a.c:12: CHECK: No space\n"

    assert [str(found) for found in checkpatch.judge(lesser).findings] == [
        "WARNING: Prefer a maximum 75 chars per line",
        "kernel/a.c:12: CHECK: No space",
    ]
    outputs = "", lesser, "kernel/a.c:3: ERROR: trailing whitespace\n"
    assert [checkpatch.judge(o).status for o in outputs] == ["passed", "warned", "failed"]


def test_faults_are_planted_in_code_alone_and_move_no_line():
    source = (
        "#include <linux/a.h>\nint f(struct s *p)\n{\n\tint n = g(1);\n\tu8 *q;\n\n"
        '\t/* if (a < b) */\n\tif (p->size > h(")") ||\n\t    !n)\n\t\treturn -E2BIG;\n'
        "\tmemset(q, 0,\n\t       n >> 1);\n\tp->size += n;\n\treturn 0;\n}\n"
    )

    found = list(faults.find(source))

    assert sorted((fault.line, fault.description) for fault in found) == [
        (8, "> made >="),
        (8, "the condition flipped"),
        (10, "the statement dropped"),
        (11, "the statement dropped"),
        (13, "the statement dropped"),
    ]
    assert 'if (!(p->size > h(")") ||\n\t    !n))\n' in found[0].source
    assert {fault.source.count("\n") for fault in found} == {source.count("\n")}
