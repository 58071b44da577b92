"""A tree's bindings as dtschema processes them, and validating blobs against those."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import state, steps
from patchbed.kbuild.builder import Builder
from patchbed.kconfig.reach import PLAIN_PATH
from patchbed.reviews import linters
from patchbed.reviews.files import toolbox
from patchbed.reviews.files.toolbox import Driver
from patchbed.reviews.obstacles import Unavailable
from patchbed.source import search
from patchbed.source.tree import Tree
from patchbed.steps import Unkeyed

FOLDER = "Documentation/devicetree/bindings"
MAKEFILE = f"{FOLDER}/Makefile"
# Processing all bindings takes a minute. They are cached in parts, of which a patch changes few.
SHARDS = 32


@dataclass(frozen=True)
class Job:
    """A blob to validate."""

    name: str
    blob: str  # in base64
    unlike: str = ""  # another blob. The nodes that it has too are left out.
    limit: tuple[str, ...] = ()  # Only the schemas that have one of these in their $id are applied.


@dataclass(frozen=True)
class Complaint:
    text: str
    node: str
    rule: str  # the property and the keyword of the schema, which stay the same as values change
    names: tuple[str, ...]  # If it lists properties, each of those is a fault of its own.

    @property
    def faults(self) -> set[tuple[str, str, str]]:
        return {(self.node, self.rule, name) for name in self.names or [""]}


def is_binding(file: str) -> bool:
    is_plain = bool(PLAIN_PATH.fullmatch(file))
    return file.startswith(f"{FOLDER}/") and file.endswith(".yaml") and is_plain


def not_before(old: Iterable[Complaint], now: Sequence[Complaint]) -> list[Complaint]:
    """Return the new complaints. A node that is renamed or moved takes its old ones along."""
    before = {fault for one in old for fault in one.faults}
    moved = {fault[1:] for fault in before.difference(*(one.faults for one in now))}
    return [one for one in now if any(fault[1:] not in moved for fault in one.faults - before)]


def validate(
    jobs: Sequence[Job], tree: Tree, base: Tree, builder: Builder
) -> list[list[Complaint]]:
    """Return the complaints about each job's blob, by the bindings of a tree."""
    if not jobs:
        return []
    schema, driver = _processed(tree, base, builder), _driver(builder)

    def one(job: Job) -> list[Complaint]:
        entry = _validated(driver, schema, job, Unkeyed(tree))
        return state.read(entry / "complaints", list[Complaint])

    with builder.progress.step("validating device trees", often_quick=True):
        return toolbox.on_all_cores(one, jobs, builder)


def conflicts(tree: Tree, base: Tree, builder: Builder) -> list[str]:
    """Return what only shows among all bindings, such as a property with no type anywhere."""
    return state.read(_processed(tree, base, builder) / "conflicts", list[str])


def _driver(builder: Builder) -> Driver:
    return Driver.of("dt_schemas", toolbox.DTSCHEMA, builder)


def _processed(tree: Tree, base: Tree, builder: Builder) -> Path:
    _require_new_enough(base)
    driver, shards = _driver(builder), defaultdict[int, dict[str, str]](dict)
    for file, blob in search.blobs(tree, FOLDER).items():
        if is_binding(file) and blob.mode.startswith("100"):
            shards[zlib.crc32(file.encode()) % SHARDS][file] = blob.id

    def process(number: int) -> Path:
        return _shard(driver, shards[number], Unkeyed(tree))

    with builder.progress.step("processing the device tree bindings", often_quick=True):
        parts = toolbox.on_all_cores(process, sorted(shards), builder)
        return _merged(driver, parts, Unkeyed(tree))


def _require_new_enough(base: Tree) -> None:
    asked = re.search(r"MIN_VERSION = ([\d.]+)", base.repo.read(base.id, MAKEFILE))
    versions = (asked[1] if asked else "0", toolbox.DTSCHEMA_VERSION)
    least, ours = ([*map(int, re.findall(r"\d+", version))] for version in versions)
    if ours < least:
        raise Unavailable("the base needs dtschema {}, and patchbed has {}".format(*versions))


# These three run none of a tree's code, and see only what is in their keys. So any tree will do.


@steps.cached("checks")
def _shard(entry: Path, driver: Driver, files: dict[str, str], example: Unkeyed[Tree]) -> None:
    with linters.extracted(tree := example.value, list(files)) as folder:
        answer = driver.ask({"process": list(files)}, str, cwd=folder, trust=tree.trust)
    (entry / "schemas.json").write_text(answer)


@steps.cached("checks")
def _merged(entry: Path, driver: Driver, parts: list[Path], example: Unkeyed[Tree]) -> None:
    request, kind = {"merge": [part / "schemas.json" for part in parts]}, tuple[str, list[str]]
    trust = example.value.trust
    schema, found = driver.ask(request, kind, cwd=Path("/usr"), trust=trust, read=parts)
    (entry / "schema.json").write_text(schema)
    state.save(entry / "conflicts", found)


@steps.cached("checks")
def _validated(entry: Path, driver: Driver, schema: Path, job: Job, example: Unkeyed[Tree]) -> None:
    request, trust = {"validate": job}, example.value.trust
    state.save(entry / "complaints", driver.ask(request, list[Complaint], cwd=schema, trust=trust))
