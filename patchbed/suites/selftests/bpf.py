"""The tests of test_progs."""

import functools
import operator
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from patchbed.kbuild.make import BuildFailed
from patchbed.runs.report import Case, Outcome
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Prepared
from patchbed.settings import VmSettings
from patchbed.suites.selftests import needs, objects, progs, transcript
from patchbed.suites.selftests.builder import SelftestBuilder
from patchbed.suites.selftests.collection import TIMED_OUT, SelftestCollection, timed_out, within
from patchbed.suites.selftests.names import DENIED
from patchbed.suites.selftests.needs import Needs

# test_progs looks for this module whatever it is to run, and says so.
MODULE_CHATTER = re.compile(r"\A(.*bpf_testmod\.ko.*\n)+")
# Newer ones end at once, whatever they are to run, if the kernel cannot take their certificate.
NO_KEYRING = re.compile(r"\AFailed to add libbpf_session_key.*")
KEYRING = "CONFIG_X509_CERTIFICATE_PARSER CONFIG_CRYPTO_RSA CONFIG_CRYPTO_SHA256"
# Newer ones also kill a test after two minutes, which an emulated CPU may need. We keep the time.
NO_WATCHDOG = "--watchdog-timeout=1000000"
WATCHDOG_CHATTER = re.compile(r"WATCHDOG: test case .* executes for \d+ seconds\.\.\.\n")
# Or else each subtest gives back the megabytes of the kernel's BTF, and faults them in again.
KEEP_MEMORY = "GLIBC_TUNABLES=" + ":".join(
    f"glibc.malloc.{name}_threshold={32 << 20}" for name in ("mmap", "trim")
)


class Bpf(SelftestCollection):
    picks_subtests = True

    def __init__(self, builder: SelftestBuilder) -> None:
        self._builder = builder
        self._sources = needs.of(builder.export(progs.SOURCES))

    @property
    def tests(self) -> Collection[str]:
        return self._sources.tests

    def build(self, tests: Collection[str]) -> Prepared:
        """A test that does not compile is left out, so that the others still run."""
        wanted = {test: self._sources.needs(test) for test in tests}
        errors: dict[str, str] = {}
        while remaining := [one for test, one in wanted.items() if test not in errors]:
            try:
                return self._build(functools.reduce(operator.or_, remaining), errors)
            except BuildFailed as failure:
                blamed = {
                    test: error
                    for culprit, error in progs.culprits(failure, self._sources)
                    for test, one in wanted.items()
                    if culprit.tests & one.tests or culprit.programs & one.programs
                }
                if blamed.keys() <= errors.keys():
                    raise
                errors |= blamed
        return Prepared({}, errors)

    def timeout(self, settings: VmSettings) -> float:
        return max(settings.test_timeout, settings.run_timeout)

    def run(self, test: str, subtests: Sequence[str], shell: Shell, limit: int | None) -> Case:
        """Without -v, as in CI: some tests count their system calls, and printing makes more.

        What skips is run again with it, for the reason.
        """
        options = [NO_WATCHDOG] if self._sources.has_watchdog else []
        case = _run(test, subtests, shell, limit, *options)
        skipped = [leaf.name for leaf in case.leaves if leaf.outcome is Outcome.SKIPPED]
        if not skipped or shell.guest.lost:
            return case
        again = [name.partition("/")[2] for name in skipped if name != test]
        return with_skip_reasons(case, _run(test, again, shell, limit, *options, "-v"))

    def source(self, test: str) -> str:
        return self._sources.code(test)

    def made_of(self, files: Collection[str]) -> list[str]:
        paths = {self._sources.root / file for file in files}
        return [test for test in self.tests if paths.intersection(self._sources.files(test))]

    def _build(self, wanted: Needs, errors: dict[str, str]) -> Prepared:
        folder = progs.build(self._builder, self._builder.kernel, self._sources, wanted)
        files = {path.name: path for path in folder.iterdir()}
        for module in sorted(wanted.modules):
            home, _, name = module.partition("/")
            made = objects.modules(self._builder, self._sources.folder / home)
            files[f"{name}.ko"] = made / f"{name}.ko"
        return Prepared(files, errors)


def with_skip_reasons(case: Case, verbose: Case) -> Case:
    """Take from a verbose run the reasons for what both runs skipped."""
    reasons = {leaf.name: leaf for leaf in verbose.leaves if leaf.outcome is Outcome.SKIPPED}

    def explained(leaf: Case) -> Case:
        return reasons.get(leaf.name, leaf) if leaf.outcome is Outcome.SKIPPED else leaf

    if case.subtests:
        return replace(case, subtests=tuple(map(explained, case.subtests)))
    return explained(case)


def _run(
    test: str, subtests: Sequence[str], shell: Shell, limit: int | None, *options: str
) -> Case:
    globs = [glob.replace(",", "*") for glob in subtests]  # test_progs would split them there.
    allowed = [f"{test}/{glob}" for glob in globs if not glob.startswith(DENIED)] or [test]
    denied = [f"{test}/{glob[1:]}" for glob in globs if glob.startswith(DENIED)]
    choice = ["-a", ",".join(allowed), *(["-d", ",".join(denied)] if denied else [])]
    command = shlex.join(["env", KEEP_MEMORY, "stdbuf", "-oL", "./test_progs", *choice, *options])
    # One test may be hundreds of subtests, so it gets more time for as long as it prints.
    output = shell.run(within(limit, command), must_keep_printing=not limit)
    if limit and output.status in TIMED_OUT:
        return timed_out(test, limit, output.text)

    printed = WATCHDOG_CHATTER.sub("", output.text)
    if refusal := NO_KEYRING.match(printed):
        return Case(test, Outcome.FAILED, refusal[0], f"{printed}test_progs needs {KEYRING}\n")
    if "Failed to load bpf_testmod.ko" not in printed:
        printed = MODULE_CHATTER.sub("", printed)
    return transcript.read(test, printed, output.status)
