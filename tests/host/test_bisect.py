"""The search, on the fake tree, whose "kernel" is a program that exits with its answer."""

import json
import subprocess

import pytest

from patchbed.errors import BadInput, CheckFailed
from patchbed.kbuild import request, series_base
from patchbed.progress import SILENT
from patchbed.runs.report import Case, Outcome
from patchbed.runs.runner import Runner
from patchbed.runs.suite import Suite
from patchbed.settings import BuildSettings, VmSettings
from patchbed.source import series
from patchbed.source.bisection import Mark
from patchbed.trust import Sandboxing
from patchbed.workflows.bisect import history, search
from patchbed.workspace import Workspace

CHANGES = {
    "idle": ("kernel/main.c", "", "/* Idle. */\n"),
    "regress": ("kernel/answer.h", "1", "2"),
    "jam": ("kernel/main.c", "", "#error jam\n"),
    "free": ("kernel/main.c", "#error jam\n", ""),
}


class Answer(Suite):
    name = "answer"

    def tests(self, kernel):
        return ["it"]

    def run(self, test, shell):
        answer = subprocess.run(shell.guest.kernel.image).returncode
        return Case(test) if answer == 1 else Case(test, Outcome.FAILED, f"answers {answer}")


def run(box, span, suite=None):
    builder = request.builder_for(Workspace(box.root), BuildSettings(), SILENT)
    target = request.target_for(Workspace(box.root), BuildSettings(), [])
    runner = Runner(box.root / "build", VmSettings(accel="tcg", snapshots=False))
    return search.run(span, builder, target, runner, suite or Answer())


def of_series(box, kinds, good_patch=0):
    folder = box.series("mine", *([kind, CHANGES[kind]] for kind in kinds.split()))
    wanted = BuildSettings(tarballs=str(box.linux.parent))
    below = series_base.find(
        Workspace(box.root), series.load(folder), wanted, SILENT, declared=True
    )
    return history.of_series(below, good_patch, SILENT)


@pytest.mark.parametrize(
    ("kinds", "suspects"),
    [
        ("regress", ["1/1 regress"]),
        ("regress idle idle", ["1/3 regress"]),
        ("idle idle regress idle idle", ["3/5 regress"]),
        ("idle idle regress", ["3/3 regress"]),
        ("jam idle free regress idle", ["4/5 regress"]),
        ("idle jam regress free idle", ["2/5 jam", "3/5 regress", "4/5 free"]),
    ],
)
def test_it_finds_the_patch_or_all_that_it_could_be(box, kinds, suspects):
    found = run(box, of_series(box, kinds))

    assert list(map(str, found.suspects)) == suspects
    skipped = [step.reason for step in found.steps if step.mark == Mark.SKIP]
    assert bool(skipped) == ("jam" in kinds)
    assert all("does not build" in reason and "#error jam" in reason for reason in skipped)


@pytest.mark.parametrize(
    ("kinds", "good_patch", "complaint"),
    [
        ("idle idle", 0, "2/2 idle should be bad, but 1 passed"),
        ("regress idle", 1, "1/2 regress should be good, but it: answers 2"),
    ],
)
def test_both_ends_must_behave_as_claimed(box, kinds, good_patch, complaint):
    with pytest.raises(CheckFailed, match=complaint):
        run(box, of_series(box, kinds, good_patch))


class Racy(Answer):
    """Some runs, by their numbers, give the wrong result."""

    def __init__(self, wrong):
        self.wrong, self.runs = wrong, 0

    def run(self, test, shell):
        self.runs += 1
        case = super().run(test, shell)
        if self.runs not in self.wrong:
            return case
        return Case(test) if case.outcome.bad else Case(test, Outcome.FAILED, "by chance")


@pytest.mark.parametrize(
    ("kinds", "suspect", "status"),
    [("regress idle idle idle", "1/4 regress", 0), ("idle idle idle regress", "2/4 idle", 1)],
)
def test_one_wrong_result_gives_no_wrong_answer(box, kinds, suspect, status):
    found = run(box, of_series(box, kinds), Racy(wrong={3}))

    assert (str(found.suspects[0]), found.verdict.status) == (suspect, status)


def test_a_commit_at_which_the_case_skips_is_not_good(bed):
    script = "tools/testing/selftests/demo/second"
    bed.replace(bed.linux / script, "true", "echo ok 1 basics; echo ok 2 it")
    bed.release("6.12")
    skip = "2 it '# SKIP'"
    changes = [("echo ok 2", "echo not ok 2"), ("2 it", skip), ("basics", "basic"), (skip, "2 it")]
    bed.series("mine", *(["Change", (script, *change)] for change in changes))

    words = "bisect --series mine --collection demo --selftest second --json"
    found = json.loads(bed.invoke(*words.split()).out)

    assert [commit["name"] for commit in found["suspects"]] == ["1/4"]
    assert (found["format"], found["verdict"], found["kernel"][-7:]) == (1, "passed", "bzImage")


@pytest.mark.parametrize("shallow", [False, True])
def test_a_range_with_a_merge_leaves_the_repository_as_it_was(box, tmp_path, shallow):
    def commit(kind):
        box.replace(box.linux / CHANGES[kind][0], *CHANGES[kind][1:])
        box.commit()
        return box.git("rev-parse", "HEAD").strip()

    box.commit()
    good = commit("idle")
    box.git("checkout", "-qb", "side")
    culprit = commit("regress")
    box.git("checkout", "-q", "-")
    commit("idle")
    box.git("merge", "-q", "--no-edit", "side")
    commit("idle")
    clone = tmp_path / "a clone"
    box.git("clone", "-q", *["--depth=4"] * shallow, box.linux.as_uri(), clone)
    before = {path: path.read_bytes() for path in clone.rglob("*") if path.is_file()}

    found = run(box, history.of_range(str(clone), good, "HEAD", [], SILENT, Sandboxing.IMPORTED))

    assert [commit.name for commit in found.suspects] == [culprit[:12]]
    assert {path: path.read_bytes() for path in clone.rglob("*") if path.is_file()} == before
    with pytest.raises(BadInput, match="is an ancestor of --good"):
        history.of_range(str(clone), "HEAD", good, [], SILENT, Sandboxing.IMPORTED)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--series mine", "what to judge by"),
        ("--series mine -k a --cmd b", "what to judge by"),
        ("--cmd true", "what to search"),
        ("--cmd true --good v1", "what to search"),
        ("--cmd true --series mine --bad v1", "what to search"),
        ("--cmd true --series nope", "unknown series 'nope'"),
        ("--cmd true --series mine --good-patch 1", "must be below 1"),
        ("--cmd true --source absent --good v1", "needs a clone"),
    ],
)
def test_bad_flags(box, arguments, cause):
    box.series("mine", ["idle", CHANGES["idle"]])

    assert cause in box.refuses("bisect", *arguments.split())


def test_a_good_end_on_another_branch(box):
    def commit(kind):
        box.replace(box.linux / CHANGES[kind][0], *CHANGES[kind][1:])
        box.git("commit", "-qam", kind)
        return box.git("rev-parse", "HEAD").strip()

    box.commit()
    box.git("checkout", "-qb", "stable")
    box.git("commit", "--allow-empty", "-qm", "A backport")
    box.git("checkout", "-q", "-")
    _, culprit, _ = map(commit, ["idle", "regress", "idle"])

    span = history.of_range(str(box.linux), "stable", "HEAD", [], SILENT, Sandboxing.IMPORTED)

    assert [commit.name for commit in run(box, span).suspects] == [culprit[:12]]
