"""The collections other than BPF, installed and run as the tree's own Makefile and runner do."""

import os
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from patchbed import steps
from patchbed.errors import BadInput
from patchbed.gate import Directory
from patchbed.runs.report import Case, Outcome
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Prepared
from patchbed.settings import VmSettings
from patchbed.suites.selftests import kselftest_output, objects, packages, treefiles
from patchbed.suites.selftests.builder import SELFTESTS, SHARED, SelftestBuilder
from patchbed.suites.selftests.collection import SelftestCollection
from patchbed.suites.selftests.kselftest_output import RUNNER

# A collection may use any other's files. The networking ones also build libbpf and ynl.
SOURCES = (
    *(*SHARED, SELFTESTS, "scripts/subarch.include", "samples/check-exec"),
    *("scripts/bpf_doc.py", "include/uapi", "tools/net", "Documentation/netlink"),
    "MAINTAINERS",  # ynl finds the top of the tree by it, and without it would search for ever.
)
LIST = "kselftest-list.txt"
INCLUDE = re.compile(r'#\s*include\s*[<"]([\w./-]+/[\w.-]+)[>"]')
MOST_USERS = 3  # of a helper
DEFAULT_TIMEOUT = re.compile(r"\bkselftest_default_timeout=(\d+)")


class Kselftest(SelftestCollection):
    """Each program that the collection's Makefile lists is a test."""

    def __init__(self, builder: SelftestBuilder, name: str) -> None:
        self._builder, self._name = builder, name
        self._sources = builder.export([*SOURCES, *_borrowed(builder.export(SOURCES), name)])
        self._folder = self._sources / SELFTESTS / name
        headers = [objects.headers(builder)] if any(self._folder.rglob("*.c")) else []
        self._installed = _install(builder, name, self._sources, headers) / "files"

    @property
    def tests(self) -> Collection[str]:
        return [
            line.partition(":")[2] for line in (self._installed / LIST).read_text().splitlines()
        ]

    def made_of(self, files: Collection[str]) -> list[str]:
        """For a helper or a header, that is a few of the tests that name it."""
        found, tests = [], self.tests
        for path in (self._sources / file for file in files):
            if own := [test for test in tests if path in self._paths(test)]:
                found += own
            elif path.suffix in (".c", ".h", ".sh", ".py"):
                name = re.compile(rf"\b{re.escape(path.name.removesuffix('.c'))}\b")
                found += [test for test in tests if name.search(self.source(test))][:MOST_USERS]
        return list(dict.fromkeys(found))

    def build(self, tests: Collection[str]) -> Prepared:
        return Prepared({path.name: path for path in self._installed.iterdir()})

    def timeout(self, settings: VmSettings) -> float:
        """The tree's runner enforces the collection's own timeout. This is for when it cannot."""
        own = self._own_timeout()
        return own + settings.hang_timeout if own else settings.run_timeout

    def run(self, test: str, subtests: Sequence[str], shell: Shell) -> Case:
        printed = shell.run(shlex.join([f"./{RUNNER}", "--test", f"{self._name}:{test}"])).text
        return kselftest_output.of_runner(test, printed, self._own_timeout())

    @property
    def packages(self) -> list[str]:
        files = (path for path in self._installed.rglob("*") if path.is_file())
        return packages.called_by(files)

    def source(self, test: str) -> str:
        return "".join(treefiles.text(self._sources, path) for path in self._paths(test))

    def _paths(self, test: str) -> list[Path]:
        return [self._folder / test, self._folder / f"{test}.c"]

    def _own_timeout(self) -> int:
        """From the collection's `settings` file, or else the runner's default. 0 means none."""
        settings = treefiles.text(self._installed, self._installed / self._name / "settings")
        runner = treefiles.text(self._installed, self._installed / "kselftest/runner.sh")
        found = DEFAULT_TIMEOUT.findall(runner) + re.findall(r"(?m)^timeout=(\d+)", settings)
        return int(found[-1]) if found else 0


class Ftrace(Kselftest):
    """Its one program runs hundreds of scripts, so each of those is a test."""

    @property
    def tests(self) -> Collection[str]:
        if "--ktap" not in treefiles.text(self._sources, self._folder / "ftracetest"):
            raise BadInput("this tree's ftracetest cannot print KTAP, as it can since Linux 6.4")
        scripts = self._folder / "test.d"
        return sorted(str(p.relative_to(scripts).with_suffix("")) for p in scripts.rglob("*.tc"))

    def run(self, test: str, subtests: Sequence[str], shell: Shell) -> Case:
        output = shell.run(
            f"cd ftrace && ./ftracetest --ktap -v {shlex.quote(f'test.d/{test}.tc')}"
        )
        own = Outcome.FAILED if output.status else Outcome.PASSED
        return kselftest_output.of_program(test, own, output.text)

    def _paths(self, test: str) -> list[Path]:
        return [self._folder / f"test.d/{test}.tc"]


@steps.cached("selftests")
def _install(
    entry: Path, builder: SelftestBuilder, collection: str, sources: Path, headers: list[Path]
) -> None:
    with builder.building(f"the {collection} selftests", entry) as scratch:
        scratch.copy_in(sources)
        top, installed = scratch.root / SELFTESTS, scratch.root / "installed"
        include = " ".join(f"-isystem {path}" for path in headers)
        flags = f"KHDR_INCLUDES={include}", f"USERCFLAGS={include}"
        places = f"SRC_PATH={top}", f"OBJ_PATH={installed}"  # for TEST_INCLUDES
        for name in (collection, *_libraries(builder, collection, scratch)):
            arguments = "install", f"INSTALL_PATH={installed / name}", *places, *flags
            builder.make(scratch, f"{SELFTESTS}/{name}", *arguments, read=headers)
        scratch.copy_out("installed", entry / "files")
        for name in ("kselftest", RUNNER):
            scratch.copy_out(f"{SELFTESTS}/{name}", entry / "files" / name)

        listing = "-s", "emit_tests", f"COLLECTION={collection}", *places, *flags
        printed = builder.make(scratch, f"{SELFTESTS}/{collection}", *listing, read=headers)
    listed = (line for line in printed.splitlines() if line.startswith(f"{collection}:"))
    Directory(entry).write(f"files/{LIST}", "".join(f"{line}\n" for line in listed))


def _libraries(builder: SelftestBuilder, collection: str, scratch: Directory) -> list[str]:
    """List the other collections that the top Makefile installs with one, such as net/lib."""
    if not scratch.is_file(f"{SELFTESTS}/Makefile"):
        return []
    rule = "--eval=libraries: ; @echo libraries: $(INSTALL_DEP_TARGETS)"
    printed = builder.make(scratch, SELFTESTS, rule, f"TARGETS={collection}", "libraries")
    return "".join(re.findall(r"(?m)^libraries:(.*)", printed)).split()


def _borrowed(sources: Path, collection: str) -> set[str]:
    """The kernel's own headers that it may include, such as mm/gup_test.h."""
    names = {
        os.path.normpath(place / name)
        for path in (sources / SELFTESTS / collection).rglob("*.[ch]")
        for name in INCLUDE.findall(treefiles.text(sources, path))
        for place in (Path(), path.parent.relative_to(sources))
    }
    return {name for name in names if not name.startswith(("tools/", "include/uapi/", ".", "/"))}
