"""The other kselftest collections, as a Suite."""

import json
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from patchbed import sandbox
from patchbed.errors import BadInput
from patchbed.suites.selftests import objects, transcript, treefiles
from patchbed.suites.selftests.builder import SELFTESTS, SHARED, SelftestBuilder
from patchbed.suites.selftests.results import Outcome, Result
from patchbed.suites.selftests.suite import Built

COMMON = ("lib.mk", "kselftest", "kselftest.h", "kselftest_harness.h")
KUNIT = "tools/testing/kunit"
KSFT_SKIP = 4
OUTCOMES = {"PASS": Outcome.PASSED, "SKIP": Outcome.SKIPPED}


class Kselftest:
    """Each program that the collection's Makefile lists is a test."""

    picks_subtests = False

    def __init__(self, shop: SelftestBuilder, name: str) -> None:
        self._shop, self._name = shop, name
        self._sources = shop.export([*SHARED, *(f"{SELFTESTS}/{p}" for p in (name, *COMMON))])
        self._folder = self._sources / SELFTESTS / name
        self._installed = self._install()

    @property
    def tests(self) -> Collection[str]:
        listed = (self._installed / "list").read_text()
        return re.findall(r"^collection:(.+)", listed, re.MULTILINE)

    def build(self, tests: Collection[str]) -> Built:
        return Built({path.name: path for path in (self._installed / "files").iterdir()})

    def command(self, test: str, subtests: Sequence[str]) -> str:
        return shlex.join(["stdbuf", "-oL", f"./{self._name}/{test}"])

    def command_for_reasons(self, result: Result) -> str | None:
        return None

    def read(self, test: str, output: str, status: int | None) -> Result:
        """The exit status has the last word, as it has for the tree's own runner."""
        subtests = tuple(
            Result(f"{test}/{name}", outcome, *_why(outcome, output))
            for name, outcome in self._cases(output)
        )
        outcomes = {subtest.outcome for subtest in subtests}
        own = {0: Outcome.PASSED, KSFT_SKIP: Outcome.SKIPPED}.get(status or 0, Outcome.FAILED)
        if outcomes and own in (Outcome.PASSED, transcript.overall(outcomes)):
            return Result(test, transcript.overall(outcomes), log=output, subtests=subtests)
        return Result(test, own, transcript.reason(own, output), output, subtests)

    def source(self, test: str) -> str:
        paths = self._folder / test, self._folder / f"{test}.c"
        return "".join(treefiles.text(self._sources, path) for path in paths)

    def _install(self) -> Path:
        shop, folder = self._shop, f"{SELFTESTS}/{self._name}"
        headers = [objects.headers(shop)] if any(self._folder.rglob("*.c")) else []

        def make(scratch: Path, entry: Path) -> None:
            treefiles.copy(self._sources, scratch)
            include = " ".join(f"-isystem {path}" for path in headers)
            variables = "CC=ccache gcc", f"KHDR_INCLUDES={include}", f"USERCFLAGS={include}"
            target = f"INSTALL_PATH={scratch / 'installed'}"
            shop.make(scratch, folder, "install", target, *variables, read=headers)
            listed = shop.make(scratch, folder, "-s", "emit_tests", "COLLECTION=collection")
            (entry / "list").write_text(listed)
            treefiles.keep(scratch, scratch / "installed", entry / "files" / self._name)
            shutil.copytree(self._sources / SELFTESTS / "kselftest", entry / "files/kselftest")

        return shop.made(f"the {self._name} selftests", [self._sources.name, headers], make)

    def _cases(self, output: str) -> Iterator[tuple[str, Outcome]]:
        """By the tree's own parser. It prints a summary too, and exits 1 if a test failed."""
        if not re.search(r"^K?TAP version", output, re.MULTILINE):
            return
        parse = "python3 -B kunit.py parse --json=/dev/fd/3 3>&1 >/dev/null | cat"
        report = sandbox.run_script(
            ["sh", "-c", parse],
            cwd=self._shop.export([KUNIT]) / KUNIT,
            confined=self._shop.kernel.confined,
            stdin=output.encode(),
        )
        if not report:
            raise BadInput(f"the tree's {KUNIT}/kunit.py cannot read what its tests print")
        yield from _flattened(json.loads(report))


class Ftrace(Kselftest):
    """Its one program runs hundreds of scripts, so each of those is a test."""

    @property
    def tests(self) -> Collection[str]:
        if "--ktap" not in treefiles.text(self._sources, self._folder / "ftracetest"):
            raise BadInput("this tree's ftracetest cannot print KTAP, as it can since Linux 6.4")
        scripts = self._folder / "test.d"
        return sorted(str(p.relative_to(scripts).with_suffix("")) for p in scripts.rglob("*.tc"))

    def command(self, test: str, subtests: Sequence[str]) -> str:
        return f"cd ftrace && ./ftracetest --ktap -v {shlex.quote(f'test.d/{test}.tc')}"

    def source(self, test: str) -> str:
        return super().source(f"test.d/{test}.tc")


def _flattened(group: dict[str, Any], above: str = "") -> Iterator[tuple[str, Outcome]]:
    for case in group["test_cases"]:
        yield above + case["name"].strip(), OUTCOMES.get(case["status"], Outcome.FAILED)
    for inner in group["sub_groups"]:
        yield from _flattened(inner, f"{above}{inner['name']}/")


def _why(outcome: Outcome, output: str) -> tuple[str, str]:
    """The reason and the log."""
    return transcript.reason(outcome, output), "" if outcome == Outcome.PASSED else output
