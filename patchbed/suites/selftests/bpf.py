"""The tests of test_progs, as a Suite."""

import functools
import operator
import re
import shlex
from collections.abc import Collection, Sequence

from patchbed.build.make import BuildFailed
from patchbed.errors import HostError
from patchbed.suites.selftests import objects, progs, transcript
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.suites.selftests.names import DENIED
from patchbed.suites.selftests.needs import Needs, Sources
from patchbed.suites.selftests.results import Outcome, Result
from patchbed.suites.selftests.suite import Built

# test_progs looks for this module whatever it is to run, and says so.
MODULE_CHATTER = re.compile(r"\A(.*bpf_testmod\.ko.*\n)+")
NO_LIBRARY = re.compile(r"\A\./test_progs: .*(shared libraries|version `.*' not found).*")
# Or else each subtest gives back the megabytes of the kernel's BTF, and faults them in again.
KEEP_MEMORY = "GLIBC_TUNABLES=" + ":".join(
    f"glibc.malloc.{name}_threshold={32 << 20}" for name in ("mmap", "trim")
)


class Bpf:
    picks_subtests = True

    def __init__(self, shop: SelftestBuilder) -> None:
        self._shop = shop
        self._sources = Sources(shop.export(progs.SOURCES))

    @property
    def tests(self) -> Collection[str]:
        return self._sources.tests

    def build(self, tests: Collection[str]) -> Built:
        """A test that does not compile is left out, so that the others still run."""
        wanted = {test: self._sources.needs(test) for test in tests}
        errors: dict[str, str] = {}
        while remaining := [needs for test, needs in wanted.items() if test not in errors]:
            try:
                return self._build(functools.reduce(operator.or_, remaining), errors)
            except BuildFailed as failure:
                blamed = {
                    test: error
                    for culprit, error in progs.culprits(failure, self._sources)
                    for test, needs in wanted.items()
                    if culprit.tests & needs.tests or culprit.programs & needs.programs
                }
                if blamed.keys() <= errors.keys():
                    raise
                errors |= blamed
        return Built({}, errors)

    def command(self, test: str, subtests: Sequence[str]) -> str:
        globs = [glob.replace(",", "*") for glob in subtests]  # test_progs would split them there.
        allowed = [f"{test}/{glob}" for glob in globs if not glob.startswith(DENIED)] or [test]
        denied = [f"{test}/{glob[1:]}" for glob in globs if glob.startswith(DENIED)]
        choice = ["-a", ",".join(allowed), *["-d", ",".join(denied)] * bool(denied)]
        # Without -v, as in CI: some tests count their system calls, and printing makes more.
        return shlex.join(["env", KEEP_MEMORY, "stdbuf", "-oL", "./test_progs", *choice])

    def command_for_reasons(self, result: Result) -> str | None:
        skipped = [case.name for case in result.cases if case.outcome == Outcome.SKIPPED]
        subtests = [name.partition("/")[2] for name in skipped if name != result.name]
        return f"{self.command(result.name, subtests)} -v" if skipped else None

    def read(self, test: str, output: str, status: int | None) -> Result:
        if lacking := NO_LIBRARY.match(output):
            raise HostError(f"what this host builds does not run in the guest: {lacking[0]}")
        if "Failed to load bpf_testmod.ko" not in output:
            output = MODULE_CHATTER.sub("", output)
        return transcript.read(test, output, status)

    def source(self, test: str) -> str:
        return self._sources.code(test)

    def made_of(self, files: Collection[str]) -> list[str]:
        """The tests that any of these files of the tree goes into."""
        paths = {self._sources.root / file for file in files}
        return [test for test in self.tests if paths.intersection(self._sources.files(test))]

    def _build(self, needs: Needs, errors: dict[str, str]) -> Built:
        folder = progs.build(self._shop, self._sources, needs)
        files = {path.name: path for path in folder.iterdir()}
        for module in sorted(needs.modules):
            home, _, name = module.partition("/")
            made = objects.modules(self._shop, self._sources.folder / home)
            files[f"{name}.ko"] = made / f"{name}.ko"
        return Built(files, errors)
