"""A choice of a tree's own selftests, as a suite. Each kernel runs its own tree's copy of them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from patchbed import files
from patchbed.arch import Arch
from patchbed.errors import unknown
from patchbed.kbuild.builder import Builder
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kconfig.config_files import ConfigFile
from patchbed.runs.report import Case, Outcome
from patchbed.runs.runner import Runner
from patchbed.runs.session import Session
from patchbed.runs.shell import Shell
from patchbed.runs.suite import OldTests, Prepared, Suite
from patchbed.settings import VmSettings
from patchbed.source.tree import Tree
from patchbed.suites.selftests import kselftest, names, options
from patchbed.suites.selftests.bpf import Bpf
from patchbed.suites.selftests.builder import SELFTESTS, SelftestBuilder
from patchbed.suites.selftests.collection import BPF, SelftestCollection
from patchbed.suites.selftests.kselftest import DRIVEN, Kselftest
from patchbed.suites.selftests.names import DENIED, Selection
from patchbed.workspace import Workspace


def config_of(collection: str, arch: Arch) -> list[ConfigFile]:
    """BPF's is a profile, and most of its tests do without."""
    paths = (f"{SELFTESTS}/{collection}/config{end}" for end in ("", f".{arch.machine}"))
    return [ConfigFile(path, required=False) for path in paths if collection != BPF]


@dataclass(frozen=True)
class _InTree:
    """The suite, as one kernel's tree has it."""

    builder: SelftestBuilder
    collection: SelftestCollection
    chosen: Selection


@dataclass(frozen=True)
class Economy:
    """How a review keeps the tests cheap, on a kernel that its checkers slow down."""

    base: Tree  # Tests that are the same as this tree's are built from it, once for all kernels.
    seconds: int  # that a test may take, though its collection allows fewer
    is_strict: bool = False  # No test may take longer.
    only: Sequence[str] = ()  # the tests whose programs are built, if not all
    firm: int = 0  # After so many tests, no other is begun once `seconds` have been spent.


class Selftests(Suite):
    def __init__(
        self,
        builder: Builder,
        arch: Arch,
        collection: str,
        wanted: Sequence[str] | None,
        *,
        strict: bool = True,
        economy: Economy | None = None,
    ) -> None:
        """`wanted` are names or globs. None means all but those in the tree's DENYLIST files.

        With `strict`, a name that matches no test is an error.
        """
        self.name = collection
        self._builder, self._wanted, self._strict = builder, wanted, strict
        self._economy = economy
        self._outlasted: dict[tuple[Kernel, str], list[str]] = {}
        self._trees: dict[Kernel, _InTree] = {}
        self.config = config_of(collection, arch)

    @classmethod
    def by_default(
        cls, builder: Builder, arch: Arch, collection: str, workspace: Workspace
    ) -> "Selftests":
        """Of BPF, what the tree has of tests/selftests.txt. Of any other collection, all."""
        if collection != BPF:
            return cls(builder, arch, collection, None)
        listed = names.parse_list(files.read_text(workspace.find("tests/selftests.txt")))
        return cls(builder, arch, collection, listed, strict=False)

    @property
    def choice(self) -> object:
        return self.name, self._wanted

    def check(self, kernel: Kernel) -> None:
        if self.name not in (known := _collections(kernel)):
            raise unknown("collection", self.name, known)
        collection = self._in_tree(kernel).collection
        for name in self._wanted if self._wanted and self._strict else ():
            if not _match(name, collection).tests:
                raise names.unknown_test(name, collection.tests, subtests=collection.picks_subtests)

    def tests(self, kernel: Kernel) -> list[str]:
        exists = kernel in self._trees or self.name in _collections(kernel)
        return list(self._in_tree(kernel).chosen) if exists else []

    def made_of(self, kernel: Kernel, files: Sequence[str]) -> list[str]:
        """The collection's tests that any of these files of the tree goes into."""
        exists = self.name in _collections(kernel)
        return self._in_tree(kernel).collection.made_of(files) if exists else []

    def source(self, kernel: Kernel, test: str) -> str:
        return self._in_tree(kernel).collection.source(test)

    def old_tests(self, builder: Builder, base: Build, patched: Build) -> OldTests | None:
        """The kernel stays the same, and so does the trust in it."""
        tree = patched.require_tree()
        changed = tree.repo.changed_files(base.tree.id, tree.id)
        if not (paths := [path for path in changed if path.startswith("tools/testing/")]):
            return None
        mixed = replace(tree, id=tree.repo.with_files_of(tree.id, base.tree.id, paths))
        return OldTests(replace(patched, tree=mixed), self.made_of(base, paths))

    def guest_settings(self, kernel: Kernel, settings: VmSettings) -> VmSettings:
        more = self._in_tree(kernel).collection.packages if self.tests(kernel) else ()
        return replace(settings, packages=sorted({*settings.packages, *more}))

    def in_a_hurry(self, seconds: int, *, firm: int) -> "Selftests":
        """Return the same tests, each of which is ended after some seconds."""
        assert self._economy
        hurried = copy.copy(self)
        hurried._economy = replace(self._economy, seconds=seconds, is_strict=True, firm=firm)
        return hurried

    def outlasting(self, base: Kernel, cases: Sequence[Case], seconds: int) -> "Selftests":
        """Return the same tests, for comparing some cases that ended badly in much less time.

        Such a test passes on the base if it runs for all that time, and does not say what it did.
        """
        patient = self.in_a_hurry(seconds, firm=0)
        patient._outlasted = {
            (base, case.name): [leaf.reason for leaf in case.leaves if leaf.reason]
            for case in cases
            if case.outcome in (Outcome.FAILED, Outcome.SKIPPED) and 2 * case.seconds <= seconds
        }
        return patient

    def run_all(self, runner: Runner, session: Session) -> None:
        announce, economy = session.on_case, self._economy

        def on_case(case: Case) -> None:
            announce(case)
            if economy and 0 < economy.firm <= len(session.journal.tests):
                session.budget = min(session.budget, economy.seconds)

        session.on_case = on_case
        runner.run_each(self, session)

    def prepare(self, kernel: Kernel, tests: Sequence[str]) -> Prepared:
        return self._in_tree(kernel).collection.build(tests)

    def timeout(self, kernel: Kernel, test: str, settings: VmSettings) -> float:
        collection = self._in_tree(kernel).collection
        limit = self._limit(collection)
        return 2 * (limit + settings.hang_timeout) if limit else collection.timeout(settings)

    def run(self, test: str, shell: Shell) -> Case:
        tree = self._in_tree(shell.guest.kernel)
        with tree.builder.progress.step(f"running {test}", often_quick=True):
            case = tree.collection.run(test, tree.chosen[test], shell, self._limit(tree.collection))
        reasons = self._outlasted.get((shell.guest.kernel, test))
        if reasons and case.outcome is Outcome.HUNG and not any(r in case.log for r in reasons):
            return Case(test, log=case.log)
        if shell.guest.lost or case.outcome.lost:
            return case
        if absent := names.unmatched(tree.chosen[test], (one.name for one in case.subtests)):
            reason = case.reason or f"it has no subtest {absent[0]}"
            return replace(case, outcome=Outcome.FAILED, reason=reason)
        if not self._economy and any(leaf.reason for leaf in case.leaves):  # A review gets them.
            source = tree.collection.source(test)
            return replace(case, options=options.wanted(tree.builder, self.name, case, source))
        return case

    def _in_tree(self, kernel: Kernel) -> _InTree:
        if kernel not in self._trees:
            builder = SelftestBuilder.beside(self._builder, _build_of(kernel))
            collection = Bpf(builder) if self.name == BPF else self._kselftest(builder)
            if self._wanted is None:
                chosen = self._not_denied(builder, collection)
            else:
                chosen = names.select(_match(name, collection) for name in self._wanted)
            self._trees[kernel] = _InTree(builder, collection, chosen)
        return self._trees[kernel]

    def _kselftest(self, builder: SelftestBuilder) -> SelftestCollection:
        economy, tree = self._economy, builder.tree
        if economy and not any(
            map(kselftest.is_built_from, tree.repo.changed_files(economy.base.id, tree.id))
        ):
            builder = replace(builder, kernel=replace(builder.kernel, tree=economy.base))
        return DRIVEN.get(self.name, Kselftest)(builder, self.name, economy.only if economy else ())

    def _limit(self, collection: SelftestCollection) -> int | None:
        if not (economy := self._economy):
            return None
        is_short = 0 < collection.own_timeout < economy.seconds
        return economy.seconds if economy.is_strict or is_short else None

    def _not_denied(self, builder: SelftestBuilder, collection: SelftestCollection) -> Selection:
        tree, machine = builder.tree, builder.kernel.toolchain.arch.machine
        lists = (f"{SELFTESTS}/{self.name}/DENYLIST{end}" for end in ("", f".{machine}"))
        lines = (line for file in lists for line in names.parse_list(tree.repo.read(tree.id, file)))
        denied = [line.partition("/")[::2] for line in lines]
        selection = {}
        for test in sorted(collection.tests):
            if all(subtests := [sub for glob, sub in denied if fnmatchcase(test, glob)]):
                selection[test] = tuple(DENIED + subtest for subtest in subtests)
        return selection


def _build_of(kernel: Kernel) -> Build:
    return Build.of(kernel, needed_by="selftests")


def _collections(kernel: Kernel) -> list[str]:
    tree = _build_of(kernel).require_tree()
    if not tree.repo.entries(tree.id, [SELFTESTS]):
        return []
    paths = tree.repo.list_files(f"{tree.id}:{SELFTESTS}")
    return [file.removesuffix("/Makefile") for file in paths if file.endswith("/Makefile")]


def _match(name: str, collection: SelftestCollection) -> names.Match:
    return names.match(name, collection.tests, subtests=collection.picks_subtests)
