"""The selftests that a series adds, changes or deletes, and those nearest to its code."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from patchbed.arch import Arch
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.make import BuildFailed
from patchbed.kconfig.config_files import ConfigFile
from patchbed.reviews.testing import nearest_selftests
from patchbed.reviews.testing.chosen import Chosen
from patchbed.reviews.testing.touched import Touched
from patchbed.runs.report import Case, Outcome, Report
from patchbed.runs.suite import Suite
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.collection import BPF, collection_of
from patchbed.suites.selftests.suite import Selftests, config_of

NAME = "selftests"
# Not a string, which make would expand in the base's build, outside the sandbox.
PLAIN_OPTION = re.compile(r"^(?:CONFIG_\w+=\w+|# CONFIG_\w+ is not set)(?=\s|$)", re.MULTILINE)
EXPECTED_SECONDS = 60  # for one test: a little more than kselftest's own default timeout
FEWEST_PLANNED = 3


def choose(touched: Touched, budget: int) -> list[Chosen]:
    """Of the nearest tests, plan only as many as should fit in the budget."""
    own = defaultdict(list)
    for tree, files in ((touched.final, touched.files), (touched.base, touched.deleted)):
        for file in files:
            if collection := collection_of(tree, file):
                own[collection].append(file)
    fitting = max(FEWEST_PLANNED, budget // EXPECTED_SECONDS)
    return [
        *(_Own(touched, name, files) for name, files in own.items()),
        *(
            _Nearest(touched, name, own.get(name, ()), tests[:fitting], tests[fitting:])
            for name, tests in nearest_selftests.find(touched).items()
        ),
    ]


class _InCollection(Chosen):
    check = NAME

    def __init__(self, touched: Touched, collection: str, files: Sequence[str]) -> None:
        """`files` are those that the series touches in the collection."""
        self._touched, self._collection, self._files = touched, collection, files
        self.label = f"{NAME}-{collection}{'' if self.own else '-nearest'}".replace("/", "-")

    def config(self, arch: Arch) -> list[ConfigFile]:
        """Return the collection's options as the series leaves them, for the base too."""
        final = self._touched.final
        found = (file.found_in(final, arch) for file in config_of(self._collection, arch))
        return [
            replace(file, text="\n".join(lines))
            for file in found
            if (lines := PLAIN_OPTION.findall(file.text or ""))
        ]

    def _suite(self, builder: Builder, kernel: Build, tests: Sequence[str] | None) -> Selftests:
        return Selftests(builder, kernel.target.arch, self._collection, tests, strict=False)

    def _own_tests(self, builder: Builder, base: Callable[[], Build], patched: Build) -> list[str]:
        """Return those that any of the files goes into, and those that only one kernel has."""
        if not self._files:
            return []
        every = self._suite(builder, patched, None)
        now, tests = every.tests(patched), every.made_of(patched, self._files)
        with contextlib.suppress(BuildFailed):  # The series may be what mends the collection.
            then = every.tests(base())
            tests += [*every.made_of(base(), self._files), *sorted({*now} ^ {*then})]
        return list(dict.fromkeys(tests))


class _Own(_InCollection):
    own = True

    def __init__(self, touched: Touched, collection: str, files: Sequence[str]) -> None:
        super().__init__(touched, collection, files)
        self.why = f"its own, in {collection}"

    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> Selftests:
        return self._suite(builder, patched, self._own_tests(builder, base, patched))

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
        planned: Sequence[str],
        unplanned: Sequence[str],
    ) -> None:
        super().__init__(touched, collection, files)
        self._planned, self.unplanned = planned, unplanned
        self.why = f"the nearest in {collection} ({', '.join(planned)})"

    def suite(self, builder: Builder, base: Callable[[], Build], patched: Build) -> Selftests:
        own = self._own_tests(builder, base, patched)
        near = self._suite(builder, patched, self._planned).tests(patched)
        return self._suite(builder, patched, [test for test in near if test not in own])
