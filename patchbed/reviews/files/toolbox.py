"""The tools that come on demand, and how a driver is run with them."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from patchbed import process, sandbox, state, steps
from patchbed.debian import python
from patchbed.debian.python import Embedder, Environment
from patchbed.errors import HostError
from patchbed.kbuild.builder import Builder
from patchbed.reviews import linters
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree
from patchbed.trust import Trust

DRIVERS = Path(__file__).with_name("drivers")
DTSCHEMA_VERSION = "2026.9"  # It is pinned, since the drivers use its internals.

LINTERS = Environment(
    "pyflakes and yamllint",
    ("python3-pyflakes", "yamllint", "python3-jsonschema"),
    ("pyflakes.api", "yamllint.linter", "jsonschema"),
)
SPHINX = Environment(
    "Sphinx",
    (),
    ("sphinx.cmd.build", "sphinx.builders.html", "sphinx.builders.linkcheck", "yaml"),
    wheels=("sphinx==8.1.3", "pyyaml"),  # Debian's looks for its data in the host's /usr/share.
)
DTSCHEMA = Environment(
    "dtschema",
    (
        *("python3-jsonschema", "python3-libfdt", "python3-rfc3987", "yamllint"),
        *("python3-ruamel.yaml", "python3-ruamel.yaml.clib"),
    ),
    ("dtschema.dtb_validate", "ruamel.yaml", "yamllint.linter", "subprocess"),
    wheels=("--no-deps", f"dtschema=={DTSCHEMA_VERSION}"),  # PyPI's libfdt must be compiled.
)
COCCINELLE = Environment(
    "Coccinelle",
    ("libzstd1",),
    ("re",),
    embedder=Embedder("usr/bin/spatch", "coccinelle", 'COCCINELLE_HOME="$root/usr/lib/coccinelle"'),
)

Item = TypeVar("Item")
Value = TypeVar("Value")


def fetch(environment: Environment, builder: Builder) -> Path:
    try:
        return python.fetch(environment, builder.debian, builder.progress)
    except HostError as error:
        raise Unavailable(f"{environment.name} cannot be fetched", [Finding(str(error))]) from None


@dataclass(frozen=True)
class Driver:
    """One of the programs in drivers/, with the Python that it runs in."""

    tool: str  # for messages
    program: steps.Content
    environment: Path

    @classmethod
    def of(cls, module: str, environment: Environment, builder: Builder) -> "Driver":
        program = steps.Content(DRIVERS / f"{module}.py")
        return cls(environment.name, program, fetch(environment, builder))

    def ask(
        self,
        request: object,
        kind: type[Value],
        *,
        cwd: Path,
        trust: Trust,
        read: Iterable[Path] = (),
    ) -> Value:
        """Return its answer. One that crashes or is silent has none, and raises Unavailable."""
        command: process.Command = [self.environment / "bin/python3", "-IB", self.program.path]
        shown, stdin = [self.environment, self.program.path, *read], state.dumps(request).encode()
        try:
            output = sandbox.run_script(command, cwd=cwd, trust=trust, stdin=stdin, read=shown)
        except process.CommandFailed as error:
            raise linters.failure(self.tool, error.returncode, error.stderr) from None
        # The tools, and a tree's extensions to them, may have printed something before it.
        if (answer := state.loads(output.rstrip().rpartition("\n")[2], kind)) is None:
            raise linters.failure(self.tool, 0, output)
        return answer


@contextmanager
def checked_out(builder: Builder, tree: Tree, base: Tree, rules: Sequence[str]) -> Iterator[Path]:
    """Yield a folder with all of a tree. The paths that begin as `rules` are the base's."""
    repo = tree.repo
    changed = [name for name in repo.changed_files(base.id, tree.id) if name.startswith((*rules,))]
    with repo.locked(builder.progress):
        restored = repo.with_files_of(tree.id, base.id, changed)
        builder.check_out(dataclasses.replace(tree, id=restored))
        yield repo.checkout


def has(tree: Tree, *paths: str) -> str | None:
    """Return the first of some paths that a tree has."""
    entries = tree.repo.entries(tree.id, paths)
    return next((path for path in paths if path in entries), None)


def on_all_cores(
    work: Callable[[Item], Value], items: Iterable[Item], builder: Builder
) -> list[Value]:
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(min(builder.jobs or cores, cores)) as pool:
        try:
            return list(pool.map(work, items))
        except KeyboardInterrupt:
            process.end_children()
            raise
