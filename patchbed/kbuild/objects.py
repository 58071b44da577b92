"""An object tree: where it lies, who may use it, and what must be deleted before it is used again.

Each target of a source has up to four kinds:

1. The user's own, in the checkout, where kbuild refers to the source by relative paths.
2. The seed, beside it. It has only ever held the one tree that a stranger's series goes onto.
3. The sandbox's, which starts as a copy of the seed, and is mounted in its place.
4. Those of a review's base, one for each of the latest configs. They are in the sandbox too, so
   that the options which one series needs never cost the seed its objects.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from patchbed import fingerprints, gate, state, steps
from patchbed.errors import BadInput
from patchbed.kbuild import ccache, cmd_files, outside
from patchbed.kbuild.incremental import last_link, recovery, untracked
from patchbed.kbuild.incremental.descent import Descent
from patchbed.kbuild.make import BuildFailed
from patchbed.kbuild.targets import Target
from patchbed.kconfig import fragments
from patchbed.kconfig.layers import Layers
from patchbed.sandbox import OBJECT_TREES
from patchbed.source.tree import Tree

CLOCK_LAG_NS = 50 * 10**6  # A file's time comes from a coarser clock than ours.
CONFIGS_KEPT = 3  # of a base, for each target


@dataclass
class Record:
    """What is known of an object tree. It is kept where the tree's code cannot write."""

    tools: str  # a digest of the toolchain
    pahole: str
    tree: str = ""  # the id of the last tree that was used in it
    tree_since: int = 0  # What was made in it since then was made from that tree.
    checkout: str = ""  # what Repo.last_checkout was at its last use
    holds: list[str] = field(default_factory=list)  # see ObjectTree.allowed
    headers: str = ""  # what ccache.hiding_headers() gave for that tree
    outside: dict[str, str] = field(default_factory=dict)  # the fingerprints of what it has read
    in_use_since: int = 0  # If it is not 0 before a use, the last one was cut short.
    descent: Descent | None = None
    made: str = ""  # the key of the last target that was built in it to the end


class ObjectTree:
    """The caller must hold the lock of the tree's repository."""

    def __init__(
        self,
        target: Target,
        tree: Tree,
        layers: Layers,
        *,
        pahole: str,
        shown: Collection[str] = (),
    ) -> None:
        """`shown` names the user's files that will be copied in, such as a module's."""
        self._target, self._tree, trust = target, tree, tree.trust
        self.key = steps.key(target.lenient())
        kinds = "whole" if layers.whole else "", "suite" if target.config.for_suite else ""
        words = OBJECT_TREES, target.arch.name, target.toolchain.name, target.config.profile
        own = "-".join(filter(None, [*words, target.variant, *kinds]))
        name = f"{own}-seed" if trust.exposed else own

        # Where kbuild sees it, and where it really is.
        self.path = tree.repo.checkout / (f"{own}-seed" if trust.sandboxed else name)
        if trust.confined:
            name = f"{own}-base-{self.key if target.boots else 'any'}"
        self.files = gate.Directory(
            tree.repo.lane_folder / "sandboxed" / name if trust.sandboxed else self.path
        )
        self.name = f"{name}-sandboxed" if trust.sandboxed else name

        # It may be used again only if it holds traces of nothing but these.
        self.allowed: set[str] = set()
        if trust.sandboxed or trust.exposed:
            self.allowed = {*trust.strangers, *trust.aliases, *shown}
        if trust.exposed or trust.confined:
            strings = (str(o) for o in layers.asked.values() if o.is_string and not o.shipped)
            self.allowed |= {tree.id, *target.toolchain.variables, *strings}

        self._empty = Record(steps.key(target.toolchain, target.toolchain.versions()), pahole)
        self._record_file = tree.repo.lane_folder / "object-trees" / f"{self.name}.json"
        self.record = state.load(self._record_file, Record) or replace(self._empty, tools="")
        self.last_descent: Descent | None = None  # what the last build showed, if still true

    @property
    def is_reusable(self) -> bool:
        """make notices another version of the compiler, but no other change of a tool."""
        same_tools = self.record.tools == self._empty.tools
        return same_tools and {*self.record.holds} <= self.allowed and self.files.root.is_dir()

    @property
    def is_made(self) -> bool:
        """Whether a copy of it would spare another build most of its work."""
        return self.is_reusable and self.record.made == self.key and not self.record.in_use_since

    def start_empty(self) -> None:
        self._drop_old_configs()
        self._record_file.unlink(missing_ok=True)
        if self._tree.trust.sandboxed:  # Each new series needs a new one, for each of its configs.
            gate.discard(self.files.root)
        gate.renew(self.files.root)
        self.record = replace(self._empty)

    def start_from(self, seed: "ObjectTree") -> None:
        self._record_file.unlink(missing_ok=True)
        gate.clone(seed.files.root, self.files.root)
        self.record = replace(seed.record, holds=[], descent=None, made="")
        time.sleep(CLOCK_LAG_NS / 10**9)  # So that the copies do not look like a make's work.

    @contextmanager
    def in_use(self, *, sees_checkouts: bool = False) -> Iterator[None]:
        """Delete what is stale, and record what the makes in this block read."""
        self.path.mkdir(exist_ok=True)
        self.last_descent = self._catch_up()
        is_same = self.record.tree == self._tree.id
        if is_same and not sees_checkouts:
            self._overlook_checkouts()
        began = time.time_ns()
        self.record = replace(
            self.record,
            pahole=self._empty.pahole,
            tree=self._tree.id,
            tree_since=self.record.tree_since if is_same else began,
            checkout=self._tree.repo.last_checkout,
            holds=sorted(self.allowed),
            in_use_since=began,
            descent=None,
            made=self.key if is_same and self.record.made == self.key else "",
        )
        state.save(self._record_file, self.record)
        try:
            yield
        except (BuildFailed, BadInput):  # make has ended by itself.
            self._finish(began)
            raise
        self._finish(began)

    def _drop_old_configs(self) -> None:
        if not self._tree.trust.confined:
            return
        records = self._record_file.parent.glob(f"{self.files.root.name.rpartition('-')[0]}-*")
        newest = sorted(records, key=lambda path: path.stat().st_mtime, reverse=True)
        for record in newest[CONFIGS_KEPT - 1 :]:
            record.unlink()
            gate.discard(self.files.root.with_name(record.name.removesuffix("-sandboxed.json")))

    def _overlook_checkouts(self) -> None:
        """Keep make from compiling for files that were only checked out again, after others."""
        trust, record = self._tree.trust, self.record
        since = 1 if trust.exposed or trust.confined else record.tree_since  # A base has one tree.
        if since and record.checkout != self._tree.repo.last_checkout:
            times = gate.retime(self.files.root, since=since)
            last_link.follow_times(self.files, times)
            time.sleep(CLOCK_LAG_NS / 10**9)

    def _catch_up(self) -> Descent | None:
        record, tree = self.record, self._tree
        changes = tree.repo.differences(record.tree, tree.id) if record.tree else []
        try:
            stale = untracked.affected(self.files, self.path, tree, changes) | self._stale()
        except (untracked.Everything, gate.Refused):
            self.start_empty()
        else:
            cmd_files.remove(self.files, *stale)
            record.descent = None if stale or record.in_use_since else record.descent
        if not self.record.headers or any(c.added or c.deleted for c in changes):
            self.record.headers = ccache.hiding_headers(tree)
        return self.record.descent

    def _stale(self) -> set[str]:
        """Return the files that are stale whichever tree comes next."""
        record, stale = self.record, set[str]()
        if record.pahole != self._empty.pahole:
            stale.update(untracked.with_btf(self.files), ["first", "trial"])
        now = outside.fingerprinted(record.outside)
        changed = {name for name in now if now[name] != record.outside[name]}
        if record.in_use_since:
            since = record.in_use_since - CLOCK_LAG_NS
            stale.update(recovery.unfinished(self.files, since=since))
            unrecorded = self._read(since) - record.outside.keys()
            now |= outside.fingerprinted(unrecorded, read_since=record.in_use_since)
            changed |= {name for name in unrecorded if now[name] == fingerprints.UNSTEADY}
        record.outside = {name: now[name] for name in now if name not in changed}
        paths = {name.removesuffix(fingerprints.HEADERS) for name in changed}
        return stale | untracked.using(self.files, paths)

    def _finish(self, began: int) -> None:
        read = self._read(began - CLOCK_LAG_NS) | self.record.outside.keys()
        self.record.outside = outside.fingerprinted(read, read_since=began)
        self.record.in_use_since = 0
        state.save(self._record_file, self.record)
        steps.has_read(self.record.outside)

    def _read(self, since: int) -> set[str]:
        """Return the files outside the tree that the makes since then have read."""
        files, trust = self.files, self._tree.trust
        config = fragments.values_in(files.text(".config") if files.is_file(".config") else "")
        named = outside.named_in(config, self._target.toolchain.variables, trust)
        return named | outside.read_by(cmd_files.read_all(files, since=since), self.path, trust)
