"""The cache's git repository for one source, and its checkouts."""

import functools
import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, gate, process
from patchbed.errors import HostError
from patchbed.progress import Progress
from patchbed.source.envelope import Person

# Speed over durability: all of it can be made again. Nothing may prune our unreferenced trees.
CONFIG = ["-c", "core.compression=1", "-c", "core.fsync=none", "-c", "gc.auto=0"]
UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# As Linux has them, whatever this git's or the user's defaults are.
FORMATS = {"GIT_DEFAULT_HASH": "sha1", "GIT_DEFAULT_REF_FORMAT": "files"}
UNCONFIGURED |= FORMATS

FORMAT = 2  # Raise it when a repository that an earlier release made can no longer be trusted.

# As info/attributes, this outranks a tree's .gitattributes: no byte changes on its way in or out.
VERBATIM = "* !text !crlf !eol !ident !filter !working-tree-encoding !export-ignore !export-subst\n"
# git reads .gitattributes from the checkout, which may hold any tree. Diffs must not depend on it.
PLAIN_DIFFS = "* !diff !merge !whitespace\n*.[ch] diff=cpp\n"

REVIEWS = "review"  # a lane
OBJECT_TREES = "/.obj*"  # Builds keep them in the checkout.
ABSENT, LINK, FOLDER, SUBMODULE = "000000", "120000", "040000", "160000"  # git's modes
MOST_PACKS = 16  # git looks for an object in one pack after another.
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

# What `git rebase --exec` and hooks export, which would point git at the wrong repository.
REPO_VARIABLES = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|.*OBJECT_DIRECTOR.*)")

DAMAGE = re.compile(
    r"^(fatal|error): .*(loose object .* is corrupt|object file .* is empty|index file corrupt"
    r"|index file smaller than expected|not a git repository|not a tree object"
    r"|unable to read sha1 file|far too short to be a packfile|does not match index"
    r"|idx is too small|Tree not found|Can't load tree)",
    re.MULTILINE,
)


def user_environment() -> dict[str, str]:
    """For git commands that need the user's own credentials, proxies and trusted folders."""
    kept = {name: value for name, value in os.environ.items() if not REPO_VARIABLES.fullmatch(name)}
    return {**kept, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}


def ask(path: Path, *arguments: str, stdin: bytes = b"") -> str:
    """Run a git command in a repository of the user's. It must change no ref, index or file."""
    command: process.Command = ["git", "-C", path, "-c", "core.fsmonitor=", *arguments]
    return process.run(command, stdin=stdin, env=user_environment(), may_prompt=True)


def borrowing(objects: Path) -> dict[str, str]:
    """The environment in which one command can also read another repository's objects."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", str(objects))
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}


def quoted(path: str | Path) -> str:
    """Write a path for git as a C string, which may hold any byte."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def git_path(clone: Path, name: str) -> Path:
    """Where a repository of the user's has a file of .git/, which in a worktree is elsewhere."""
    return clone / ask(clone, "rev-parse", "--git-path", name).removesuffix("\n")


def user_identity() -> Person:
    name, address = (
        ask(Path.cwd(), "config", f"--default={default}", key).strip()
        for key, default in (("user.name", "YOUR NAME"), ("user.email", "YOUR ADDRESS"))
    )
    return Person(name, address)


@dataclass(frozen=True)
class Change:
    """How one file differs between two trees."""

    path: str
    old_mode: str
    new_mode: str

    @property
    def added(self) -> bool:
        return self.old_mode == ABSENT

    @property
    def deleted(self) -> bool:
        return self.new_mode == ABSENT

    @property
    def is_link(self) -> bool:
        return LINK in (self.old_mode, self.new_mode)


@dataclass(frozen=True)
class Match:
    """The first place in a file at which a search has found some text."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Repo:
    """Its lanes share git's objects. Each has its own checkout, object trees, indexes and lock."""

    path: Path
    lane: str = ""  # The one with no name is for the user's own builds.

    @classmethod
    def named(cls, *identity: object) -> "Repo":
        repo = cls(cache.root() / "sources" / cache.digest(FORMAT, *identity))
        if repo._damaged():
            with cache.locked(repo.path):
                if repo._damaged():
                    shutil.rmtree(repo.path / "notes")
                    gate.delete(repo.path)
        cache.hold(repo.path)
        return repo

    def _damaged(self) -> bool:
        incomplete = not (self.git_dir.exists() and self.checkout.exists())
        return bool(self.recall("damaged")) or (incomplete and (self.path / "notes").exists())

    @property
    def git_dir(self) -> Path:
        return self.path / "git"

    @property
    def objects(self) -> Path:
        return self.git_dir / "objects"

    @property
    def lane_folder(self) -> Path:
        return self.path / self.lane

    @property
    def checkout(self) -> Path:
        return self.lane_folder / "linux"

    @property
    def _indexes(self) -> Path:
        return self.lane_folder if self.lane else self.git_dir

    def in_lane(self, lane: str) -> "Repo":
        (repo := Repo(self.path, lane)).checkout.mkdir(parents=True, exist_ok=True)
        return repo

    @contextmanager
    def locked(self, progress: Progress) -> Iterator[None]:
        with cache.locked(self.lane_folder, progress):
            self.checkout.mkdir(parents=True, exist_ok=True)
            cache.hold(self.path)
            for stale in self._indexes.glob("*.lock"):  # Left by a git that was killed.
                stale.unlink()
            if not (self.git_dir / "HEAD").exists():
                self.git("init", "--quiet", "--template=")
            self.set_attributes(VERBATIM + PLAIN_DIFFS)
            yield

    def create(self, progress: Progress) -> None:
        """Enough for adding objects, which needs no lock and so need not wait for a build."""
        if not (self.git_dir / "info/attributes").exists():
            with self.locked(progress):
                pass

    def set_attributes(self, rules: str) -> None:
        file = self.git_dir / "info/attributes"
        if not file.exists() or file.read_text() != rules:
            file.parent.mkdir(exist_ok=True)
            file.write_text(rules)

    def git(
        self,
        *arguments: str | Path,
        stdin: bytes = b"",
        index: str | Path = "index",
        work_tree: Path | None = None,
        as_user: bool = False,
        env: Mapping[str, str] = {},
        strip: bool = True,
    ) -> str:
        """Run git. Unless as_user, the user's configuration has no say in the result."""
        work_tree = work_tree or self.checkout
        env = {
            **(user_environment() if as_user else process.environment() | UNCONFIGURED),
            **FORMATS,
            **env,
            "GIT_DIR": str(self.git_dir),
            "GIT_WORK_TREE": str(work_tree),
            "GIT_INDEX_FILE": str(self._indexes / index),
        }
        command: process.Command = ["git", *CONFIG, *arguments]
        try:
            output = process.run(command, stdin=stdin, cwd=work_tree, env=env, may_prompt=as_user)
        except process.CommandFailed as error:
            if as_user or not (found := DAMAGE.search(error.stderr)):
                raise
            raise self._report_damage(found[2]) from None
        return output.rstrip("\n") if strip else output

    def _report_damage(self, cause: str) -> HostError:
        self.remember("damaged", cause)
        return HostError(f"{self.path} is damaged ({cause}). The next build makes it anew.")

    def blobs(self, ids: Iterable[str]) -> Iterator[str]:
        if wanted := "".join(f"{id}\n" for id in ids).encode():
            batch = self.git("cat-file", "--batch=%(objectsize)", stdin=wanted, strip=False)
            output = io.BytesIO(os.fsencode(batch))
            while size := output.readline().strip():
                if not size.isdigit():
                    raise self._report_damage(f"object {size.decode()}")
                yield os.fsdecode(output.read(int(size) + 1)[:-1])

    def read(self, tree: str, path: str) -> str:
        """A file of a tree or commit, given by its id, or nothing if it has none."""
        return _read(self, tree, path)

    def list_files(self, tree: str, *, recursive: bool = True) -> list[str]:
        options = ["-r"] if recursive else []
        return self.git("ls-tree", "-z", "--name-only", *options, tree).split("\0")[:-1]

    def files_with(self, tree: str, pattern: str, *globs: str) -> list[str]:
        """Those of the files that match a glob in which an extended regular expression is found."""
        with suppress(process.CommandFailed):  # There is none.
            paths = (f":(glob){glob}" for glob in globs)
            rows = self.git("grep", "-lzE", "-e", pattern, tree, "--", *paths)
            return [row.removeprefix(f"{tree}:") for row in rows.split("\0")[:-1]]
        return []

    def entries(self, tree: str, paths: Iterable[str]) -> dict[str, str]:
        """Those of the paths that the tree has, each with its mode and the id of its content."""
        literal = (f":(literal){path}" for path in paths)
        rows = self.git("ls-tree", "-z", tree, "--", *literal).split("\0")[:-1]
        fields = (re.split("[ \t]", row, maxsplit=3) for row in rows)
        return {path: f"{mode} {id}" for mode, _, id, path in fields}

    def extract(self, tree: str, paths: Sequence[str], folder: Path) -> None:
        """Write some files and folders of a tree into a folder."""
        if paths:
            self.set_attributes(VERBATIM + PLAIN_DIFFS)
            literal = (f":(literal){path}" for path in paths)
            with tempfile.NamedTemporaryFile(dir=self.path) as archive:
                self.git("archive", "--format=tar", "-o", archive.name, tree, "--", *literal)
                process.run(["tar", "-xf", archive.name, "--no-same-owner"], cwd=folder)

    def changed_files(self, old: str, new: str, *, deleted: bool = True) -> list[str]:
        return [one.path for one in self.differences(old, new) if deleted or not one.deleted]

    def differences(self, old: str, new: str) -> list[Change]:
        """Both must be given by their ids."""
        fields = _differences(self, old, new).split("\0")[:-1]
        rows = zip(fields[::2], fields[1::2], strict=True)
        return [Change(path, modes[1:7], modes[8:14]) for modes, path in rows]

    def diff(self, old: str, new: str) -> bytes:
        """A patch from one tree to another, binary files included."""
        return os.fsencode(self.git("diff-tree", "--patch", "--binary", old, new, strip=False))

    def add_all(self) -> None:
        """Put the whole checkout into an empty index. `git add` would use only one core.

        One git fills the index, while one for each core compresses its share into a pack.
        """
        names = self.git("ls-files", "-z", "--others").split("\0")[:-1]
        cores = min(len(os.sched_getaffinity(0)), MOST_PACKS)

        def update(index: str | Path, rows: Iterable[str], *options: str) -> None:
            stdin = os.fsencode("\0".join(rows))
            self.git("update-index", "-z", *options, stdin=stdin, index=index)

        def pack(share: list[str], index: Path) -> None:
            """Not by update-index, which before git 2.37 makes a pack of each file."""
            update(index, (f"100644 {EMPTY_BLOB}\t{name}" for name in share), "--index-info")
            self.git("-c", "core.bigFileThreshold=0", "add", "--update", index=index)

        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
            packs = [pool.submit(pack, names[n::cores], Path(folder, str(n))) for n in range(cores)]
            try:
                update("index", names, "--add", "--info-only", "--stdin")
                for one in packs:
                    one.result()
            except KeyboardInterrupt:
                process.end_children()
                raise
        self.git("add", "--force", "--all")  # It refuses names that update-index passes over.

    def delete_partial_packs(self) -> None:
        """Those left by a git that was killed. The caller must hold the lock."""
        for partial in self.objects.glob("pack/tmp_*"):
            partial.unlink()

    def with_file(self, tree: str, path: str, text: str) -> str:
        """A copy of a tree with one file replaced. This uses the scratch index."""
        blob = self.git("hash-object", "-w", "--stdin", stdin=os.fsencode(text))
        self.git("read-tree", tree, index="scratch")
        self.git("update-index", "--add", "--cacheinfo", "100644", blob, path, index="scratch")
        return self.git("write-tree", index="scratch")

    def with_files_of(self, tree: str, other: str, paths: Sequence[str]) -> str:
        """A copy of a tree, with some files as another has them or lacks them."""
        entries = self.entries(other, paths) if paths else {}
        rows = [f"{entry}\t{path}" for path, entry in entries.items()]
        return self.edited(tree, removed=paths, rows=rows)

    def edited(
        self,
        tree: str,
        *,
        removed: Sequence[str] = (),
        rows: Sequence[str] = (),
        folders: Mapping[str, str] = {},
    ) -> str:
        """A tree without some paths, with rows of `update-index --index-info`, and other trees."""
        rows = [*(f"0 {'0' * 40}\t{path}" for path in (*removed, *folders)), *rows]
        if not rows:
            return tree
        with tempfile.TemporaryDirectory() as scratch:
            index, stdin = Path(scratch, "index"), os.fsencode("\0".join(rows))
            self.git("read-tree", tree, index=index)
            self.git("update-index", "-z", "--index-info", stdin=stdin, index=index)
            for path, subtree in folders.items():
                self.git("read-tree", f"--prefix={path}/", subtree, index=index)
            return self.git("write-tree", index=index)

    def check_out(self, tree: str) -> None:
        """Rewrite the files that differ and no others, so that make rebuilds what it must."""
        index_is_right = self.checked_out
        self.begin_checkout(tree)
        if not index_is_right:  # The last checkout was cut short, and may have left any file.
            self.git("read-tree", tree)
            self.git("clean", "-ffdxq", f"--exclude={OBJECT_TREES}")
            self.git("update-index", "-q", "--refresh")
        self.git("read-tree", "--reset", "-u", tree)
        self.end_checkout(tree)

    @property
    def checked_out(self) -> str:
        """The id of the tree in the checkout and its index, unless a checkout has not ended."""
        return self.recall(self._of_lane("checked-out")) or ""

    def begin_checkout(self, tree: str) -> None:
        is_another = self.checked_out != tree
        self.remember(self._of_lane("checked-out"), "")
        if is_another:
            self.remember(self._of_lane("last-checkout"), secrets.token_hex(8))

    def end_checkout(self, tree: str) -> None:
        self.remember(self._of_lane("checked-out"), tree)

    @property
    def last_checkout(self) -> str:
        """A name that is new whenever the checkout has held another tree."""
        return self.recall(self._of_lane("last-checkout")) or ""

    def search(self, pattern: str, globs: Sequence[str]) -> list[Match]:
        """Find a Perl regular expression in the checkout, which is much faster than in a tree."""
        try:
            found = self.git("grep", "-IPnoz", "-e", pattern, "--", *(f":(glob){g}" for g in globs))
        except process.CommandFailed as error:
            if error.returncode != 1:  # the status for no match
                raise
            return []
        rows = re.findall(r"([^\0\n]*)\0(\d+)\0(.*)", found)
        first = {(file, text): int(line) for file, line, text in reversed(rows)}
        return [Match(file, line, text) for (file, text), line in reversed(first.items())]

    def check_out_elsewhere(self, tree: str, folder: Path, *, index: Path) -> None:
        self.git("read-tree", "--reset", "-u", tree, index=index, work_tree=folder)

    def recall(self, name: str) -> str | None:
        """What was remembered under a name, such as the id of a tree."""
        note = self.path / "notes" / name
        return (note.read_text() or None) if note.exists() else None

    def remember(self, name: str, value: str) -> None:
        (self.path / "notes").mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self.path / "notes", delete=False) as partial:
            partial.write(value)
        Path(partial.name).replace(self.path / "notes" / name)  # Readers take no lock.

    def _of_lane(self, note: str) -> str:
        return f"{note}-{self.lane}" if self.lane else note


@functools.lru_cache(maxsize=64)  # Each check of a review reads the changed files.
def _read(repo: Repo, tree: str, path: str) -> str:
    if not repo.git("ls-tree", tree, "--", f":(literal){path}"):
        return ""
    return repo.git("cat-file", "blob", f"{tree}:{path}", strip=False)


@functools.lru_cache(maxsize=4)  # Several steps of a build ask what an edit has changed.
def _differences(repo: Repo, old: str, new: str) -> str:
    return repo.git("diff-tree", "-r", "-z", "--raw", old, new)
