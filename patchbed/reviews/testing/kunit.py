"""The KUnit tests that a series adds or changes, and those nearest to its code."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from patchbed.arch import Arch
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kconfig import conditionals
from patchbed.kconfig.config_files import ConfigFile
from patchbed.reviews.testing import nearest_kunit
from patchbed.reviews.testing.chosen import Chosen, not_passing
from patchbed.reviews.testing.touched import KUNIT_SUITE, Touched, read
from patchbed.runs.report import Case, Report
from patchbed.suites.kunit.suite import FRAMEWORK, KUnit, Unlisted

NAME = "kunit"
CASE = re.compile(r"\bKUNIT_CASE\w*\(\s*(\w+)")
BUILD_FILE = re.compile(r"(.*/)?(Makefile|Kbuild|Kconfig[\w.-]*)")
# The review's other boots are not to run the tests.
CONFIG = ConfigFile(FRAMEWORK.name, f"{FRAMEWORK.text}CONFIG_KUNIT_DEFAULT_ENABLED=n\n")


def choose(touched: Touched) -> list[Chosen]:
    """One kernel has them all built in, and one boot runs them."""

    def has_suite(file: str) -> bool:
        return any(KUNIT_SUITE.search(read(tree, file)) for tree in (touched.final, touched.base))

    changed = (file for file in touched.in_kernel if file not in touched.commented)
    with_suites = list(filter(has_suite, changed))
    own = [file for file in with_suites if file in touched.tests]
    near = *filter(has_suite, touched.unlisted), *with_suites, *nearest_kunit.find(touched)
    nearest = [file for file in dict.fromkeys(near) if file not in own]
    return [_Suites(touched, own, nearest)] if own or nearest else []


class _Suites(Chosen):
    check = label = NAME

    def __init__(self, touched: Touched, own: Sequence[str], nearest: Sequence[str]) -> None:
        self._touched, self._own = touched, own
        self.own, self.sources = bool(own), [*own, *nearest]
        self.why = f"{', '.join(PurePosixPath(file).name for file in self.sources)}, in one boot"

    def config(self, arch: Arch) -> list[ConfigFile]:
        """A suite that another file includes may hide behind an #ifdef of its own."""
        files = [CONFIG]
        for file in self.sources:
            if text := "".join(_guards(file, read(self._touched.final, file))):
                files.append(ConfigFile(PurePosixPath(file).name, text))
        return files

    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> KUnit:
        return Unlisted()

    def to_compare(self, after: Report) -> Sequence[str] | None:
        """A change to a test, or to what is built, may have taken cases out of the kernel."""
        touched = self._touched
        may_lose = touched.tests or any(map(BUILD_FILE.fullmatch, touched.files))
        return None if may_lose or self._lacks_cases(after) else not_passing(after)

    def _lacks_cases(self, report: Report) -> bool:
        sources = "".join(read(self._touched.base, file) for file in self.sources)
        return not {*CASE.findall(sources)} <= {*map(_function, report.leaves)}

    def absent(self, before: Report, after: Report) -> list[str]:
        """Return each file that neither kernel has run, and each new case that did not run."""
        touched, missing = self._touched, list[str]()
        ran, ran_before = ({*map(_function, report.leaves)} for report in (after, before))
        suites = {test.name for test in (*before.tests, *after.tests)}
        for file in self.sources:
            old, new = (read(tree, file) for tree in (touched.base, touched.final))
            cases = {*CASE.findall(new)}
            if cases & (ran | ran_before) or any(f'"{suite}"' in new for suite in suites):
                added = (cases - {*CASE.findall(old)}) & {*touched.functions(file)}
                missing += sorted(added - ran)
            elif KUNIT_SUITE.search(new):
                missing.append(file)
        return missing

    def is_near(self, absent: str) -> bool:
        return absent in self.sources and absent not in self._own

    def is_edited(self, test: str) -> bool:
        trees = self._touched.base, self._touched.final
        return any(f'"{test}"' in read(tree, file) for file in self._own for tree in trees)

    def own_tests(self, report: Report) -> Mapping[str, Sequence[Case]]:
        """Return each new or changed case, or a whole file if only its data or helpers changed."""
        touched, tests = self._touched, dict[str, list[str]]()
        for file in (file for file in self._own if file not in touched.deleted):
            old, new = (CASE.findall(read(tree, file)) for tree in (touched.base, touched.final))
            functions = touched.functions(file)
            changed = [name for name in new if name in functions or name not in old]
            tests |= {name: [name] for name in changed} or {file: new}
        return {
            test: [leaf for leaf in report.leaves if _function(leaf) in names or not names]
            for test, names in tests.items()
        }

    def without_change(self, builder: Builder, base: Build, patched: Build) -> Build:
        touched = self._touched
        kept = [*touched.tests, *filter(BUILD_FILE.fullmatch, touched.files)]
        tree = touched.final.repo.with_files_of(touched.base.id, touched.final.id, kept)
        builder.progress.say("building its KUnit tests without its other changes")
        return builder.build(patched.target.lenient(), dataclasses.replace(touched.final, id=tree))


def _guards(file: str, source: str) -> Iterator[str]:
    """Yield a line of config for each option that the registration of a suite is under."""
    branches = conditionals.code_lines(file, source)
    for found in KUNIT_SUITE.finditer(source):
        branch = branches.get(source.count("\n", 0, found.start()) + 1)
        for change in branch.config_changes({}) if branch else ():
            yield from (f"CONFIG_{name}=y\n" for name in change)
            break


def _function(case: Case) -> str:
    """Return the CASE of SUITE.CASE/PARAMETER."""
    return case.name.partition("/")[0].rpartition(".")[2]
