"""The checks of the files that no kernel build reads.

These tests have no network, so a fetched tool is a stand-in here. tests/long/test_other_files.py
has the real ones.
"""

import json
import sys

import pytest
from reviews import checks, only, review

from patchbed.reviews.files import bindings, cocci, schemas, toolbox
from patchbed.reviews.files.boards import Makefile
from patchbed.reviews.files.manual import Outline

# For each line with a word in capitals, it says what the driver's real tool might.
PYTHON = """\
import json, os, re, runpy, sys
driver = os.path.basename(sys.argv[2])
if driver == "compile_dts.py":
    runpy.run_path(sys.argv[2])
    sys.exit()
request = json.load(sys.stdin)

def lines(files, word):
    texts = ((file, n, text) for file in files for n, text in enumerate(open(file), 1))
    return [{"text": word.lower(), "file": f, "line": n} for f, n, text in texts if word in text]

if driver == "sphinx_pages.py":
    pages = [page for page in request["pages"] if os.path.exists(page)]
    answer = [f"{one['file']}:{one['line']}: WARNING: ugly" for one in lines(pages, "UGLY")]
    known = {label for label, _, _ in request["labels"]}
    known.update(*(re.findall("_(.*):", open(page).read()) for page in pages))
    for page in pages:
        for label in set(re.findall(":ref:`(.*)`", open(page).read())) - known:
            answer.append(f"{page}:1: WARNING: undefined label: '{label}'")
elif driver == "dt_schemas.py":
    answer = {"process": "[]", "merge": ["{}", []], "validate": []}[next(iter(request))]
else:
    answer = {"errors": lines(request, "BAD"), "complaints": lines(request, "UGLY")}
    answer = [answer, {}] if driver == "dt_bindings.py" else answer
print(json.dumps(answer))
"""
# A rule reports each line that has its name. One is never in time, and one cannot be loaded.
SPATCH = """\
while [ $# -gt 0 ]; do
    case $1 in
    --parse-cocci) case $2 in *ocaml*) exit 255; esac; printf '\\nGrep query\\n'; cat $2; exit ;;
    --cocci-file) word=$(basename $2 .cocci); shift 2; break ;;
    esac
    shift
done
[ $word != slow ] || { echo 'EXN: Common.Timeout'; exit; }
grep -Hn $word "$@" | sed 's/^\\([^:]*:[0-9]*\\):.*/\\1:1-2: it works/'
"""
DTC = r"""
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv)
{
	FILE *in = fopen(argv[argc - 1], "r"), *out = fopen(argv[1] + 2, "w");
	char text[999], file[999];
	for (int line = 0; fgets(text, sizeof(text), in); line++) {
		if (sscanf(text, "# %d \"%[^\"]", &line, file) == 2)
			line--;
		else if (strstr(text, "BAD"))
			return !!fprintf(stderr, "Error: %s:%d.1-3 syntax error\n", file, line);
		else if (strstr(text, "UGLY"))
			fprintf(stderr, "%s:%d.1-4: Warning (ugly): /: it is\n", file, line);
		fputs(text, out);
	}
}
"""
DTS = "arch/arm/boot/dts"
WITH_DTC = {
    "scripts/dtc/dtc.c": DTC,
    "scripts/dtc/dtc-parser.y": "%code { int yylex(void); void yyerror(char *t) {} }\n%%\na:;\n",
    "scripts/dtc/dtc-lexer.l": "%option noyywrap\n%%\n",
    "scripts/dtc/fdtoverlay.c": "int main(void) { return 1; }\n",
    "scripts/dtc/util.c": "\n",
    "scripts/dtc/libfdt/fdt.c": "\n",
    f"{DTS}/Makefile": "dtb-y += a.dtb\n",
    f"{DTS}/a.dts": '#include "soc.dtsi"\n',
    f"{DTS}/soc.dtsi": '#include "pins.h"\nUGLY\nPIN\n',
    f"{DTS}/pins.h": "#define PIN 1\n",
}
SELF_TEST = """\
# self-test
my @files = `git ls-files`;
open(F, "MAINTAINERS");
while (<F>) {
    my ($name) = /^F:\\s*(\\S+)/ or next;
    print "./MAINTAINERS:$.: warning: no file matches\\t$_" if !grep(/^$name/, @files);
}
"""
GET_ABI = """\
for my $file (glob("$ARGV[1]/*/*")) {
    open(F, $file);
    /^Where/ and print STDERR "Warning: file $file#$.:\\n\\ttag 'Where' is invalid\\n" while <F>;
    close(F);
}
"""
GAWK = """\
case "$*" in *')'*) echo 'syntax error'; exit 1; esac
! grep -Hn BAD "$3" | sed 's/^\\([^:]*:[0-9]*\\):.*/gawk: \\1:   ^ syntax error/' | grep .
"""
BINDING = f"{schemas.FOLDER}/a.yaml"
ABI = "Documentation/ABI/testing/a"


def write(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def fetched(box, tmp_path, monkeypatch):
    """The folder of the programs that stand in for all that is fetched. It is on PATH too."""
    entry = tmp_path / "cache/patchbed/tools/fake"
    write(entry / "bin/python3", f'exec {sys.executable} {entry}/python.py "$@"')
    write(entry / "bin/spatch", SPATCH)
    write(entry / "gawk/gawk", GAWK)
    (entry / "python.py").write_text(PYTHON)
    monkeypatch.setattr(toolbox.python, "fetch", lambda *_: entry)
    monkeypatch.setenv("PATH", str(entry / "gawk"), prepend=":")
    return entry


def outcomes(box, name, *patches, status):
    """Review a series of patches, each a list of changes. Return each one's status and places."""
    box.series("mine", *(["Edit", *changes] for changes in patches))
    found = (checks(one).get(name) for one in review(box, *only(name), status=status)["patches"])
    return [
        one and (one["status"], *(f"{at['file']}:{at['line']}" for at in one["findings"]))
        for one in found
    ]


@pytest.mark.parametrize(
    ("name", "file"),
    [("Python", "scripts/a.py"), ("YAML", "ci/a.yml"), ("dt_binding_check", BINDING)],
)
def test_a_syntax_error_fails_its_patch_alone_and_only_a_new_complaint_warns(
    box, fetched, name, file
):
    box.release_with({file: "a\nUGLY\n", schemas.MAKEFILE: "\n", "scripts/dtc/dtc-parser.y": "\n"})
    edits = ("a\n", "UGLY\n"), ("", "BAD\n"), ("BAD", "b\nBAD"), ("BAD\n", "")

    assert outcomes(box, name, *([(file, *edit)] for edit in edits), status=1) == [
        ("warned", f"{file}:1"),
        ("failed", f"{file}:1"),
        ("not run",),  # It is blocked.
        ("passed",),
    ]


def test_scripts_are_known_by_their_first_line_too_and_count_as_read(box, fetched):
    lines = {"a": "#!/usr/bin/env python3", "b": "#!/usr/bin/perl -w", "c": "#!/bin/gawk -f"}
    box.series("mine", ["Add", *((f"scripts/{n}", "", f"{line}\n") for n, line in lines.items())])

    [patch] = review(box, *only("Python,Perl,awk,read"), status=0)["patches"]

    assert sorted(checks(patch)) == ["Perl", "Python", "applies", "awk"]


def test_awk_must_parse(box, fetched):
    assert outcomes(box, "awk", [("a.awk", "", "\nBAD\n")], status=1) == [("failed", "a.awk:2")]


def test_perl_must_compile_with_the_trees_modules(box):
    box.release_with({"tools/lib/Own/Module.pm": "1;\n"})
    texts = "use Own::Module;\n", "my $a; my $a;\n", "if (;\n", "use No::Such::Module;\n"

    found = outcomes(box, "Perl", *([(f"{n}.pl", "", t)] for n, t in enumerate(texts)), status=1)

    assert [one[:2] for one in found] == [
        ("passed",),
        ("warned", "1.pl:1"),
        ("failed", "2.pl:1"),
        ("not run", "3.pl:0"),
    ]


def test_a_strangers_begin_block_stays_in_the_sandbox(box, tmp_path):
    script = f"BEGIN {{ open(my $file, '>', '{tmp_path}/canary'); warn 'it ran' }}\n"
    mail = box.series("mine", ["Add", ("a.pl", "", script)]).rename(tmp_path / "mail")

    [patch] = review(box, "--mail", mail, "--checks", "Perl", status=0)["patches"]

    assert checks(patch)["Perl"]["findings"][0]["text"] == "it ran"
    assert not (tmp_path / "canary").exists()


def test_the_boards_that_include_a_changed_file_are_compiled(box, fetched):
    box.release_with(WITH_DTC)
    board = f"{DTS}/b.dts", "", '#include "soc.dtsi"\n#include "later.dtsi"\n'

    assert outcomes(
        box,
        "dtbs_check",
        [(f"{DTS}/pins.h", "1", "BAD")],
        [(f"{DTS}/pins.h", "BAD", "2")],
        [(f"{DTS}/soc.dtsi", "PIN", "UGLY")],
        [(f"{DTS}/later.dtsi", "", "\n")],
        [board, (f"{DTS}/Makefile", "a.dtb", "a.dtb \\\n\tb.dtb")],
        [(f"{DTS}/c.dts", "", "\n")],
        [(f"{DTS}/a.dts", "", None)],
        status=1,
    ) == [
        ("failed", f"{DTS}/soc.dtsi:3"),
        ("passed",),
        ("warned", f"{DTS}/soc.dtsi:3"),
        None,
        ("passed",),  # The warnings are those of the other board.
        ("warned", f"{DTS}/c.dts:0"),
        ("failed", f"{DTS}/Makefile:0"),
    ]


def test_a_dtsi_is_read_only_if_a_board_includes_it_by_the_last_patch(box, fetched):
    box.release_with(WITH_DTC)
    files = [(f"{DTS}/{name}.dtsi", "", "\n") for name in ("used", "unused")]
    box.series("mine", ["Add", *files], ["Use", (f"{DTS}/a.dts", "", '#include "used.dtsi"\n')])

    first, second = review(box, *only("dtbs_check,read"), status=1)["patches"]

    assert [one["file"] for one in checks(first)["read"]["findings"]] == [f"{DTS}/unused.dtsi"]
    assert "read" not in checks(second)


def test_a_makefile_of_device_trees_is_read_with_no_kernel_build(box, fetched):
    box.release_with(WITH_DTC)
    edits = ("", "# Boards\n"), ("dtb-y", "dtb-$(CONFIG_A")
    box.series("mine", *(["Edit", (f"{DTS}/Makefile", *edit)] for edit in edits))

    first, second = review(box, *only("dtbs_check,build,read"), status=1)["patches"]

    assert list(checks(first)) == ["applies"]
    assert checks(second)["dtbs_check"]["findings"][0]["line"] == 2


def test_a_makefile_gives_overlays_and_only_harmless_flags():
    text = (
        "a-b-dtbs := a.dtb \\\n b.dtbo\nall-dtbs += a-b.dtb c.dtbo\n# dtb-y += no.dtb\n"
        "dtb-$(CONFIG_A) += all.dtb\nDTC_FLAGS_a := -@ -o /etc/passwd -Wno-ugly\n"
    )

    makefile = Makefile.parse("d", text)

    assert list(makefile.targets) == ["d/all.dtb"]
    assert makefile.primitives("d/all.dtb") == ["d/a.dtb", "d/b.dtbo", "d/c.dtbo"]
    assert makefile.flags == {"DTC_FLAGS_a": ["-@", "-Wno-ugly"]}


def test_a_schema_complaint_is_old_if_its_node_moves_or_it_lists_fewer_properties():
    def extra(node, *names):
        return schemas.Complaint("text", node, "additionalProperties", names)

    old = [extra("/a", "x", "y"), extra("/b", "z")]

    assert schemas.not_before(old, [extra("/a", "y"), extra("/moved", "z")]) == []
    for new in (extra("/a", "x", "w"), extra("/c", "z")):
        assert schemas.not_before(old, [new, old[1]]) == [new]


def test_the_compatibles_of_a_binding_are_found_in_each_form():
    text = (
        "properties:\n  compatible:\n    oneOf:\n      - const: a,one  # old\n\n"
        "      - items:\n          - enum: [a,two, 'a,three']\n          - enum:\n"
        "              - four\n  clock-names:\n    const: bus\n"
    )

    assert bindings.compatibles([text]) == ["a,one", "a,two", "a,three", "four"]


def test_sphinx_reads_the_pages_that_a_patch_concerns(box, fetched):
    index, a, b, c = (f"Documentation/{name}.rst" for name in ("index", "a", "b", "c"))
    box.release_with(
        {
            "Documentation/conf.py": "\n",
            index: ".. toctree::\n\n   a\n   B <b>\n",
            a: "UGLY\n\n.. _here:\n",
            b: ":ref:`here`\n\n.. kernel-doc:: kernel/main.c\n",
            "kernel/main.c": "/** Old. */\n",
        }
    )

    assert outcomes(
        box,
        "Sphinx",
        [(a, "", "UGLY too\n")],
        [("kernel/main.c", "Old", "New")],
        [("kernel/main.c", "return 0", "return 1")],
        [(a, ".. _here:\n", "")],
        [(c, "", "C\n"), ("Documentation/d.rst", "", "D\n")],
        [(index, "   a\n", "   d\n")],
        status=0,
    ) == [
        ("warned", f"{a}:1"),
        ("passed",),
        None,
        ("warned", f"{b}:1"),
        ("warned", f"{c}:0"),
        ("warned", f"{a}:0"),
    ]


def test_the_outline_of_a_page():
    text = (
        ".. _Titled:\n\nTitle\n_____\n\n.. _bare:\n\nSome prose\nof two lines.\n\n"
        ".. _outside:\n   https://example.org\n\n:ref:`the\ntext <One>` :doc:`../up`\n\n"
        ".. toctree::\n   :glob:\n\n   sub/*\n   Name </top>\n\n.. include:: part.txt\n"
    )

    outline = Outline.of("Documentation/a/index.rst", text)

    assert outline.labels == {"titled": True, "bare": False}
    assert (outline.refs, outline.docs) == ({"one"}, {"Documentation/up.rst"})
    assert outline.entries == {"Documentation/a/sub/*.rst", "Documentation/top.rst"}
    assert outline.includes == {"Documentation/a/part.txt"}


def test_a_reference_to_a_document_must_hold_after_the_last_patch(box):
    old = "See Documentation/a.txt, and Documentation/lost.txt.\n"
    box.release_with({"Documentation/conf.py": "\n", "Documentation/a.txt": "A\n", "README": old})
    fine = (
        "Documentation/*.txt, Documentation/b.txt, https://a.org/Documentation/c, Documentation/\n"
    )

    assert outcomes(
        box,
        "doc references",
        [("README", "See", "Read"), ("CREDITS", "", f"{fine}Documentation/typo.txt\n")],
        [("Documentation/a.txt", "", None), ("Documentation/b.txt", "", "B\n")],
        status=0,
    ) == [("warned", "CREDITS:2"), ("warned", "README:1")]


def test_a_pattern_in_maintainers_must_match_a_file_after_the_last_patch(box):
    entries = "OLD\nF:\tlost\n\nCORE\nF:\tkernel/answer.h\nF:\tlost/too\n"
    box.release_with({"scripts/get_maintainer.pl": SELF_TEST, "MAINTAINERS": entries})

    assert outcomes(
        box,
        "MAINTAINERS",
        [("MAINTAINERS", "OLD\n", "OLD\nF:\ttypo\nF:\tlater\n")],
        [("later", "", "\n")],
        [("kernel/answer.h", "", None)],
        status=0,
    ) == [("warned", "MAINTAINERS:2"), None, ("warned", "MAINTAINERS:7")]


def test_only_new_complaints_about_abi_files_count(box):
    box.release_with({"scripts/get_abi.pl": GET_ABI, ABI: "Where: old\n"})

    found = outcomes(box, "ABI docs", [(ABI, "", "Where: new\n")], status=0)

    assert found == [("warned", f"{ABI}:1")]


def rules(*names):
    return {f"{cocci.FOLDER}/{name}.cocci": f"{name}\nvirtual report\n" for name in names}


def test_coccinelle_reports_what_is_new_and_goes_on_without_a_rule_that_it_cannot_run(box, fetched):
    code = "void a(void)\n{\n\tugly();\n\tslow();\n}\n"
    box.release_with({**rules("ugly", "slow", "ocaml"), "kernel/a.c": code})
    box.series("mine", ["Edit", ("kernel/a.c", "{\n", "{\n\tugly(1);\n")])

    check = checks(review(box, *only("coccinelle"), status=0)["patches"][0])["coccinelle"]

    assert check["reason"].endswith("from 1 rule (spatch could not run ocaml.cocci, slow.cocci)")
    assert [[*one.values()] for one in check["findings"]] == [
        ["it works [ugly.cocci]", "kernel/a.c", 3, ""]
    ]


def test_coccinelle_first_sees_only_the_changed_functions():
    text = "int a(void)\n{\n\tone;\n}\n\nint b(void)\n{\n\ttwo;\n}\nint c;\n"

    assert cocci.changed_functions(text, {3}) == text.replace("\ttwo;", "")
    assert cocci.changed_functions(text, {6}) == text.replace("\tone;", "")


def test_kernel_doc_gets_wall_and_reads_a_tools_file_only_if_the_manual_has_it(box):
    script = (
        '#!/bin/sh\n[ $2 = -Wall ] && shift 2 && for file; do echo "$file:1: no return"; done\n'
    )
    box.replace(box.linux / "scripts/kernel-doc", "", script)
    (box.linux / "scripts/kernel-doc").chmod(0o755)
    box.release_with({"Documentation/a.rst": ".. kernel-doc:: tools/shown.h\n"})
    files = "samples/a.c", "tools/doxygen.h", "tools/shown.h"

    found = outcomes(box, "kernel-doc", [(file, "", "/** A */\n") for file in files], status=0)

    assert found == [("warned", "samples/a.c:1", "tools/shown.h:1")]


BROKEN = [  # a check, its program, the tree's files, and a file to change
    ("Python", "bin/python3", {}, "a.py"),
    ("YAML", "bin/python3", {}, "a.yaml"),
    ("Sphinx", "bin/python3", {"Documentation/conf.py": "\n"}, "Documentation/index.rst"),
    ("dtbs_check", "bin/python3", WITH_DTC, f"{DTS}/a.dts"),
    ("dt_binding_check", "bin/python3", {**WITH_DTC, schemas.MAKEFILE: "\n"}, BINDING),
    ("coccinelle", "bin/spatch", rules("ugly"), "kernel/main.c"),
    ("awk", "gawk/gawk", {}, "a.awk"),
    ("Perl", "gawk/perl", {}, "a.pl"),
]


@pytest.mark.parametrize(("name", "program", "files", "file"), BROKEN, ids=[b[0] for b in BROKEN])
def test_no_check_passes_with_a_tool_that_crashes_or_is_silent(
    box, fetched, name, program, files, file
):
    box.release_with(files)
    box.series("mine", ["Edit", (file, "", "int a;\n")])

    for breakage in ("kill -SEGV $$", "exit 0"):
        write(fetched / program, breakage)
        check = checks(review(box, *only(name), status=1)["patches"][0])[name]

        assert (check["status"], check["at_fault"]) == ("not run", "host"), json.dumps(check)


@pytest.mark.parametrize(
    ("name", "script", "file"),
    [
        ("checkpatch", "scripts/checkpatch.pl", "README"),
        ("MAINTAINERS", "scripts/get_maintainer.pl", "MAINTAINERS"),
        ("ABI docs", "scripts/get_abi.pl", ABI),
    ],
)
def test_a_silent_script_of_the_base_is_no_pass(box, name, script, file):
    box.release_with({script: "# self-test\n"})

    assert outcomes(box, name, [(file, "", "A\n")], status=1)[0][0] == "not run"


def test_a_silent_get_maintainer_is_no_pass(box):
    box.release_with({"scripts/get_maintainer.pl": "exit 0;\n"})
    [mail] = box.series("mine", ["Edit", ("kernel/answer.h", "1", "2")]).iterdir()
    box.replace(mail, "Subject: ", "To: ann@example.org\nSubject: ")

    result = review(box, "--mail", mail.rename(box.root / "mail"), "--checks", "Cc", status=1)

    assert checks(result["patches"][0])["Cc"]["status"] == "not run"


def test_a_tool_that_cannot_be_fetched_is_the_hosts_fault(box):
    box.series("mine", ["Add", ("a.py", "", "\n")])

    check = checks(review(box, *only("Python"), status=1)["patches"][0])["Python"]

    assert (check["status"], check["at_fault"]) == ("not run", "host")
    assert "debian_archive is none" in check["findings"][0]["text"]
