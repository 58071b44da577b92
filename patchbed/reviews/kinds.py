"""The kinds of file that a patch can change, and which check would find a syntax error in each."""

import re
from dataclasses import dataclass

from patchbed.reviews.patches import Patch
from patchbed.source.hunks import FileChange
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.collection import collection_of


@dataclass(frozen=True)
class Kind:
    name: str
    pattern: str  # for the whole path
    readers: tuple[str, ...] = ()  # the checks that can read it
    interpreters: str = ""  # Any other file is of this kind if its #! line has one of these.

    def matches(self, file: str) -> bool:
        return bool(re.fullmatch(self.pattern, file, re.DOTALL))


CODE = Kind("C or assembly", r"(?!Documentation/).*\.(c|h|S|cc|cpp)", ("build",))
MAKEFILE = Kind(
    "Makefile",
    r"(.*/)?(Makefile|Kbuild)(\.(?!rst$)[\w-]+)*|.*\.(mk|mak)|tools/.*/Build|arch/.*/Platform",
    ("build",),
)
# The directories under Documentation/ have only examples.
KCONFIG = Kind("Kconfig", r"(?!Documentation/.*/).*\bKconfig([.-][\w.-]+)?", ("build",))
SHELL = Kind("shell script", r".*\.(ba)?sh", ("shellcheck",), "sh|bash|dash")
RUST = Kind("Rust", r".*\.rs", ("build",))
GRAMMAR = Kind("grammar", r".*\.[yl]")
KINDS = (
    CODE,
    MAKEFILE,
    KCONFIG,
    SHELL,
    RUST,
    Kind("device tree", r".*\.dts[io]?"),
    Kind("device tree binding", r"Documentation/devicetree/bindings/.*\.yaml"),
    GRAMMAR,
    Kind("grammar", r".*\.asn1"),
    Kind("Python script", r".*\.py", (), r"python[\d.]*"),
    Kind("Perl script", r".*\.p[lm]", (), "perl"),
    Kind("script", r".*\.(awk|bc|sed|tc|cocci)", (), r"\w+"),
)
TEST_DATA = ".json", ".pkt"  # Among selftests, these are tests that a driver program reads.

# The checks that build what the review's kernel leaves out, and their paths. The first match holds.
# Of scripts/, kbuild's own Makefile.* and linker scripts stay with the kernel's build.
PROGRAM_CHECKS = {
    "tools": rf"(?!{SELFTESTS}/)tools/.*",
    "rust": r"(?!Documentation/|tools/).*\.rs|(samples/)?rust/.*",
    "samples": r"samples/.*",
    "scripts": r"scripts/(.*\.(c|cc|h|y|l)|(?!package/|gdb/)(.*/)?Makefile)",
}


def of(patch: Patch, file: str) -> Kind | None:
    """Return the kind of a file as a patch leaves it. Plain text and the like have none."""
    if kind := next((kind for kind in KINDS if kind.matches(file)), None):
        return kind
    line = patch.read(file).partition("\n")[0]
    scripts = (kind for kind in KINDS if kind.interpreters and line.startswith("#!"))
    return next((k for k in scripts if re.search(rf"[/ ]({k.interpreters})\b", line)), None)


def readers(patch: Patch, file: str) -> tuple[str, ...]:
    """Return the checks that may read a file. No kernel build goes into a selftest's directory."""
    own = kind.readers if (kind := of(patch, file)) else ()
    if (kind or file.endswith(TEST_DATA)) and collection_of(patch.after, file):
        return (*(name for name in own if name != "build"), "selftests")
    return () if program_check(patch, file) else own


def program_check(patch: Patch, file: str) -> str | None:
    """Return the check that builds a changed file in place of `build`, if it needs a compiler."""
    if not (name := program_check_by_name(file)):
        return None
    changes = (change for change in patch.changes if change.path == file)
    return None if any(patch.only_comments(one) or is_copy(patch, one) for one in changes) else name


def program_check_by_name(file: str) -> str | None:
    if not any(kind.matches(file) for kind in (CODE, MAKEFILE, RUST, GRAMMAR)):
        return None
    fitting = (name for name, paths in PROGRAM_CHECKS.items() if re.fullmatch(paths, file, re.S))
    return next(fitting, None)


def is_copy(patch: Patch, change: FileChange) -> bool:
    """Tell whether a file under tools/ is changed just as the kernel's own of that name is."""

    def edits(one: FileChange) -> tuple[list[str], list[str]]:
        old, new = patch.read_old(one).split("\n"), patch.read(one.path).split("\n")
        return [old[line - 1] for line in one.removed], [new[line - 1] for line in one.added]

    originals = (one for one in patch.changes if f"tools/{one.path}" == change.path)
    return any(edits(one) == edits(change) for one in originals)
