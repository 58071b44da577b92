"""The collections other than BPF, installed and run as the tree's own Makefile and runner do."""

import itertools
import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

from patchbed import steps
from patchbed.errors import BadInput
from patchbed.gate import Directory
from patchbed.runs.report import Case, Outcome
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Prepared
from patchbed.settings import VmSettings
from patchbed.suites.selftests import kselftest_output, objects, packages, scripts, treefiles
from patchbed.suites.selftests.builder import SELFTESTS, SHARED, SelftestBuilder
from patchbed.suites.selftests.collection import TIMED_OUT, SelftestCollection, timed_out, within
from patchbed.suites.selftests.kselftest_output import RUNNER
from patchbed.suites.selftests.scripts import Scripts

# A collection may use any other's files. The networking ones also build libbpf and ynl.
SOURCES = (
    *(*SHARED, SELFTESTS, "scripts/subarch.include", "samples/check-exec"),
    *("scripts/bpf_doc.py", "include/uapi", "tools/net", "Documentation/netlink"),
    "MAINTAINERS",  # ynl finds the top of the tree by it, and without it would search for ever.
)
# Debian's source leaves out these binaries, which Makefiles install. Only a few tests read them.
PRUNED = (f"{SELFTESTS}/tc-testing/action-ebpf",)
SKIP = 4  # the exit status of a test that skips
LIST = "kselftest-list.txt"
INCLUDE = re.compile(r'#\s*include\s*[<"]([\w./-]+/[\w.-]+)[>"]')
MOST_USERS = 3  # of a helper
DEFAULT_TIMEOUT = re.compile(r"\bkselftest_default_timeout=(\d+)")


def is_built_from(file: str) -> bool:
    """Tell whether a change to a file of the tree may change what a collection installs."""
    is_uapi = "/uapi/" in file or file.endswith(".tbl")
    return is_uapi or (file.startswith(SOURCES) and file != "MAINTAINERS")


class Kselftest(SelftestCollection):
    """Each program that the collection's Makefile lists is a test."""

    def __init__(self, builder: SelftestBuilder, name: str, only: Sequence[str] = ()) -> None:
        """With `only`, a program is built only if one of those tests may run it."""
        self._builder, self._name, self._only = builder, name, only
        self._sources = builder.export([*SOURCES, *_borrowed(builder.export(SOURCES), name)])
        self._folder = self._sources / SELFTESTS / name
        headers = [objects.headers(builder)] if any(self._folder.rglob("*.c")) else []
        programs = self._programs_of(only) if only else None
        self._installed = _install(builder, name, self._sources, headers, programs) / "files"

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
                found += [test for test in tests if name.search(self._text(test))][:MOST_USERS]
        return list(dict.fromkeys(found))

    def build(self, tests: Collection[str]) -> Prepared:
        """An emulated guest is slow to unpack files, so it gets no test that will not run."""
        code = "\n".join(map(self.source, self._only))
        spare = {t for t in self.tests if self._only and t not in tests and t not in code}
        files, folder = dict[str, Path](), self._installed
        for part in (*self._name.split("/"), ""):
            paths = folder.iterdir() if folder.is_dir() else ()
            kept = (path for path in paths if path.name not in ([part] if part else spare))
            files |= {str(path.relative_to(self._installed)): path for path in kept}
            folder /= part
        return Prepared(files)

    def timeout(self, settings: VmSettings) -> float:
        """The tree's runner enforces the collection's own timeout. This is for when it cannot."""
        own = self.own_timeout
        return own + settings.hang_timeout if own else settings.run_timeout

    def run(self, test: str, subtests: Sequence[str], shell: Shell, limit: int | None) -> Case:
        if self._only and os.access(self._installed / self._name / test, os.X_OK):
            # The runner starts dozens of programs, which take a minute in a guest with checkers.
            return self._run_directly(
                test, shlex.join(["stdbuf", "-oL", f"./{test}"]), shell, limit
            )
        command = shlex.join([f"./{RUNNER}", "--test", f"{self._name}:{test}"])
        if limit:  # An older runner has no flag for it.
            command = f"echo timeout={limit} >{shlex.quote(self._name)}/settings; {command}"
        return kselftest_output.of_runner(test, shell.run(command).text, limit or self.own_timeout)

    @property
    def packages(self) -> list[str]:
        if self._only:
            return packages.rounded_up(packages.named_in("\n".join(map(self.source, self._only))))
        files = (path for path in self._installed.rglob("*") if path.is_file())
        return packages.rounded_up(packages.called_by(files))

    def source(self, test: str) -> str:
        files = (os.path.relpath(path, self._sources) for path in self._paths(test))
        return "\n".join(map(scripts.of(self._sources).running_code, files))

    def _run_directly(self, test: str, command: str, shell: Shell, limit: int | None) -> Case:
        output = shell.run(f"cd {shlex.quote(self._name)} && {within(limit, command)}")
        if limit and output.status in TIMED_OUT:
            return timed_out(test, limit, output.text)
        by_status = {None: Outcome.PASSED, 0: Outcome.PASSED, SKIP: Outcome.SKIPPED}
        own = by_status.get(output.status, Outcome.FAILED)
        return kselftest_output.of_program(test, own, output.text)

    def _text(self, test: str) -> str:
        return "".join(treefiles.text(self._sources, path) for path in self._paths(test))

    def _programs_of(self, tests: Sequence[str]) -> list[str]:
        """Return the name of each C file of the selftests that some tests name."""
        words = {*tests, *re.findall(r"[\w-]+", "\n".join(map(self.source, tests)))}
        files = (file for file in scripts.of(self._sources).files if file.endswith(".c"))
        return sorted(words.intersection(map(_program, files)))

    def _paths(self, test: str) -> list[Path]:
        return [self._folder / test, self._folder / f"{test}.c"]

    @property
    def own_timeout(self) -> int:
        """From the collection's `settings` file, or else the runner's default. 0 means none."""
        settings = treefiles.text(self._installed, self._installed / self._name / "settings")
        runner = treefiles.text(self._installed, self._installed / "kselftest/runner.sh")
        found = DEFAULT_TIMEOUT.findall(runner) + re.findall(r"(?m)^timeout=(\d+)", settings)
        return int(found[-1]) if found else 0


class Driven(Kselftest):
    """A collection whose one program runs hundreds of files, so each of those is a test."""

    folder: str  # that has those files
    suffix: str
    driver: Sequence[str]  # the files whose code runs with each of them

    @classmethod
    def cases(cls, selftests: Scripts, collection: str) -> dict[str, str]:
        """Return the file of each test, by its name."""
        folder = f"{SELFTESTS}/{collection}/{cls.folder}/"
        files = (f for f in selftests.files if f.startswith(folder) and f.endswith(cls.suffix))
        return {file[len(folder) : -len(cls.suffix)]: file for file in sorted(files)}

    @property
    def tests(self) -> Collection[str]:
        return list(self.cases(scripts.of(self._sources), self._name))

    @abstractmethod
    def command(self, file: str) -> str: ...

    def run(self, test: str, subtests: Sequence[str], shell: Shell, limit: int | None) -> Case:
        command = self.command(shlex.quote(f"{self.folder}/{test}{self.suffix}"))
        return self._run_directly(test, command, shell, limit)

    def source(self, test: str) -> str:
        shared = (treefiles.text(self._sources, self._folder / name) for name in self.driver)
        return "\n".join([self._text(test), *shared])

    def _paths(self, test: str) -> list[Path]:
        return [self._folder / self.folder / f"{test}{self.suffix}"]


class Ftrace(Driven):
    folder, suffix, driver = "test.d", ".tc", ("ftracetest",)

    @property
    def tests(self) -> Collection[str]:
        if "--ktap" not in treefiles.text(self._sources, self._folder / "ftracetest"):
            raise BadInput("this tree's ftracetest cannot print KTAP, as it can since Linux 6.4")
        return super().tests

    def command(self, file: str) -> str:
        return f"./ftracetest --ktap -v {file}"


class TrafficControl(Driven):
    folder, suffix, driver = "tc-tests", ".json", ("plugin-lib/nsPlugin.py",)

    def command(self, file: str) -> str:
        return f"./tdc.py -f {file}"


DRIVEN: dict[str, type[Driven]] = {"ftrace": Ftrace, "tc-testing": TrafficControl}


@steps.cached("selftests")
def _install(
    entry: Path,
    builder: SelftestBuilder,
    collection: str,
    sources: Path,
    headers: list[Path],
    programs: Sequence[str] | None,
) -> None:
    with builder.building(f"the {collection} selftests", entry) as scratch:
        scratch.copy_in(sources)
        for file in itertools.filterfalse(scratch.is_file, PRUNED):
            scratch.write(file, "")
        top, installed = scratch.root / SELFTESTS, scratch.root / "installed"
        include = " ".join(f"-isystem {path}" for path in headers)
        flags = f"KHDR_INCLUDES={include}", f"USERCFLAGS={include}"
        places = f"SRC_PATH={top}", f"OBJ_PATH={installed}"  # for TEST_INCLUDES
        for name in (collection, *_libraries(builder, collection, scratch)):
            folder = f"{SELFTESTS}/{name}"
            spared = [] if programs is None else _spared(builder, scratch, folder, programs)
            arguments = "install", f"INSTALL_PATH={installed / name}", *places, *flags, *spared
            builder.make(scratch, folder, *arguments, read=headers)
        scratch.copy_out("installed", entry / "files")
        for name in ("kselftest", RUNNER):
            scratch.copy_out(f"{SELFTESTS}/{name}", entry / "files" / name)

        listing = "-s", "emit_tests", f"COLLECTION={collection}", *places, *flags
        printed = builder.make(scratch, f"{SELFTESTS}/{collection}", *listing, read=headers)
    listed = (line for line in printed.splitlines() if line.startswith(f"{collection}:"))
    Directory(entry).write(f"files/{LIST}", "".join(f"{line}\n" for line in listed))


def _spared(
    builder: SelftestBuilder, scratch: Directory, folder: str, wanted: Sequence[str]
) -> list[str]:
    """Put an empty file in place of each other program, and return flags that keep it so."""
    lists = "$(TEST_GEN_PROGS) $(TEST_GEN_PROGS_EXTENDED) $(TEST_GEN_FILES)"
    printed = builder.make(scratch, folder, f"--eval=programs: ; @echo made: {lists}", "programs")
    flags = []
    for made in "".join(re.findall(r"(?m)^made:(.*)", printed)).split():
        name = f"{folder}/{Path(made).name}"
        if _program(name) not in wanted and scratch.is_file(f"{name.removesuffix('.o')}.c"):
            scratch.write(name, "")
            flags.append(f"--old-file={made}")
    return flags


def _program(file: str) -> str:
    """Return NAME, for NAME.c or NAME.bpf.o."""
    return Path(file).name.partition(".")[0]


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
