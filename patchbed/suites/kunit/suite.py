"""KUnit as a suite. The kernel runs its built-in tests as it boots, as under kunit.py.

One boot lists them, and one more for each guest runs them. Only after a crash, or for a rerun, does
each KUnit suite get a boot of its own.
"""

import contextlib
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from patchbed.errors import BadInput, GuestLost, unknown
from patchbed.guest import kernel_log
from patchbed.guest.console import Console
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kconfig import config_files, fragments
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.layers import Layers
from patchbed.run import parallel
from patchbed.run.judge import Judge
from patchbed.run.report import AFTER, BOOT, Case, Outcome, Report
from patchbed.run.runner import Runner
from patchbed.run.suite import Choice, ExternalSuite
from patchbed.settings import VmSettings
from patchbed.suites.kunit import console, sharing

DEFAULT = ConfigFile("tools/testing/kunit/configs/default.config")
# The fault test oopses on purpose. A .kunitconfig comes later, and may ask for it.
FRAMEWORK = ConfigFile("KUnit", "CONFIG_KUNIT=y\nCONFIG_KUNIT_FAULT_TEST=n\n")
LIST = "kunit.action=list"
GLOB = re.compile(r"[\w*?\[\]!.:+-]{1,200}", re.ASCII)


class KUnit(ExternalSuite):
    name = "kunit"

    def __init__(self, glob: str = "", kunitconfig: Sequence[str] = ()) -> None:
        """`glob` is SUITE or SUITE.CASE, as for kunit.py."""
        if glob and not GLOB.fullmatch(glob):
            raise BadInput(f"KUnit takes one glob, such as 'list*' or 'list*.*del*', not {glob!r}")
        self._glob = glob
        self._asked = tuple(map(_kunitconfig, kunitconfig))
        self.config = (FRAMEWORK, *(self._asked or [DEFAULT]))

    def guest_settings(self, kernel: Kernel, settings: VmSettings) -> VmSettings:
        build = Build.of(kernel, needed_by="kunit")
        if fragments.values(build.dot_config).get("KUNIT") != "y":
            raise BadInput(f"kunit needs CONFIG_KUNIT=y, which {kernel} does not have")
        return replace(settings, append=f"{settings.append} kunit.enable=1 {LIST}".lstrip())

    def run_all(
        self, runner: Runner, kernel: Kernel, choice: Choice, boot: Callable[[], Judge]
    ) -> Report:
        build, only, booted = Build.of(kernel, needed_by="kunit"), choice.only, boot()
        known = console.listed(Console(booted.machine.console).unread())
        suite_glob, dot, case_glob = (self._glob or "*").partition(".")
        chosen = dict.fromkeys(
            suite
            for suite, case in known
            if fnmatchcase(suite, suite_glob) and fnmatchcase(case, case_glob or "*")
        )
        if choice.strict and self._glob and not chosen:
            names = [f"{suite}.{case}" if dot else suite for suite, case in known]
            raise unknown("KUnit test", self._glob, dict.fromkeys(names))

        tests, after = dict[str, Case](), Case(AFTER)

        def run(*globs: str) -> None:
            nonlocal after
            judges = [_judge(runner, build, glob, number) for number, glob in enumerate(globs)]
            found = {}

            def work(judge: Judge, _cancelled: object) -> None:
                found[judge] = _boot(judge, build, booted.boot)

            parallel.run(work, judges)
            for cases, rest in map(found.__getitem__, judges):
                after = after.merged(rest)
                for case in cases:
                    if case.name in chosen or only is None:
                        runner.on_case(tests.setdefault(case.name, case))

        if chosen and only is None:
            shares = sharing.globs(chosen, [suite for suite, _ in known], runner.guests)
            run(*[glob + dot + case_glob for glob in shares] or [self._glob])
        for name in (name for name in chosen if only is None or name in only):
            stop = after.outcome.lost or (
                runner.exitfirst and any(case.outcome.bad for case in tests.values())
            )
            if name not in tests and not stop:
                run(re.sub(r"[^\w-]", "?", name) + dot + case_glob)
                if name not in tests:
                    tests[name] = Case(name, Outcome.SKIPPED, "it is listed, but did not run")
                    runner.on_case(tests[name])
        for case in self._left_out(build) if only is None and not self._glob else ():
            runner.on_case(tests.setdefault(case.name, case))
        return Report(build, self.name, Case(BOOT), tuple(tests.values()), after)

    def _left_out(self, kernel: Build) -> Iterator[Case]:
        """Tests that are not in the kernel's image must not go unmentioned."""
        final = fragments.values(kernel.dot_config)
        for name in (name for name, value in final.items() if "KUNIT" in name and value == "m"):
            yield Case(f"CONFIG_{name}", Outcome.SKIPPED, "it is a module, and is not loaded")
        asked = fragments.Config((), (), "", files=self._asked)
        for option in Layers.of(asked, kernel.require_tree(), kernel.toolchain.arch).later:
            if option.value != "n" and not option.is_met_by(final):
                yield Case(f"CONFIG_{option.name}", Outcome.SKIPPED, "the kernel does not have it")


def _judge(runner: Runner, kernel: Build, glob: str, number: int) -> Judge:
    only = shlex.quote(f"kunit.filter_glob={glob}") if glob else ""
    settings = replace(
        runner.settings,
        append=runner.settings.append.removesuffix(LIST) + only,
        boot_timeout=runner.settings.boot_timeout + runner.settings.run_timeout,
        snapshots=False,
    )
    runner.progress.say(f"running {glob or 'all suites'}, as the kernel boots")
    return replace(runner, settings=settings).judge(kernel, number)


def _boot(judge: Judge, kernel: Build, known: Case) -> tuple[list[Case], Case]:
    """The suites that one boot ran, and the trouble that is neither theirs nor any boot's."""
    with judge:
        with contextlib.suppress(GuestLost):
            judge.guest()
        judge.finish()
    log = Console(judge.machine.console).unread()
    cases = console.cases(log, kernel, judge.settings.allow_report)
    judge.machine.stop_unless_in_use()

    seen = judge.boot.merged(judge.after)
    if seen.outcome.lost and cases and console.sections(log)[-1].failed is None:
        lost = replace(seen, name=cases[-1].name, log=cases[-1].log, subtests=cases[-1].subtests)
        return [*cases[:-1], lost], Case(AFTER)
    explained = {signature for case in cases for signature in case.signatures}
    explained |= {report.signature for report in kernel_log.scan(log) if report.is_kunit_result}
    explained |= {*known.signatures}
    unexplained = seen.outcome.lost or {*seen.signatures} - explained
    return cases, seen if unexplained else Case(AFTER, allowed=seen.allowed)


def _kunitconfig(name: str) -> ConfigFile:
    """A file, or a folder with a .kunitconfig. If it is not here, it is looked for in the tree."""
    path = Path(name).expanduser()
    if path.is_dir() or not (path.exists() or path.name.endswith("config")):
        path /= ".kunitconfig"
    if path.exists() or path.is_absolute() or ".." in path.parts:
        return ConfigFile(str(path), config_files.read(path))
    return ConfigFile(str(path))
