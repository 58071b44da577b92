"""The cache's git repository for one source, and its one checkout."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, process
from patchbed.errors import HostError
from patchbed.progress import Progress

# Speed over durability: all of it can be made again. Nothing may prune our unreferenced trees.
CONFIG = ["-c", "core.compression=1", "-c", "core.fsync=none", "-c", "gc.auto=0"]

# What `git rebase --exec` and hooks export, which would point git at the wrong repository.
REPO_VARIABLES = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|.*OBJECT_DIRECTOR.*)")

DAMAGE = re.compile(
    r"^(fatal|error): .*(loose object .* is corrupt|object file .* is empty|index file corrupt"
    r"|index file smaller than expected|not a git repository|not a tree object"
    r"|unable to read sha1 file|far too short to be a packfile|does not match index)",
    re.MULTILINE,
)


def user_environment() -> dict[str, str]:
    """For git commands that need the user's own credentials, proxies and trusted folders."""
    kept = {name: value for name, value in os.environ.items() if not REPO_VARIABLES.fullmatch(name)}
    return {**kept, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}


def user_identity() -> str:
    """The user's name and address, as a trailer has them."""
    name, email = (
        process.run(["git", "config", f"--default={default}", key]).strip()
        for key, default in (("user.name", "YOUR NAME"), ("user.email", "YOUR ADDRESS"))
    )
    return f"{name} <{email}>"


@dataclass(frozen=True)
class Repo:
    path: Path

    @classmethod
    def named(cls, *identity: object) -> "Repo":
        repo = cls(cache.root() / "sources" / cache.digest(*identity))
        if repo._damaged():
            with cache.locked(repo.path):
                if repo._damaged():
                    shutil.rmtree(repo.path / "notes")
                    shutil.rmtree(repo.path)
        cache.hold(repo.path)
        return repo

    def _damaged(self) -> bool:
        incomplete = not (self.git_dir.exists() and self.checkout.exists())
        return bool(self.recall("damaged")) or (incomplete and (self.path / "notes").exists())

    @property
    def git_dir(self) -> Path:
        return self.path / "git"

    @property
    def checkout(self) -> Path:
        return self.path / "linux"

    @contextmanager
    def locked(self, progress: Progress) -> Iterator[None]:
        with cache.locked(self.path, progress):
            self.checkout.mkdir(parents=True, exist_ok=True)
            cache.hold(self.path)
            for stale in self.git_dir.glob("*.lock"):  # Left by a git that was killed.
                stale.unlink()
            if not (self.git_dir / "HEAD").exists():
                self.git("init", "--quiet", "--template=")
            yield

    def git(
        self,
        *arguments: str | Path,
        stdin: bytes = b"",
        index: str = "index",
        work_tree: Path | None = None,
        as_user: bool = False,
        env: Mapping[str, str] = {},
        strip: bool = True,
    ) -> str:
        """Run git. Unless as_user, the user's configuration has no say in the result."""
        work_tree = work_tree or self.checkout
        env = {
            **user_environment(),
            **env,
            "GIT_DIR": str(self.git_dir),
            "GIT_WORK_TREE": str(work_tree),
            "GIT_INDEX_FILE": str(self.git_dir / index),
        }
        if not as_user:
            env = {**env, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command: process.Command = ["git", *CONFIG, *arguments]
        try:
            output = process.run(command, stdin=stdin, cwd=work_tree, env=env)
        except process.CommandFailed as error:
            if as_user or not (found := DAMAGE.search(error.stderr)):
                raise
            self.remember("damaged", found[0])
            raise HostError(
                f"{self.path} is damaged ({found[2]}). The next build makes it anew."
            ) from None
        return output.rstrip("\n") if strip else output

    def read(self, tree: str, path: str) -> str:
        """A file of a tree or commit, or nothing if it has none."""
        if not self.git("ls-tree", tree, "--", f":(literal){path}"):
            return ""
        return self.git("cat-file", "blob", f"{tree}:{path}", strip=False)

    def list_files(self, tree: str, *, recursive: bool = True) -> list[str]:
        options = ["-r"] if recursive else []
        return self.git("ls-tree", "-z", "--name-only", *options, tree).split("\0")[:-1]

    def entries(self, tree: str, paths: Iterable[str]) -> dict[str, str]:
        """Those of the paths that the tree has, each with its mode and the id of its content."""
        literal = (f":(literal){path}" for path in paths)
        rows = self.git("ls-tree", "-z", tree, "--", *literal).split("\0")[:-1]
        return {path: content for content, path in (row.split("\t", 1) for row in rows)}

    def extract(self, tree: str, paths: Sequence[str], folder: Path) -> None:
        """Write some files and folders of a tree into a folder."""
        if paths:
            archive, literal = folder / ".tar", (f":(literal){path}" for path in paths)
            self.git("archive", f"--output={archive}", tree, "--", *literal)
            process.run(["tar", "-xf", archive, "--no-same-owner"], cwd=folder)
            archive.unlink()

    def changed_files(self, old: str, new: str, *, deleted: bool = True) -> list[str]:
        options = [] if deleted else ["--diff-filter=d"]
        return self.git("diff-tree", "-r", "-z", "--name-only", *options, old, new).split("\0")[:-1]

    def diff(self, old: str, new: str) -> bytes:
        """A patch from one tree to another, binary files included."""
        return os.fsencode(self.git("diff-tree", "--patch", "--binary", old, new, strip=False))

    def with_file(self, tree: str, path: str, text: str) -> str:
        """A tree like another, but for one file. This takes the scratch index."""
        blob = self.git("hash-object", "-w", "--stdin", stdin=os.fsencode(text))
        self.git("read-tree", tree, index="scratch")
        self.git("update-index", "--cacheinfo", "100644", blob, path, index="scratch")
        return self.git("write-tree", index="scratch")

    def check_out(self, tree: str) -> None:
        """Rewrite the files that differ and no others, so that make rebuilds what it must."""
        self.git("read-tree", "--reset", "-u", tree)

    def check_out_elsewhere(self, tree: str, folder: Path, *, index: Path) -> None:
        self.git("read-tree", "--reset", "-u", tree, index=str(index), work_tree=folder)

    def recall(self, name: str) -> str | None:
        """What was remembered under a name, such as the id of a tree."""
        note = self.path / "notes" / name
        return (note.read_text() or None) if note.exists() else None

    def remember(self, name: str, value: str) -> None:
        (self.path / "notes").mkdir(exist_ok=True)
        (self.path / "notes" / name).write_text(value)
