"""The selftests that a series adds, changes or deletes, and those nearest to its code."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.reviews.testing import nearest_selftests
from patchbed.reviews.testing.chosen import Chosen, not_passing
from patchbed.reviews.testing.touched import Touched, read
from patchbed.runs.report import Case, Outcome, Report
from patchbed.runs.suite import Suite
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.collection import BPF, collection_of
from patchbed.suites.selftests.suite import Economy, Selftests

NAME = "selftests"
NEAREST = "-nearest"  # ends the label of the tests that are not the series' own
EXPECTED_SECONDS = 60  # for one test: a little more than kselftest's own default timeout
FEWEST_PLANNED = 3
LISTING = re.compile(r"TEST_\w+|[:+]?=|\\")  # the words of a Makefile around a test's name


def choose(touched: Touched, budget: int) -> list[Chosen]:
    """Of the nearest tests, plan only as many as should fit in the budget."""
    own = defaultdict(list)
    for tree, files in ((touched.final, touched.files), (touched.base, touched.deleted)):
        for file in files:
            if collection := collection_of(tree, file):
                own[collection].append(file)
    return [
        *(_Own(touched, name, files, budget) for name, files in own.items()),
        *(
            _Nearest(touched, name, own.get(name, ()), budget, tests)
            for name, tests in nearest_selftests.find(touched).items()
        ),
    ]


class _InCollection(Chosen):
    check = NAME

    def __init__(
        self, touched: Touched, collection: str, files: Sequence[str], budget: int
    ) -> None:
        """`files` are those that the series touches in the collection."""
        self._touched, self._collection, self._files = touched, collection, files
        self.subject = collection
        self._economy = Economy(touched.base, max(budget, EXPECTED_SECONDS))
        self.label = f"{NAME}-{collection}{'' if self.own else NEAREST}".replace("/", "-")

    def needs_old_copy(self) -> bool:
        """It need not run for new files, and for the lines that only list those."""
        touched = self._touched
        paths = [file for file in (*touched.files, *touched.deleted) if file.startswith(SELFTESTS)]
        old = touched.base.repo.entries(touched.base.id, paths) if paths else {}
        new = {PurePosixPath(file).stem for file in paths if file not in old}

        def only_lists(file: str) -> bool:
            before, after = ({*read(tree, file).split()} for tree in (touched.base, touched.final))
            added = (word for word in after - before if not LISTING.fullmatch(word))
            is_list = PurePosixPath(file).name in ("Makefile", ".gitignore")
            return is_list and before <= after and all(PurePosixPath(w).stem in new for w in added)

        return not all(file.endswith("/config") or only_lists(file) for file in old)

    def _suite(
        self, builder: Builder, kernel: Build, tests: Sequence[str] | None, economy: Economy
    ) -> Selftests:
        arch = kernel.target.arch
        return Selftests(builder, arch, self._collection, tests, strict=False, economy=economy)

    def _own_tests(self, builder: Builder, base: Callable[[], Build], patched: Build) -> list[str]:
        """Return those that any of the files goes into, and those that only one kernel has."""
        if not self._files:
            return []
        every = self._suite(builder, patched, None, self._economy)
        now, tests = every.tests(patched), every.made_of(patched, self._files)
        with contextlib.suppress(BuildFailed):  # The series may be what mends the collection.
            then = every.tests(base())
            tests += every.made_of(base(), self._files)
            if self._collection == BPF:  # One file has many tests, and they are known exactly.
                kept = {*now} & {*then} & {*tests}
                same = {t for t in kept if every.source(base(), t) == every.source(patched, t)}
                tests = [test for test in tests if test not in same] or tests
            tests += sorted({*now} ^ {*then})
        return list(dict.fromkeys(tests))


class _Own(_InCollection):
    own = True

    def __init__(
        self, touched: Touched, collection: str, files: Sequence[str], budget: int
    ) -> None:
        super().__init__(touched, collection, files, budget)
        self.why, self.subject = f"its own, in {collection}", f"its own in {collection}"

    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> Selftests:
        return self._suite(builder, patched, self._own_tests(builder, base, patched), self._economy)

    def files_read(self, suite: Suite, report: Report) -> list[str]:
        assert isinstance(suite, Selftests)
        built = {test.name for test in report.tests if test.outcome is not Outcome.UNBUILT}
        used = [file for file in self._files if built & {*suite.made_of(report.kernel, [file])}]
        # Any other collection is built just to list its tests.
        made = built or self._collection != BPF
        return [*used, *([f"{SELFTESTS}/{self._collection}/Makefile"] if made else [])]

    def is_edited(self, test: str) -> bool:
        return True

    def own_tests(self, report: Report) -> Mapping[str, Sequence[Case]]:
        return {f"{self._collection}:{test.name}": test.leaves for test in report.tests}

    def without_change(self, builder: Builder, base: Build, patched: Build) -> Build:
        """Return the base's image, under a tree from which the series' tests are built for it."""
        touched, tree = self._touched, self._touched.final
        if self._collection == BPF:  # Its modules and BPF programs must match the running kernel.
            tools = [file for file in touched.files if file.startswith("tools/")]
            tree = replace(tree, id=tree.repo.with_files_of(touched.base.id, tree.id, tools))
        return replace(
            patched, path=base.path, release=base.release, build_id=base.build_id, tree=tree
        )


class _Nearest(_InCollection):
    budgeted = True

    def __init__(
        self,
        touched: Touched,
        collection: str,
        files: Sequence[str],
        budget: int,
        tests: Sequence[str],
    ) -> None:
        super().__init__(touched, collection, files, budget)
        fitting = max(FEWEST_PLANNED, budget // EXPECTED_SECONDS)
        self._planned, self.unplanned = tests[:fitting], tests[fitting:]
        self.why = f"the nearest in {collection} ({', '.join(self._planned)})"
        self.limit = max(budget // 4, EXPECTED_SECONDS)

    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> Selftests:
        own = self._own_tests(builder, base, patched)
        programs = () if self._files else self._planned  # Otherwise it has been built whole.
        economy = replace(self._economy, is_strict=True, only=programs)
        known = self._suite(builder, patched, None, economy).tests(patched)
        tests = (test for name in self._planned for test in _made_from(name, known))
        return self._suite(builder, patched, [test for test in tests if test not in own], economy)

    def to_compare(self, after: Report) -> Sequence[str] | None:
        return None if self.needs_old_copy() else not_passing(after)


def _made_from(name: str, tests: Sequence[str]) -> list[str]:
    """A Makefile may make several programs of one source, such as NAME_32 and NAME_64."""
    variant = re.compile(rf"{re.escape(name)}_[a-z]*\d+")
    return [name] if name in tests else list(filter(variant.fullmatch, tests))[-1:]
