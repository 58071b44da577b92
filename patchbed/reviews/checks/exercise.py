"""Whether the kernel reports anything new when the changed code is used, with no test."""

import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from patchbed.guest import checkers, kernel_log
from patchbed.kbuild import symbols
from patchbed.kbuild.kernel import Build
from patchbed.reviews.check import Check, Scope, Stage
from patchbed.reviews.context import ALL_REPORTED, Context
from patchbed.reviews.exercise import jobs, survey, trial
from patchbed.reviews.exercise.confirming import Judge, Ruled, Ruling
from patchbed.reviews.exercise.survey import Survey
from patchbed.reviews.patches import Patch, Submission
from patchbed.reviews.plan import EXERCISE, Plan
from patchbed.reviews.results import Finding, Result, counted
from patchbed.reviews.testing import blame
from patchbed.runs.report import Case
from patchbed.workspace import PROGRAM

MOST_REPORTS = 16  # that are looked into
ANNOTATION = re.compile(r" \(\S+:\d+\)$", re.MULTILINE)  # what symbols.annotate() adds
HARMLESS = Ruling.BASE, Ruling.EXPECTED


class Exercise(Check[Submission]):
    name = EXERCISE
    scope = Scope.SERIES
    stage = Stage.EXERCISE

    def why(self, submission: Submission, plan: Plan) -> str | None:
        return "it changes the kernel's C" if _changes_code(submission.whole) else None

    def run(self, submission: Submission, context: Context) -> Iterator[Result]:
        series, last = submission.whole, submission.patches[-1]
        if last in context.building() and not (
            _sources(context) and checkers.of(context.kernel(last))
        ):
            yield Result.moot("the booted kernel has none of the changed code, or has no checker")
            return
        kernel = context.booting_kernel()
        if context.is_all_reported():
            yield Result.moot(ALL_REPORTED)
            return
        units = jobs.units(series, _sources(context))
        context.progress.say("exercising the changed code")
        ordinary = jobs.ordinary(series, kernel, units, context.modules())
        subjects = min(len(units), len(context.plan.changing_code))
        surveyed = survey.run(context.runner(), kernel, ordinary, subjects=subjects)

        judge, known = Judge(context, units), _reported(context)
        fresh: dict[str, tuple[trial.Sighting, trial.Trial]] = {}
        for one in surveyed.trials:
            for seen in one.sightings:
                if seen.report.signature not in known:
                    fresh.setdefault(seen.report.signature, (seen, one))
        rulings = [judge.rule(*pair) for pair in list(fresh.values())[:MOST_REPORTS]]

        by_patch = defaultdict(list)
        for ruled in rulings:
            by_patch[ruled.patch].append(ruled)
        others = by_patch.pop(None, [])
        for patch, own in by_patch.items():
            assert patch
            yield _failure(context, patch, own)
        if by_patch:
            yield blame.pointing_to(filter(None, by_patch))
        yield from _remarks(surveyed, others, unexamined=len(fresh) - len(rulings))
        if not by_patch:
            yield Result.passed(_account(surveyed))


def _changes_code(patch: Patch) -> bool:
    files = patch.kernel_files(".c", ".h")
    return any(one.path in files and not patch.only_comments(one) for one in patch.changes)


def _sources(context: Context) -> list[str]:
    """Return the changed C files that the kernel has. One that includes a header stands for it."""
    patches, final = filter(_changes_code, context.building()), context.submission.whole
    files = (file for patch in patches for file in context.compiled(patch).objects.values())
    return [file for file in dict.fromkeys(files) if final.read(file)]


def _reported(context: Context) -> set[str]:
    """Return the signatures of the reports for which an earlier check has failed."""
    failures = context.failures(*(task.check for task in context.plan.tasks))
    texts = (finding.text for result in failures for finding in result.findings)
    plain = (ANNOTATION.sub("", text) for text in texts)
    return {report.signature for text in plain for report in kernel_log.scan(text)}


def _failure(context: Context, patch: Patch, rulings: Sequence[Ruled]) -> Result:
    findings, commands = [], []
    for ruled in rulings:
        seen = ruled.sighting
        heading = f"{ruled.recipe.jobs[-1]}: {seen.report.headline}"
        commands.append(f"To see it on this host: {_command(context, patch, ruled)}")
        text = symbols.annotate(f"{seen.report.text}\n\n{seen.injected}".strip(), ruled.kernel)
        findings.append(blame.finding(Case("", trouble=text), patch, heading))
    reason = f"the kernel reported {rulings[0].sighting.report.headline}"
    return replace(Result.failed(reason, findings), patch=patch.number, advice="\n".join(commands))


def _command(context: Context, patch: Patch, ruled: Ruled) -> str:
    """The command has addresses in it, so it needs this very kernel, which joins the results."""
    kernel, recipe = ruled.kernel, ruled.recipe
    folder = context.results_folder / f"exercise-kernel-{patch.number}"
    if not folder.exists():
        _install(kernel, folder)
    packages = ",".join(trial.packages(recipe.jobs))
    words = [
        *(PROGRAM, "build", "--kernel", str(folder / kernel.image.name)),
        *(("boot", "--packages", packages) if packages else ()),
        *("run", *(["--leaks"] if recipe.scans else [])),
    ]
    return f'{shlex.join(words)} "{trial.command(kernel, recipe.jobs)}"'


def _install(kernel: Build, folder: Path) -> None:
    if kernel.modules.exists():
        shutil.copytree(kernel.modules, folder)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(kernel.image, folder)
    shutil.copy(kernel.dot_config, folder / f"config-{kernel.release}")


def _remarks(surveyed: Survey, rulings: Sequence[Ruled], *, unexamined: int) -> Iterator[Result]:
    """Yield what is neither clean nor clearly the series' fault."""
    if doubtful := [one for one in rulings if one.ruling not in HARMLESS]:
        findings = [
            Finding(
                f"{one.recipe.jobs[-1]}: {one.sighting.report.headline}, but {one.ruling.value}\n"
                + symbols.annotate(one.sighting.report.text, one.kernel)
            )
            for one in doubtful
        ]
        yield Result.warned(
            f"{counted(len(findings), 'report')} may be the series' fault", findings
        )
    gaps = [
        f"{one.job} {one.ending} {one.detail}".strip() for one in surveyed.attempts if one.is_broken
    ]
    gaps += (one.loss for one in surveyed.trials if one.loss and not one.is_spoiled)
    gaps += (f"there was no time or guest left for {job}" for job in surveyed.not_begun)
    gaps += [] if surveyed.has_ended else [f"reports have spoiled {survey.MOST_GUESTS} guests"]
    gaps += [f"{counted(unexamined, 'more report')} were not looked into"] if unexamined else []
    if gaps:
        yield Result.warned("some of the exercise was not done", map(Finding, gaps)).for_reviewer()


def _account(surveyed: Survey) -> str:
    ended = [one for one in surveyed.attempts if one.ending == "ends"]
    done = list(dict.fromkeys(str(one.job) for one in ended if not one.job.tries))
    if failing := [one for one in ended if one.job.tries and one.allocations]:
        done.append(f"failed allocations in {counted(len(failing), 'job')}")
    done += ["a leak scan"] if surveyed.has_scanned else []
    refused = dict.fromkeys(str(one.job) for one in surveyed.attempts if one.ending == "is refused")
    account = f"no new report came from: {', '.join(done) or 'nothing'}"
    return f"{account}. These could not be done: {', '.join(refused)}" if refused else account


CHECK = Exercise()
