"""Turning a tarball, a folder or a git ref into a tree. The original is only ever read."""

import dataclasses
import os
import re
import shutil
import time
from pathlib import Path

from patchbed import process
from patchbed.errors import BadInput, HostError
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source.repo import Repo, user_environment
from patchbed.source.tree import Tree

LANDMARKS = ("Makefile", "Kconfig", "Kbuild", "arch")
URL = re.compile(r"[a-z][a-z+]*://|[\w.@-]+:(?!$)")

# These outrank a tree's .gitignore files, and the last match wins.
EXCLUDES = (
    # Debian's source ignores its whole top level.
    "!/[a-z]*/",
    "!/[A-Z]*",
    # What a build in place leaves, and makes kbuild refuse O=.
    "/[A-Z]*.*",
    "/.config",
    "/include/config/",
    "/include/generated/",
    "/arch/*/include/generated/",
)


def from_tarball(tarball: Path, progress: Progress) -> Tree:
    stat = tarball.stat()
    repo = Repo.named(str(tarball), stat.st_size, stat.st_mtime_ns)
    if not (tree := repo.recall("tarball")):
        with repo.locked(progress):
            tree = repo.recall("tarball") or _unpack(tarball, repo, progress)
    return _kernel_tree(repo, tree, str(tarball))


def from_user(source: str, ref: str, progress: Progress) -> Tree:
    """A folder as it stands or at a ref, or a ref of a remote repository."""
    path = Path(source).expanduser().resolve()
    if not path.exists() and URL.match(source):
        return _fetch(source, ref or "HEAD", f"{source} {ref}".strip(), progress)
    if not path.is_dir():
        raise BadInput(f"--source {source} is neither a folder nor a git URL")
    if ref:
        return _fetch(str(path), resolve(path, ref), f"{path} {ref}", progress)
    _require_landmarks(str(path), [entry.name for entry in path.iterdir()])
    return _snapshot(path, progress)


def _unpack(tarball: Path, repo: Repo, progress: Progress) -> str:
    progress.say(f"unpacking {tarball}")
    shutil.rmtree(repo.checkout)
    repo.checkout.mkdir()
    options = ["--strip-components=1", "--no-same-owner", "--use-compress-program=xz -T0"]
    process.run(["tar", "-xf", tarball.resolve(), *options], cwd=repo.checkout)
    repo.git("add", "--force", "--all")
    tree = repo.git("write-tree")
    repo.remember("tarball", tree)
    return tree


def _snapshot(path: Path, progress: Progress) -> Tree:
    """Record the folder's files through an index of our own, which knows what changed since."""
    repo = Repo.named(str(path))
    with repo.locked(progress):
        if not (repo.git_dir / "snapshot").exists():
            progress.say(f"reading {path}")

        def git(*arguments: str, stdin: bytes = b"") -> str:
            return repo.git(*arguments, stdin=stdin, index="snapshot", work_tree=path)

        excludes = ["--exclude-per-directory=.gitignore", *(f"--exclude={e}" for e in EXCLUDES)]
        names = git("ls-files", "-z", "--cached", "--others", *excludes)
        if (path / ".git").exists():  # Its owner may track files that it ignores.
            names += ask(path, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")

        # git compares whole seconds, so it misses a second edit that puts the old mtime back.
        since, now = int(repo.recall("snapshot-time") or 0), int(time.time()) - 1
        recent = [name for name in names.split("\0")[:-1] if _changed(f"{path}/{name}") >= since]
        for option, files in ("--force-remove", "\0".join(recent)), ("--remove", names):
            options = "--add", "--replace", option, "-z", "--stdin"
            git("update-index", *options, stdin=os.fsencode(files))
        repo.remember("snapshot-time", str(now))
        return _kernel_tree(repo, git("write-tree"), str(path))


def _changed(file: str) -> float:
    try:
        return os.lstat(file).st_ctime
    except (FileNotFoundError, NotADirectoryError):
        return -1


def resolve(path: Path, ref: str) -> str:
    if not (path / ".git").exists() and not (path / "HEAD").exists():
        raise BadInput(f"--ref needs a git repository, and {path} is none")
    try:
        return ask(path, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except CommandFailed as error:
        raise BadInput(f"{path} has no commit {ref!r}: {error.stderr}") from None


def ask(path: Path, *arguments: str) -> str:
    return process.run(["git", "-C", path, *arguments], env=user_environment())


def _fetch(url: str, ref: str, origin: str, progress: Progress) -> Tree:
    repo = Repo.named(url)
    commit = ref
    if not (re.fullmatch(r"[0-9a-f]{40}", ref) and (tree := repo.recall(ref))):
        with repo.locked(progress):
            progress.say(f"fetching {origin}")
            try:
                repo.git("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref, as_user=True)
            except CommandFailed as error:
                wrong = re.search(
                    "remote ref|not our ref|refspec|not found|not appear", error.stderr
                )
                kind = BadInput if wrong else HostError
                raise kind(f"cannot fetch {origin}\n{error.stderr}") from None
            commit, tree = repo.git("rev-parse", "FETCH_HEAD^{commit}", "FETCH_HEAD^{tree}").split()
            repo.git("update-ref", "refs/fetched", commit)  # So the next fetch brings less.
            repo.remember(commit, tree)
    return dataclasses.replace(_kernel_tree(repo, tree, origin), commit=commit)


def _kernel_tree(repo: Repo, tree: str, origin: str) -> Tree:
    _require_landmarks(origin, repo.git("ls-tree", "--name-only", tree).splitlines())
    makefile = repo.git("cat-file", "blob", f"{tree}:Makefile")
    version = re.search(r"^VERSION *= *(\d+)\s+PATCHLEVEL *= *(\d+)", makefile, re.MULTILINE)
    if not version:
        raise BadInput(f"{origin} is not a kernel tree: its Makefile sets no VERSION")
    return Tree(repo, tree, origin, base=f"{version[1]}.{version[2]}")


def _require_landmarks(origin: str, names: list[str]) -> None:
    if missing := [name for name in LANDMARKS if name not in names]:
        raise BadInput(f"{origin} is not a kernel tree: it has no {', '.join(missing)}")
