"""KUnit as a suite. The kernel runs its built-in tests as it boots, as under kunit.py.

One boot lists them, and one more for each guest runs them. Only after a crash, or for a rerun, does
each KUnit suite get a boot of its own.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from patchbed.errors import BadInput, unknown
from patchbed.guest import kernel_log
from patchbed.guest.console import Console
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kconfig import config_files, fragments
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.layers import Layers
from patchbed.runs import at_boot
from patchbed.runs.report import AFTER, BOOT, Case, Outcome
from patchbed.runs.runner import Runner
from patchbed.runs.session import Session
from patchbed.runs.suite import OldTests, Suite
from patchbed.settings import VmSettings
from patchbed.suites.kunit import console, old_copy, sharing

DEFAULT = ConfigFile("tools/testing/kunit/configs/default.config")
# The fault test oopses on purpose. A .kunitconfig comes later, and may ask for it.
FRAMEWORK = ConfigFile("KUnit", "CONFIG_KUNIT=y\nCONFIG_KUNIT_FAULT_TEST=n\n")
EVERY = "*"
LIST = "kunit.action=list"
GLOB = re.compile(r"[\w*?\[\]!.:+-]{1,200}", re.ASCII)


class KUnit(Suite):
    name = "kunit"

    def __init__(self, glob: str = "", kunitconfig: Sequence[str] = ()) -> None:
        """`glob` is SUITE or SUITE.CASE, as for kunit.py."""
        if glob and not GLOB.fullmatch(glob):
            raise BadInput(f"KUnit takes one glob, such as 'list*' or 'list*.*del*', not {glob!r}")
        self._glob = glob
        self._asked = tuple(map(_kunitconfig, kunitconfig))
        self.config = (FRAMEWORK, *(self._asked or [DEFAULT]))

    @property
    def choice(self) -> object:
        return self.name, self._glob

    def guest_settings(self, kernel: Kernel, settings: VmSettings) -> VmSettings:
        build = Build.of(kernel, needed_by="kunit")
        if fragments.values(build.dot_config).get("KUNIT") != "y":
            raise BadInput(f"kunit needs CONFIG_KUNIT=y, which {kernel} does not have")
        return replace(settings, append=f"{settings.append} kunit.enable=1".lstrip())

    def old_tests(self, builder: Builder, base: Build, patched: Build) -> OldTests | None:
        """KUnit's tests are part of the kernel, so this builds another."""
        tree, old = patched.require_tree(), base.tree.id
        if not (paths := old_copy.paths(tree.repo, old, tree.id)):
            return None
        mixed = replace(tree, id=tree.repo.with_files_of(tree.id, old, paths))
        return OldTests(builder.build(patched.target.lenient(), mixed))

    def run_all(self, runner: Runner, session: Session) -> None:
        kernel = Build.of(session.kernel, needed_by="kunit")
        machine = runner.appending(LIST).start_guest(session)
        known = console.listed(Console(machine.console).unread())
        boots = _Boots(kernel, self._glob, known, runner.settings.allow_report, session.boot)
        if session.strict and self._glob and not boots.chosen:
            names = [f"{suite}.{case}" if "." in self._glob else suite for suite, case in known]
            raise unknown("KUnit test", self._glob, dict.fromkeys(names))
        at_boot.run(runner, session, boots.chosen, boots)
        for case in () if self._glob else self._left_out(kernel):
            if session.choose([case.name]) and not session.has(case.name):
                session.record(case)

    def _left_out(self, kernel: Build) -> Iterator[Case]:
        """Tests that are not in the kernel's image must not go unmentioned."""
        final = fragments.values(kernel.dot_config)
        for name in (name for name, value in final.items() if "KUNIT" in name and value == "m"):
            yield Case(f"CONFIG_{name}", Outcome.SKIPPED, "it is a module, and is not loaded")
        asked = fragments.Config((), (), "", files=self._asked)
        for option in Layers.of(asked, kernel.require_tree(), kernel.toolchain.arch).later:
            if option.value != "n" and not option.is_met_by(final):
                yield Case(f"CONFIG_{option.name}", Outcome.SKIPPED, "the kernel does not have it")


class Unlisted(KUnit):
    """KUnit for a kernel whose boot has been judged already, which then needs no list.

    One boot runs its tests. They are listed only if that boot does not end well.
    """

    def run_all(self, runner: Runner, session: Session) -> None:
        ran = self._in_one_boot(runner, session) if session.only != [] else []
        for case in ran:
            if session.choose([case.name]) and not session.has(case.name):
                session.record(case)
        has_crashed = any(case.outcome.lost for case in ran)
        if not ran or (has_crashed and not all(map(session.has, session.only or [EVERY]))):
            super().run_all(runner, session)

    def _in_one_boot(self, runner: Runner, session: Session) -> list[Case]:
        """Return no test if there was trouble outside them, which only an idle boot can place."""
        kernel, only = Build.of(session.kernel, needed_by="kunit"), session.only or []
        boots = _Boots(kernel, "", [(EVERY, "")], runner.settings.allow_report, Case(BOOT))
        at_boot.run(runner, trial := Session(kernel), only if len(only) == 1 else [EVERY], boots)
        ran = [case for case in trial.journal.tests.values() if case.log]
        return [] if trial.after.outcome.bad else ran


@dataclass(frozen=True)
class _Boots:
    """How to name one kernel's suites on its command line, and how to read its console."""

    kernel: Build
    glob: str
    known: Sequence[tuple[str, str]]  # each suite and case that the kernel has
    allow: Sequence[str]
    idle: Case  # the boot that ran no test

    @property
    def chosen(self) -> list[str]:
        suite_glob, _, case_glob = (self.glob or "*").partition(".")
        matching = (
            suite
            for suite, case in self.known
            if fnmatchcase(suite, suite_glob) and fnmatchcase(case, case_glob or "*")
        )
        return list(dict.fromkeys(matching))

    def parameters(self, tests: Sequence[str], guests: int) -> list[str]:
        cases = "".join(self.glob.partition(".")[1:])
        shares = sharing.globs(tests, [suite for suite, _ in self.known], guests)
        globs = [share + cases for share in shares]
        if not globs and list(tests) == self.chosen:
            globs = [self.glob]
        elif len(tests) == 1:
            globs = [re.sub(r"[^\w-]", "?", tests[0]) + cases]
        return [glob and shlex.quote(f"kunit.filter_glob={glob}") for glob in globs]

    def read(self, log: str, seen: Case, /) -> tuple[list[Case], Case]:
        cases = console.cases(log, self.kernel, self.allow)
        if seen.outcome.lost and cases and console.sections(log)[-1].failed is None:
            last = cases[-1]
            lost = replace(seen, name=last.name, log=last.log, subtests=last.subtests)
            return [*cases[:-1], lost], Case(AFTER)
        explained = {signature for case in (self.idle, *cases) for signature in case.signatures}
        explained |= {report.signature for report in kernel_log.scan(log) if report.is_kunit_result}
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
