"""What each test of test_progs needs, as read from its source and the Makefile."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from patchbed.gate import Directory
from patchbed.suites.selftests import definitions, treefiles
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.definitions import Definition

FOLDER = f"{SELFTESTS}/bpf"

STRING = r'"(?:[^"\\\n]|\\.)*"'
COMMENT = re.compile(rf"({STRING}|'\\?.')|//[^\n]*|/\*.*?\*/", re.DOTALL)
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">\n]+)', re.MULTILINE)
TEST = re.compile(r"^void (?:serial_)?test_(\w+)\((?:void)?\)", re.MULTILINE)
SKELETON = re.compile(r"([\w-]+)\.(?:l|sub)?skel\.h")
OBJECT = re.compile(r"([\w-]+)\.bpf\.o")
DECLARED = re.compile(r"^(?!static|typedef)\w[\w *]*[ *](\w+)\([^(){};]*\);", re.MULTILINE)
ASSIGNMENT = re.compile(r"^([\w.-]+)[ \t]*[:+]?=(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Needs:
    """Files by their names without a suffix, but for the extras."""

    tests: frozenset[str] = frozenset()  # under prog_tests/
    programs: frozenset[str] = frozenset()  # under progs/, to be compiled
    loaded: frozenset[str] = frozenset()  # those programs whose files are opened in the guest
    extras: frozenset[str] = frozenset()  # whatever else is run or opened there
    modules: frozenset[str] = frozenset()  # as FOLDER/NAME
    libraries: frozenset[str] = frozenset()  # the Makefile's variables for skeletons of libraries

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(**{name: mine | vars(other)[name] for name, mine in vars(self).items()})


class Sources:
    """The BPF selftests of an exported tree."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / FOLDER
        self.makefile = treefiles.text(root, self.folder / "Makefile").replace("\\\n", " ")
        # The first value of each. Later ones are for other runners than test_progs.
        assignments = reversed(ASSIGNMENT.findall(self.makefile))
        self.variables = {name: value.split() for name, value in assignments}
        # A file may have a hundred tests, and a header a thousand users.
        self._code = functools.cache(self._without_comments)
        self._includes = functools.cache(self._find_includes)
        self._needs = functools.cache(self._find_needs)
        self._definitions = functools.lru_cache(8)(self._find_definitions)
        self._programs_by_name = functools.cache(self._find_programs_by_name)
        self._named_in = functools.cache(self._find_named_in)
        self._files = {
            path.stem: treefiles.text(root, path)
            for path in sorted(self.folder.glob("prog_tests/*.c"))
        }
        self._programs = {path.stem for path in self.folder.glob("progs/*.c")}
        self.tests = {
            test: file for file, text in self._files.items() for test in TEST.findall(text)
        }

    @property
    def cache_key(self) -> Path:
        return self.root

    def needs(self, test: str) -> Needs:
        """A file is the unit: the tests in one have the same needs."""
        return self._needs(self.tests[test])

    def _find_needs(self, file: str) -> Needs:
        code = self._with_includes(self._test(file))
        strings = _strings(code)
        words = set(re.findall(r"[\w.-]+", strings))
        extras = self._extras(words) | ({"bpftool"} if "bpftool_helpers.h" in code else set())
        loaded = self._loaded(strings, words) | self._loaded_by_others(file, extras)

        files = self._linked_with(file)
        programs = self._with_included(loaded.union(*map(self._skeletons, files)))
        own = (self._program(name) for name in loaded | self._skeletons(file))
        return Needs(
            tests=frozenset(files),
            programs=frozenset(programs | self._for_linking),
            loaded=frozenset(loaded),
            extras=frozenset(extras),
            modules=frozenset(self._modules(code + self._with_includes(*own))),
            libraries=frozenset(name for name, file in self._libraries.items() if file in code),
        )

    def code(self, test: str) -> str:
        """Return what a test uses of its own file, and the code of its other files."""
        own, *others = self.files(test)
        shared = (one.text for one in self._definitions(own) if not one.name)
        code = (text for text in shared if not SKELETON.search(text))
        return "\n".join([*code, *(one.text for one in self._used(test)), *map(self._code, others)])

    def files(self, test: str) -> list[Path]:
        """Return a test's own file, its programs, and the headers that are not the runner's.

        A program that only its file's other tests name is not among them.
        """
        file = self.tests[test]
        mine, others = self._named_by(test), self._named_in(file)
        programs = self._programs_by_name(file).items()
        parts = {
            part for name, own in programs for part in own if name in mine or name not in others
        }
        paths = self._closure([self._test(file)]) + self._closure(map(self._program, parts))
        return [path for path in dict.fromkeys(paths) if path not in self._runner]

    def parts(self, skeleton: str) -> set[str]:
        """The programs that a skeleton is made from."""
        if f"{skeleton}.skel.h" not in self.variables.get("LINKED_SKELS", []):
            return {skeleton}
        return set(OBJECT.findall(" ".join(self.variables.get(f"{skeleton}.skel.h-deps", []))))

    def lists(self, needs: Needs) -> dict[str, list[str]]:
        """The Makefile's lists of skeletons, cut down to what there are programs for."""
        return {
            name: [item for item in items if self.parts(item.partition(".")[0]) <= needs.programs]
            for name, items in self.variables.items()
            if re.fullmatch(r"LSKELS\w*|LINKED_SKELS", name)
        } | {name: [] for name in self._libraries.keys() - needs.libraries}

    @functools.cached_property
    def targets(self) -> set[str]:
        """The files beside test_progs that the Makefile can make for it."""
        listed = self.variables.get("TRUNNER_EXTRA_FILES", [])
        made = (word.removeprefix("$(OUTPUT)/") for word in listed if word.startswith("$(OUTPUT)/"))
        return {name for name in made if not name.endswith(".ko")}

    @property
    def has_watchdog(self) -> bool:
        return '"watchdog-timeout"' in self._code(self.folder / "test_progs.c")

    @functools.cached_property
    def always_made(self) -> set[str]:
        """The programs that the Makefile makes with test_progs, whether or not a test runs them."""
        rules = re.findall(r"(?m)^\$\(OUTPUT\)/\$\(TRUNNER_BINARY\):(.*)", self.makefile)
        return set(re.findall(r"\$\(OUTPUT\)/([\w-]+)", " ".join(rules)))

    @functools.cached_property
    def _libraries(self) -> dict[str, str]:
        """The skeletons that come from a folder with its own Makefile, such as libarena's."""
        return {
            name: items[0]
            for name, items in self.variables.items()
            if name.endswith("_SKEL") and len(items) == 1
        }

    @functools.cached_property
    def _for_linking(self) -> set[str]:
        """Programs that the rule for test_progs itself reads."""
        return set(re.findall(r"\$\(TRUNNER_OUTPUT\)/(\w+)\.bpf\.o", self.makefile))

    def _find_definitions(self, path: Path) -> list[Definition]:
        return list(definitions.in_c(self._code(path)))

    def _used(self, test: str) -> list[Definition]:
        offered = self._definitions(self._test(self.tests[test]))
        return definitions.used([f"test_{test}", f"serial_test_{test}"], offered)

    def _named_by(self, test: str) -> set[str]:
        """Return the words that a test uses. NAME__open() and the like count as NAME."""
        return {word.partition("__")[0] for one in self._used(test) for word in one.words}

    def _find_named_in(self, file: str) -> set[str]:
        """Return the programs that any of a file's tests names."""
        tests = (test for test, home in self.tests.items() if home == file)
        return self._programs_by_name(file).keys() & set[str]().union(*map(self._named_by, tests))

    def _find_programs_by_name(self, file: str) -> dict[str, set[str]]:
        """Return the programs of each skeleton that a file includes, and each that it opens."""
        code = self._with_includes(self._test(file))
        words = set(re.findall(r"[\w.-]+", strings := _strings(code)))
        loaded = self._loaded(strings, words) | self._loaded_by_others(file, self._extras(words))
        opened = {name: {name} for name in loaded}
        return opened | {name: self.parts(name) & self._programs for name in SKELETON.findall(code)}

    def _skeletons(self, file: str) -> set[str]:
        names = SKELETON.findall(self._with_includes(self._test(file)))
        return {part for name in names for part in self.parts(name)} & self._programs

    def _loaded(self, strings: str, words: set[str]) -> set[str]:
        found = set(OBJECT.findall(strings))
        if re.search(r'("|%s)\.bpf\.o', strings):  # It puts names together.
            prefixes = tuple(word for word in words if word.endswith("_") and len(word) > 4)
            found |= words | {name for name in self._programs if name.startswith(prefixes)}
        return found & self._programs

    def _loaded_by_others(self, file: str, extras: set[str]) -> set[str]:
        """A program may name a file for the runner to open. A tool may name one after itself."""
        programs = map(self._program, self._skeletons(file))
        found = set(OBJECT.findall(_strings(self._with_includes(*programs))))
        for tool in extras:
            code = self._code(self.folder / f"{tool}.c").replace("%s", tool)
            found.update(OBJECT.findall(_strings(code)))
        return found & self._programs

    def _extras(self, words: set[str]) -> set[str]:
        named = {str(path) for path in self._plain_extras if {path.name, path.stem} & words}
        return named | (words & {*self.targets, *self.always_made, "bpftool"})

    @functools.cached_property
    def _plain_extras(self) -> list[Path]:
        """The tree's own files among those that the Makefile puts beside test_progs."""
        listed = " ".join(self.variables.get("TRUNNER_EXTRA_FILES", []))
        globs = re.findall(r"(?:^|(?<= ))\w[\w.*/-]*", listed)
        names = list(Directory(self.root, inner_links=True).walk(FOLDER))
        found = (name for glob in globs for name in fnmatch.filter(names, f"{FOLDER}/{glob}"))
        return [Path(name).relative_to(FOLDER) for name in found]

    def _modules(self, code: str) -> set[str]:
        words, lowered = set(re.findall(r"\w+", code)), code.lower()
        return {
            module
            for module, (name, kfuncs) in self._all_modules.items()
            if words & kfuncs or name in lowered
        }

    @functools.cached_property
    def _all_modules(self) -> dict[str, tuple[str, set[str]]]:
        """For each, what gives away its use: its short name, and the functions that it offers."""
        folders = (path.parent for path in self.folder.glob("*/Makefile"))
        return {
            f"{path.parent.name}/{path.stem}": (
                path.stem.removeprefix("bpf_"),
                set(re.findall(r"BTF_ID_FLAGS\(func, (\w+)", self._code(path))),
            )
            for folder in folders
            for path in folder.glob("*.c")
            if "MODULE_LICENSE" in self._code(path)
        }

    def _linked_with(self, file: str) -> set[str]:
        """It, and the files that define the functions that it only declares."""
        found = [file]
        for one in found:
            for function in DECLARED.findall(self._code(self._test(one))):
                definition = re.compile(rf"^(?!static)\w[\w *]*[ *]{function}\([^;]*?\{{", re.M)
                homes = [
                    f for f, t in self._files.items() if function in t and definition.search(t)
                ]
                if not set(homes) & set(found):
                    found += homes[:1]
        return set(found)

    def _with_included(self, programs: set[str]) -> set[str]:
        paths = self._closure(map(self._program, programs))
        return {path.stem for path in paths if path == self._program(path.stem)}

    def _with_includes(self, *paths: Path) -> str:
        """Their code, with that of the headers that are not the runner's own."""
        return "\n".join(self._code(p) for p in self._closure(paths) if p not in self._runner)

    @functools.cached_property
    def _runner(self) -> set[Path]:
        return set(self._closure([self.folder / "test_progs.c"]))

    def _closure(self, paths: Iterable[Path]) -> list[Path]:
        found = sorted(paths)
        seen = set(found)
        for path in found:
            found += [header for header in self._includes(path) if header not in seen]
            seen.update(self._includes(path))
        return found

    def _find_includes(self, path: Path) -> list[Path]:
        headers = []
        for name in INCLUDE.findall(self._code(path)):
            places = (os.path.normpath(f"{at}/{name}") for at in (path.parent, self.folder))
            local = (p for p in places if p.startswith(f"{self.folder}/") and Path(p).is_file())
            headers += [Path(header) for header in local][:1]
        return list(dict.fromkeys(headers))

    def _without_comments(self, path: Path) -> str:
        return COMMENT.sub(lambda found: found[1] or " ", treefiles.text(self.root, path))

    def _test(self, name: str) -> Path:
        return self.folder / "prog_tests" / f"{name}.c"

    def _program(self, name: str) -> Path:
        return self.folder / "progs" / f"{name}.c"


@functools.lru_cache(2)
def of(root: Path) -> Sources:
    """An exported tree never changes, so all the kernels of one tree share what is read of it."""
    return Sources(root)


def _strings(code: str) -> str:
    return " ".join(re.findall(STRING, INCLUDE.sub("", code)))
