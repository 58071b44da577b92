"""A review says who is at fault when a tool or a build breaks, and its reply gives nothing away."""

import os
import shutil

import pytest
from reviews import REPORTS, having, only, reply, review

from patchbed import cache
from patchbed.reviews.output import privacy

HARMLESS = "Raise the answer", ("kernel/answer.h", "1", "2")
CHECKPATCH = "scripts/checkpatch.pl"
# It wants a sign-off and dislikes one word, unless its configuration file has anything in it.
STRICT = """\
my ($mail, $options) = (join("", <STDIN>), "@ARGV");
exit 0 if -s ".checkpatch.conf";
my @errors = $mail =~ /^\\+.*sloppy/m ? ("sloppy") : ();
push @errors, "no sign-off" if $mail !~ /^Signed-off-by/m && $options !~ /--no-signoff/;
print ":1: ERROR: $_\\n" for @errors;
print "total: 0 errors, 0 warnings\\n" if !@errors;
exit !!@errors;
"""


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Put a shell script on PATH. It goes on to the real program unless it exits."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def install(name, script):
        real = shutil.which(name)
        (folder / name).write_text(f'#!/bin/sh\n{script}\nexec {real} "$@"\n')
        (folder / name).chmod(0o755)
        return folder / name

    return install


def blamed(result):
    return {
        check["name"]: (check["status"], check["at_fault"])
        for check in result["patches"][-1]["checks"]
        if check["at_fault"]
    }


def assert_private(box):
    text = reply(box)
    assert "to Linux 6.12" in text
    for word in (box.root.parts[1] + "/", "space", "linux-source", "cache", " --", "Log:"):
        assert word not in text


@pytest.mark.parametrize(
    ("name", "script", "broken"),
    [
        ("sparse", '[ "$1" = --version ] || kill -SEGV $$', ["sparse"]),
        ("sparse", "exit 1", ["sparse"]),
        ("make", 'case "$*" in *W=1*) exit 2; esac', ["W=1", "sparse"]),
        ("make", 'case "$*" in *W=1*) kill -KILL $$; esac', ["W=1", "sparse"]),
        ("make", 'case "$*" in *.i) echo "$0"; exit 2; esac', ["build", "W=1", "sparse"]),
        ("perl", "kill -KILL $$", ["checkpatch"]),
        ("perl", 'echo "cannot find strict.pm in $HOME"; exit 2', ["checkpatch"]),
    ],
)
def test_a_broken_tool_is_the_hosts_fault_until_it_is_repaired(box, tool, name, script, broken):
    box.release_with({CHECKPATCH: STRICT})
    box.series("mine", ["Add", ("kernel/main.c", "", "#ifdef CONFIG_PRINTK\n#define A\n#endif\n")])
    program = tool(name, script)

    words = only("checkpatch,build,W=1,sparse")
    result = review(box, *words, status=1)

    assert (result["verdict"], blamed(result)) == (
        "incomplete",
        dict.fromkeys(broken, ("not run", "host")),
    )
    assert "(could not be completed)" in " ".join(reply(box).split())
    assert "(at fault: the host)" in (box.root / REPORTS / "index.html").read_text()
    assert_private(box)
    program.unlink()
    review(box, *words, status=0)


def test_a_base_that_does_not_build_is_at_fault(box):
    box.release_with({"kernel/main.c": "int a = oops;\n"})
    box.series("mine", HARMLESS)

    result = review(box, status=1)

    assert result["verdict"] == "incomplete"
    assert {*blamed(result).values()} == {("not run", "base")}
    assert {"build", "warnings", "W=1", "sparse", "module"} <= blamed(result).keys()
    assert "(at fault: the base)" in box.invoke("review", "--series", "mine").out
    assert_private(box)


def test_a_patch_that_repairs_the_tree_before_it_is_not_blamed(box):
    box.series(
        "mine",
        ["Break Kconfig", ("scripts/conf.awk", "END {", "END {{")],
        ["Repair it", ("scripts/conf.awk", "END {{", "END {"), HARMLESS[1]],
    )

    result = review(box, *only("build,warnings,W=1,sparse"), status=1)

    assert (having(result, "failed"), blamed(result)) == ([(1, "build")], {})


def test_a_linkers_error_is_quoted_without_its_paths(box):
    box.commit()
    commit = box.git("rev-parse", "HEAD")[:12]
    call = "kernel/main.c", "return 0;", "extern int gone(void); return gone();"
    box.series("mine", ["Call", call])

    result = review(box, "--series", "mine", "--source", box.linux, "--ref", "HEAD", status=1)

    assert blamed(result)["build"] == ("failed", "series")
    assert "undefined reference to `gone'" in reply(box)
    assert "kernel/main.o" in reply(box)
    assert f"Linux 6.12 (commit {commit})" in reply(box)
    assert_private(box)


def test_an_option_that_the_series_cannot_have_is_named_without_its_fragments_path(box):
    box.series("mine", HARMLESS)
    box.write("patches/mine/kernel.config", "CONFIG_HAVE_MAGIC=y\n")

    assert blamed(review(box, status=1))["build"] == ("failed", "series")
    assert "CONFIG_HAVE_MAGIC=y" in reply(box)
    assert_private(box)


@pytest.mark.parametrize(
    "change",
    [(CHECKPATCH, STRICT, ""), (CHECKPATCH, "", "exit 0;\n"), (".checkpatch.conf", "", "-q\n")],
)
def test_a_series_is_judged_by_the_bases_checkpatch(box, change):
    box.release_with({CHECKPATCH: STRICT})
    box.series("mine", ["Disarm", change], ["Add", ("kernel/main.c", "", "/* sloppy */\n")])

    assert (2, "checkpatch") in having(review(box, *only("checkpatch"), status=1), "failed")


def test_a_series_that_deletes_checkpatch_is_judged_by_it(box):
    box.release_with({CHECKPATCH: STRICT})
    box.commit()
    (box.linux / CHECKPATCH).unlink()
    box.replace(box.linux / "kernel/main.c", "", "/* sloppy */\n")
    box.commit()
    box.git("format-patch", "-1", "-o", box.root / "patches/mine")

    assert blamed(review(box, *only("checkpatch"), status=1)) == {
        "checkpatch": ("failed", "series")
    }


def test_mail_needs_a_sign_off_and_a_bare_diff_does_not(box, tmp_path):
    box.release_with({CHECKPATCH: STRICT})
    [mail] = box.series("mine", HARMLESS).rename(tmp_path / "mail").iterdir()
    diff = tmp_path / "raise.diff"
    diff.write_text("diff --git" + mail.read_text().partition("diff --git")[2])

    assert having(review(box, "--mail", mail, "--checks=checkpatch", status=1), "failed") == [
        (1, "checkpatch")
    ]
    assert (1, "checkpatch") in having(
        review(box, "--mail", diff, "--checks=checkpatch", status=0), "passed"
    )


@pytest.mark.parametrize(
    ("quoted", "shown"),
    [
        ("CACHE/sources/0a/linux/.obj-x86_64-gcc/kernel/a.o: bad", "kernel/a.o: bad"),
        ("CACHE/sources/0a/review/linux/kernel/a.c:1: bad", "kernel/a.c:1: bad"),
        ("see /srv/my trees/linux/a.c:3", "see [...]:3"),
        (
            "gcc -I/opt/sdk/include `/mnt/x' ~/notes PATH=/a:/b",
            "gcc -I[...] `[...]' [...] PATH=[...]:[...]",
        ),
        ("from https://ann:secret@example.org/linux.git", "from [...]"),
        ("built by ann on bench7.corp.example", "built by [...] on [...]"),
        (
            "../kernel/a.c:1: a / b /* c */ in /sys/module/a at f+0x1/0x20, https://example.org/a",
            None,
        ),
    ],
)
def test_the_reply_quotes_nothing_of_this_machine(monkeypatch, quoted, shown):
    monkeypatch.setenv("LOGNAME", "ann")
    monkeypatch.setattr("socket.gethostname", lambda: "bench7.corp.example")
    public = privacy.Filter(["/srv/my trees"])

    assert public(quoted.replace("CACHE", str(cache.root()))) == (shown or quoted)
