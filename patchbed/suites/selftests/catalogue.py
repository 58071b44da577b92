"""A kernel's collections of selftests, and choosing among their tests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from patchbed.errors import unknown
from patchbed.suites.selftests import names
from patchbed.suites.selftests.bpf import Bpf
from patchbed.suites.selftests.builder import SELFTESTS, SelftestBuilder
from patchbed.suites.selftests.kselftest import Ftrace, Kselftest
from patchbed.suites.selftests.names import DENIED, Selection
from patchbed.suites.selftests.suite import Suite

BPF = "bpf"


@dataclass(frozen=True)
class Catalogue:
    shop: SelftestBuilder
    collection: str
    suite: Suite

    @classmethod
    def of(cls, shop: SelftestBuilder, collection: str = BPF) -> "Catalogue":
        if collection == BPF:
            return cls(shop, collection, Bpf(shop))
        files = shop.tree.repo.list_files(f"{shop.tree.id}:{SELFTESTS}")
        known = [f.removesuffix("/Makefile") for f in files if f.endswith("/Makefile")]
        if collection not in known:
            raise unknown("collection", collection, known)
        kind = Ftrace if collection == "ftrace" else Kselftest
        return cls(shop, collection, kind(shop, collection))

    def named(self, wanted: Sequence[str]) -> Selection:
        for name in wanted:
            if not self._match(name).tests:
                raise names.unknown_test(name, self.suite.tests, subtests=self.suite.picks_subtests)
        return self.those_of(wanted)

    def those_of(self, wanted: Iterable[str]) -> Selection:
        """What the tree has of them."""
        return names.select(map(self._match, wanted))

    def everything(self) -> Selection:
        """But for what the tree's DENYLIST files name."""
        tree, machine = self.shop.tree, self.shop.kernel.toolchain.arch.machine
        files = (f"{SELFTESTS}/{self.collection}/DENYLIST{end}" for end in ("", f".{machine}"))
        lines = (line for file in files for line in names.parse_list(tree.repo.read(tree.id, file)))
        denied = [line.partition("/")[::2] for line in lines]
        selection = {}
        for test in sorted(self.suite.tests):
            if all(subtests := [sub for glob, sub in denied if fnmatchcase(test, glob)]):
                selection[test] = tuple(DENIED + subtest for subtest in subtests)
        return selection

    def _match(self, name: str) -> names.Match:
        return names.match(name, self.suite.tests, subtests=self.suite.picks_subtests)
