"""The checks that build tools/, scripts/, samples/ and Rust, on small programs of the fake tree."""

import os
import shutil

import pytest
from reviews import checks, only, review

from patchbed.reviews.programs import finding

MAIN, UTIL, HEADER = "tools/demo/main.c", "tools/demo/util.c", "tools/demo/util.h"
MAKEFILE = "tools/demo/Makefile"
TOOL = {
    MAKEFILE: "CFLAGS = -Wall -I../include\ndemo: main.o util.o\n\t$(CC) -o $@ $^\n",
    MAIN: '#include "util.h"\nint main(void)\n{\n\tint old;\n\treturn util_get(1);\n}\n',
    UTIL: "#include <limit.h>\nint util_get(int a)\n{\n\treturn a + LIMIT;\n}\n",
    HEADER: "int util_get(int a);\n",
    "tools/include/limit.h": "#define LIMIT 1\n",
}
HARMLESS = UTIL, "a + LIMIT", "a - LIMIT"
KBUILD = """\
allyesconfig rustavailable: ;
prepare: $(O)/parser
$(O)/parser: $(wildcard scripts/*.y)
\tfor y in $^; do bison -o $@.c $$y && gcc -c $@.c -o $@ || exit; done
.PHONY: samples/demo/
samples/demo/:
\tgcc -Wall -c $@a.c -o $(O)/a.o
drivers/%.o: drivers/%.rs
\trustc --emit=dep-info=$(O)/crate.d $<
"""
# These stand in for a toolchain that the host of these tests need not have.
RUSTC = """\
case $1 in
--version) exec echo rustc 1.99.0 ;;
--print) exec dirname "$0" ;;
esac
! grep -Hn broken drivers/*.rs | sed 's/:broken/:1: error[E0425]: no such value/' | grep . || exit
echo "crate: $2 drivers/part.rs" > "${1##*=}"
"""
RUSTFMT = """\
text=$(cat)
case $text in *'(('*) printf 'error: unclosed delimiter\\n --> <stdin>:1:5\\n'; exit 1 ;; esac
echo "$text" | sed 's/  */ /g; s/( ){/() {/'
"""


def results(box, name, *patches, status, flags=()):
    box.series("mine", *(["Change", *changes] for changes in patches))
    found = review(box, *only(f"{name},read"), *flags, status=status)["patches"]
    shutil.rmtree(box.root / "patches/mine")
    return [checks(patch)[name] for patch in found]


def places(check):
    return [(found["file"], found["line"]) for found in check["findings"]]


def install(folder, monkeypatch, **scripts):
    folder.mkdir(exist_ok=True)
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def release_kbuild(box, files):
    with (box.linux / "Makefile").open("a") as makefile:
        makefile.write(KBUILD)
    box.release_with(files)


def test_only_the_patch_that_brings_a_warning_or_an_error_gets_it(box):
    box.release_with(TOOL)
    warning, error = (MAIN, "\tint old;", "\tint old, new;"), (HEADER, "int a", "void")
    patches = [HARMLESS], [warning], [error], [(MAIN, "(1)", "(2)")]

    good, warned, failed, later = results(box, "tools", *patches, status=1, flags=["--sandbox"])

    assert (good["status"], good["findings"]) == ("passed", [])
    assert (warned["status"], places(warned)) == ("warned", [(MAIN, 4)])
    assert (failed["status"], places(failed)) == ("failed", [(MAIN, 5)])
    assert later["reason"] == "blocked by 3/4"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ((UTIL, "util_get", "other"), "undefined reference to `util_get'"),
        ((UTIL, "", None), "No rule to make target 'util.o'"),
        ((MAKEFILE, "", "nonsense\n"), "missing separator"),
        ((MAIN, '"util.h"', '"typo.h"'), "typo.h: No such file"),
        (("tools/include/limit.h", "1", "nothing"), "'nothing' undeclared"),
    ],
)
def test_what_breaks_a_tool_fails(box, change, words):
    box.release_with(TOOL)

    [check] = results(box, "tools", [change], status=1)

    assert check["status"] == "failed"
    assert words in check["findings"][0]["text"]


def test_what_no_compiler_saw_and_a_missing_library_are_not_run(box):
    box.release_with(TOOL)
    dropped = UTIL, "", "#ifdef OTHER_HOST\nno code\n#endif\n"
    stray = "tools/demo/Build", "tools/demo/b.c", "tools/demo/odd name.c", "tools/other/a.y"
    garbage = [(file, "", "no code\n") for file in stray]
    library = MAIN, "", "#include <libabsent.h>\n"

    found = results(box, "tools", [dropped], garbage, [library], status=1)

    assert {(check["status"], check["at_fault"]) for check in found} == {("not run", "host")}
    assert list(map(places, found)) == [[(UTIL, 2)], [(file, 0) for file in stray], [(MAIN, 1)]]


def test_a_header_that_no_program_includes_is_compiled_alone(box):
    box.release_with({(header := "tools/include/copy.h"): "int a;\n"})

    good, bad = results(box, "tools", [(header, "a;", "b;")], [(header, ";", " c;")], status=1)

    assert (good["status"], bad["status"]) == ("passed", "failed")


def test_of_a_large_program_only_the_objects_concerned_are_compiled(box, monkeypatch):
    monkeypatch.setattr(finding, "LARGE", 1)
    box.release_with(TOOL | {UTIL: "no code\n"})

    good, bad = results(box, "tools", [(HEADER, "a)", "b)")], [(HEADER, "int b", "void")], status=1)

    assert good["reason"].startswith("built the objects concerned of tools/demo, with no link")
    assert (bad["status"], places(bad)) == ("failed", [(MAIN, 5)])


def test_a_grammar_and_a_sample_are_built_by_kbuild(box):
    grammar, sample = "scripts/parser.y", "samples/demo/a.c"
    text = "%{\nint yylex(void);\nvoid yyerror(const char *);\n%}\n%%\nall: 'a';\n"
    release_kbuild(box, {grammar: text, sample: "int a = 1;\n", "samples/demo/Makefile": "\n"})

    for name, file, old, line in ("scripts", grammar, "'a'", 6), ("samples", sample, "1", 1):
        patches = [(file, old, "'b'")], [(file, "'b'", "nothing")]
        good, bad = results(box, name, *patches, status=1)

        assert (good["status"], bad["status"], places(bad)) == ("passed", "failed", [(file, line)])


def test_rust_counts_as_read_only_where_rustc_says_so(box, tmp_path, monkeypatch):
    files = {"drivers/Makefile": "obj-y += crate.o\n", "drivers/crate.rs": "mod part;\n"}
    release_kbuild(box, files | {(part := "drivers/part.rs"): "fine\n"})
    install(tmp_path / "bin", monkeypatch, rustc=RUSTC, bindgen="")
    patches = (
        [(part, "fine", "good")],
        [("drivers/stray.rs", "", "a\n")],
        [(part, "good", "broken")],
    )

    [without] = results(box, "rust", patches[0], status=1)
    (tmp_path / "bin/lib/rustlib/src/rust/library/core").mkdir(parents=True)
    good, stray, bad = results(box, "rust", *patches, status=1)

    assert {(one["status"], one["at_fault"]) for one in (without, stray)} == {("not run", "host")}
    assert (good["status"], bad["status"], places(bad)) == ("passed", "failed", [(part, 1)])


def test_rustfmt_reports_only_what_gets_worse(box, tmp_path, monkeypatch):
    box.release_with({"a.rs": "fn a() {}\n", "b.rs": "fn  b() {}\n"})
    install(tmp_path / "bin", monkeypatch, rustfmt=RUSTFMT)
    patches = [("b.rs", "b(", "c(")], [("a.rs", "fn ", "fn  ")], [("a.rs", "(", "((")]

    found = results(box, "rustfmt", *patches, status=1)
    install(tmp_path / "bin", monkeypatch, rustfmt="exit 0")
    found += results(box, "rustfmt", patches[0], status=1)

    assert [check["status"] for check in found] == ["passed", "warned", "failed", "not run"]


@pytest.mark.parametrize("breakage", ["kill -SEGV $$", "exit 0"], ids=["crashing", "silent"])
@pytest.mark.parametrize("tool", ["gcc", "make"])
def test_a_broken_tool_is_the_hosts_fault(box, tmp_path, monkeypatch, tool, breakage):
    box.release_with(TOOL)
    install(tmp_path / "bin", monkeypatch, **{tool: breakage, "cc": 'exec gcc "$@"'})
    new = ("tools/new/Makefile", "", "a: a.c\n"), ("tools/new/a.c", "", "int main(void) {}\n")

    found = results(box, "tools", [HARMLESS], new, status=1)

    assert {(check["status"], check["at_fault"]) for check in found} == {("not run", "host")}
