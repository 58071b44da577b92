"""The KUnit tests that a series adds or changes, and those nearest to its code."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath

from patchbed.arch import Arch
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kconfig.config_files import ConfigFile
from patchbed.reviews.patches import NOT_THE_KERNEL
from patchbed.reviews.testing.chosen import Chosen
from patchbed.reviews.testing.touched import KUNIT_SUITE, Touched, read, words
from patchbed.runs.report import Case, Report
from patchbed.suites.kunit.suite import FRAMEWORK, KUnit

NAME = "kunit"
MOST_NEAREST = 5  # files
TEST_FILES = "**/*test*.c", "**/*kunit*.c", "**/test*/**/*.c"
CASE = re.compile(r"\bKUNIT_CASE\w*\(\s*(\w+)")
BUILD_FILE = re.compile(r"(.*/)?(Makefile|Kbuild|Kconfig[\w.-]*)")
# The review's other boots are not to run the tests.
CONFIG = ConfigFile(FRAMEWORK.name, f"{FRAMEWORK.text}CONFIG_KUNIT_DEFAULT_ENABLED=n\n")


def choose(touched: Touched) -> list[Chosen]:
    """One kernel has them all built in, and one boot runs them."""
    changed = [file for file in touched.in_kernel if file.endswith(".c")]
    final, base, pattern = touched.final, touched.base, KUNIT_SUITE.pattern
    found = final.repo.files_with(final.id, pattern, *TEST_FILES, *changed)
    found += base.repo.files_with(base.id, pattern, *changed) if changed else []
    suites = [file for file in dict.fromkeys(found) if not file.startswith(NOT_THE_KERNEL)]
    own = [file for file in suites if file in touched.tests]
    others = [file for file in suites if file not in own]
    unlisted = (file for file in others if file in touched.unlisted)
    nearest = list(dict.fromkeys([*unlisted, *_nearest(touched, others)]))
    return [_Suites(touched, own, nearest)] if own or nearest else []


def _nearest(touched: Touched, suites: Sequence[str]) -> list[str]:
    """Pick those beside a file that share its name, and those that call a changed function."""
    tree, callers = touched.final, list[str]()
    if suites and (names := "|".join(touched.public_functions)):
        callers = tree.repo.files_with(tree.id, f"(^|[^[:alnum:]_])({names})[(]", *suites)

    def nearness(suite: str, file: str) -> int:
        home, folder = PurePosixPath(suite).parent, PurePosixPath(file).parent
        inside = home in (folder, folder / "test", folder / "tests")
        if inside and (words(suite) & words(file) or suite == file):
            return 4 if words(suite) == words(file) else 3
        if suite in callers:
            return 2
        # A folder with a .kunitconfig is tested as a whole.
        return int(inside and bool(tree.repo.entries(tree.id, [f"{home}/.kunitconfig"])))

    ranks = {s: max((nearness(s, file) for file in touched.subjects), default=0) for s in suites}
    return sorted(filter(ranks.__getitem__, suites), key=lambda s: -ranks[s])[:MOST_NEAREST]


class _Suites(Chosen):
    check = label = NAME

    def __init__(self, touched: Touched, own: Sequence[str], nearest: Sequence[str]) -> None:
        self._touched, self._own = touched, own
        self.own, self.sources = bool(own), [*own, *nearest]
        self.why = f"{', '.join(PurePosixPath(file).name for file in self.sources)}, in one boot"

    def config(self, arch: Arch) -> list[ConfigFile]:
        return [CONFIG]

    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> KUnit:
        return KUnit()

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


def _function(case: Case) -> str:
    """Return the CASE of SUITE.CASE/PARAMETER."""
    return case.name.partition("/")[0].rpartition(".")[2]
