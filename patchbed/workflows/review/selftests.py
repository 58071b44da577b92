"""The selftests that a series adds or changes, and those nearest to its code."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from patchbed.arch import Arch
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build
from patchbed.run.report import Case, Report
from patchbed.suites.selftests.collection import BPF, collection_of
from patchbed.suites.selftests.suite import Selftests, config_of
from patchbed.workflows.review import nearest_selftests
from patchbed.workflows.review.chosen import Chosen
from patchbed.workflows.review.model import Check, Culprit, Finding, Status
from patchbed.workflows.review.touched import Touched

NAME = "selftests"
# Not a string, which make would expand in the base's build, outside the sandbox.
PLAIN_OPTION = re.compile(r"^(?:CONFIG_\w+=\w+|# CONFIG_\w+ is not set)(?=\s|$)", re.MULTILINE)


def choose(touched: Touched, arch: Arch) -> list[Chosen]:
    own = defaultdict(list)
    for file in touched.files:
        if collection := collection_of(touched.final, file):
            own[collection].append(file)
    nearest = nearest_selftests.find(touched)
    return [
        *(_Own(touched, arch, name, files) for name, files in own.items()),
        *(_Nearest(touched, arch, name, own.get(name, ()), t) for name, t in nearest.items()),
    ]


class _Own(Chosen):
    """Those that any of the changed files go into."""

    check, own = NAME, True

    def __init__(self, touched: Touched, arch: Arch, collection: str, files: Sequence[str]) -> None:
        self._touched, self._collection, self._files = touched, collection, files
        self.label = f"{NAME}-{collection}{'' if self.own else '-nearest'}".replace("/", "-")
        # As the series leaves it, for the base too.
        found = (file.found_in(touched.final, arch) for file in config_of(collection, arch))
        self.config = [
            replace(file, text="\n".join(lines))
            for file in found
            if (lines := PLAIN_OPTION.findall(file.text or ""))
        ]

    def describe(self, report: Report, budget: float) -> str:
        return f"its own, in {self._collection}"

    def suite(self, builder: Builder, kernel: Build) -> Selftests | Check:
        everything = Selftests(builder, kernel.target.arch, self._collection, None)
        if tests := everything.made_of(kernel, self._files):
            return Selftests(builder, kernel.target.arch, self._collection, tests)
        reason = f"no test of {self._collection} uses the files that it touches there"
        code = (file for file in self._files if file.endswith((".c", ".h")))
        if uncompiled := tuple(Finding("not compiled, or not run", file) for file in code):
            return Check(NAME, Status.NOT_RUN, reason, uncompiled, Culprit.HOST)
        return Check(NAME, Status.WARNED, reason)

    def own_tests(self, report: Report) -> Mapping[str, Sequence[Case]]:
        return {f"{self._collection}:{test.name}": test.leaves for test in report.tests}

    def without_change(self, builder: Builder, base: Build, patched: Build) -> Build:
        """The base's image, under a tree from which the series' tests are built for it."""
        touched, tree = self._touched, self._touched.final
        if self._collection == BPF:  # Its modules and BPF programs must match the running kernel.
            tools = [file for file in touched.files if file.startswith("tools/")]
            tree = replace(tree, id=tree.repo.with_files_of(touched.base.id, tree.id, tools))
        return replace(
            patched, path=base.path, release=base.release, build_id=base.build_id, tree=tree
        )


class _Nearest(_Own):
    own, budgeted = False, True

    def __init__(
        self, touched: Touched, arch: Arch, name: str, files: Sequence[str], tests: Sequence[str]
    ) -> None:
        super().__init__(touched, arch, name, files)
        self._tests = tests

    def describe(self, report: Report, budget: float) -> str:
        ran = f"{len(report.tests)} of the {len(self._tests)} nearest in {self._collection}"
        return f"{ran}, within a budget of {budget:g} s"

    def suite(self, builder: Builder, kernel: Build) -> Selftests | Check:
        near = Selftests(builder, kernel.target.arch, self._collection, self._tests, strict=False)
        own = near.made_of(kernel, self._files)
        self._tests = [test for test in near.tests(kernel) if test not in own]
        if not self._tests:
            return Check(NAME, Status.PASSED, f"no other test in {self._collection} is near")
        return Selftests(builder, kernel.target.arch, self._collection, self._tests)
