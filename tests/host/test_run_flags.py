import json
import sys

import pytest
from verdicts import build_with

# The fake guest runs its commands on the host, where this file outlives any guest.
COUNT = "echo >>'{file}'; n=$(wc -l <'{file}')"


def test_it_says_how_often_and_keeps_the_first_failure(box):
    box.build()
    count = COUNT.format(file=box.root / "count")
    command = f"{count}; case $n in 2) provoke warn;; 4) exit 9;; esac"

    outcome = box.invoke("run", "--repeat", "5", command)

    results = box.root / "build/results"
    assert outcome.status == 1
    assert "2 of 5 runs failed. Run 2: " in outcome.err
    assert "WARNING" in (results / "console.log").read_text()
    assert [path.parent.name for path in results.glob("*/junit.xml")] == ["run-4"]

    assert "none of 2 runs failed" in box.invoke("run", "--repeat", "2", "true").err
    assert not (results / "run-4").exists()


def test_a_later_crash_is_not_hidden_by_an_earlier_failure(box):
    box.build()
    command = f"{COUNT.format(file=box.root / 'count')}; [ $n = 1 ] && exit 9; provoke panic"

    assert box.invoke("run", "--repeat", "2", command).status == 4


def test_json_counts_the_runs_of_a_suite(bed):
    build_with(bed, "during:warn")

    outcome = bed.invoke("selftests", "--collection", "demo", "--repeat", "2", "--json")

    report = json.loads(outcome.out)
    assert (outcome.status, report["runs"], report["failed_runs"]) == (1, 2, [1, 2])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "--repeat", "0", "true"], "--repeat must be a whole number"),
        (["test", "--repeat", "2", "--compare"], "Leave out --repeat or --compare"),
        (["run", "--compile", "tasks.py", "true"], "takes a file named *.c"),
        (["run", "--module", "patches", "true"], "with its Kbuild or Makefile"),
        (["boot", "--append", "quiet root=/dev/sda"], "leave root=/dev/sda out"),
        (["boot", "--append", "a='b"], "cannot split append"),
        (["boot", "--qemu-args", '"'], "cannot split qemu_args"),
        (["boot", "--disk", "12"], "neither a file nor a size"),
        (["boot", "--memory", "lots"], "memory must be a whole number or a size"),
        (["run", "--compare", "--fetch", "a", "true"], "Leave out --fetch"),
        (["boot", "--numa", "0"], "--numa must be"),
        (["watch", "--do", "kunit", "-k", "x"], "Put them inside --do"),
        (["boot", "--packages", "a;b"], "cannot be the name of a Debian package"),
    ],
)
def test_bad_flags_are_refused(box, words, cause):
    box.build()

    assert cause in box.refuses(*words)


def test_words_after_two_dashes_stay_as_they_are(box, monkeypatch):
    box.build()
    words = ["run", "--", "printf", "[%s]", "a  b", "$HOME", "--help", "--", "'"]
    monkeypatch.setattr(sys, "argv", ["invoke", *words])

    assert box.invoke(*words).out == "[a  b][$HOME][--help][--][']"


def test_a_command_can_be_compared_and_reported_as_json(box):
    build_with(box, "during:warn")

    outcome = box.invoke("run", "--compare", "--json", "echo hello; workload")

    report = json.loads(outcome.out)
    assert (outcome.status, report["tests"][0]["log"]) == (1, "hello\n")
    assert report["comparison"][0]["change"] == "broken by the series"
