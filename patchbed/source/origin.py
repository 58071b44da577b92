"""Turning a tarball, a folder or a git ref into a tree. The original is only ever read."""

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchbed import cache, process
from patchbed.errors import BadInput, HostError
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.source import clone, links, snapshot
from patchbed.source.bases.names import version_of
from patchbed.source.repo import Repo, ask
from patchbed.source.tree import Tree
from patchbed.trust import Sandboxing, Trust
from patchbed.workspace import KERNEL_LANDMARKS

URL = re.compile(r"[a-z][a-z+]*://|[\w.@-]+:(?!$)")


def identity_of(tarball: Path) -> tuple[str, int, int]:
    """What names a tarball's repository."""
    stat = tarball.stat()
    return str(tarball), stat.st_size, stat.st_mtime_ns


def from_tarball(tarball: Path, progress: Progress, sandboxing: Sandboxing) -> Tree:
    repo = Repo.named(*identity_of(tarball))
    if not (tree := repo.recall("tarball")):
        with repo.locked(progress):
            tree = repo.recall("tarball") or _unpack(tarball, repo, progress)
    return _tarball_tree(repo, tree, tarball, sandboxing)


def from_unpacked(repo: Repo, tarball: Path, sandboxing: Sandboxing) -> Tree | None:
    """What from_tarball() gave, if the cache still has it. The tarball need not exist."""
    tree = repo.recall("tarball")
    return _tarball_tree(repo, tree, tarball, sandboxing) if tree else None


def _tarball_tree(repo: Repo, tree: str, tarball: Path, sandboxing: Sandboxing) -> Tree:
    # Relative links start from where the tarball would be unpacked.
    folder = tarball.with_suffix("").with_suffix("")
    return _kernel_tree(repo, tree, str(tarball), folder, Trust.of_source(sandboxing, tree))


def from_user(source: str, ref: str, progress: Progress, sandboxing: Sandboxing) -> Tree:
    """A folder as it stands or at a ref, or a ref of a remote repository."""
    path = Path(source).expanduser().resolve()
    if not path.exists() and URL.match(source):
        repo, origin = Repo.named(source), f"{source} {ref}".strip()
        commit, tree = _fetch(repo, source, ref or "HEAD", origin, progress)
        return _kernel_tree(repo, tree, origin, None, Trust.of_source(sandboxing, commit), commit)
    if not path.is_dir():
        raise BadInput(f"--source {source} is neither a directory nor a git URL")
    if ref:
        commit, repo, origin = resolve(path, ref), Repo.named(str(path)), f"{path} {ref}"
        tree = _with_submodules(repo, path, commit, origin, progress)
        found = _kernel_tree(repo, tree, origin, path, Trust.of_source(sandboxing, commit), commit)
        return replace(found, user_folders=(path,))
    _require_landmarks(str(path), [entry.name for entry in path.iterdir()])
    repo = Repo.named(str(path))
    repo.create(progress)
    if not repo.recall("seeded"):
        # Most files are as in HEAD, and copying them compressed is quicker than compressing them.
        with suppress(BadInput):  # It is no clone, or has no commit, or lacks some of its files.
            clone.take(repo, path, resolve(path, "HEAD"), f"{path} HEAD", progress, fetch=False)
        repo.remember("seeded", "yes")
    tree = snapshot.take(repo, path, progress)
    trust = Trust.of_source(sandboxing, _owner(path) if sandboxing is Sandboxing.ALWAYS else "")
    return replace(_kernel_tree(repo, tree, str(path), path, trust), user_folders=(path,))


def _owner(folder: Path) -> str:
    """Tell whose code a folder has now. An edit does not change that, but another branch does."""
    with suppress(CommandFailed, BadInput):
        commit, branch = resolve(folder, "HEAD"), ask(folder, "branch", "--show-current").strip()
        return cache.digest(str(folder), branch or commit)
    return cache.digest(str(folder))


def _unpack(tarball: Path, repo: Repo, progress: Progress) -> str:
    shutil.rmtree(repo.checkout)
    repo.checkout.mkdir()
    (repo.git_dir / "index").unlink(missing_ok=True)
    repo.delete_partial_packs()
    program = "gzip" if tarball.suffix == ".gz" else "xz -T0"
    options = ["--strip-components=1", "--no-same-owner", f"--use-compress-program={program}"]
    options += ["--exclude=.git"]  # git would take its folder for a submodule, and skip the files.
    with progress.step(f"unpacking {tarball}"):
        process.run(["tar", "-xf", tarball.resolve(), *options], cwd=repo.checkout)
        repo.add_all()
    tree = repo.git("write-tree")
    repo.remember("checked-out", tree)
    repo.remember("tarball", tree)
    return tree


def resolve(path: Path, ref: str) -> str:
    if not (path / ".git").exists() and not (path / "HEAD").exists():
        raise BadInput(f"--ref needs a git repository, and {path} is none")
    try:
        return ask(path, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except CommandFailed as error:
        raise BadInput(f"{path} has no commit {ref!r}: {error.stderr}") from None


def _with_submodules(repo: Repo, path: Path, commit: str, origin: str, progress: Progress) -> str:
    """A commit's tree, with the files of each submodule that is checked out in the clone."""
    tree = clone.take(repo, path, commit, origin, progress)
    folders = {
        name: _with_submodules(repo, path / name, pinned, f"the submodule {name}", progress)
        for name, pinned in links.outside(repo, tree).submodules.items()
        if (path / name / ".git").exists()
    }
    return repo.edited(tree, folders=folders)


def _fetch(repo: Repo, url: str, ref: str, origin: str, progress: Progress) -> tuple[str, str]:
    """The commit that a ref names, and its tree."""
    if re.fullmatch(r"[0-9a-f]{40}", ref) and (tree := repo.recall(ref)):
        return ref, tree
    with repo.locked(progress):
        options = "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules"
        try:
            with progress.step(f"fetching {origin}"):
                repo.git("fetch", *options, "--", url, ref, as_user=True)
        except CommandFailed as error:
            wrong = re.search("remote ref|not our ref|refspec|not found|not appear", error.stderr)
            kind = BadInput if wrong else HostError
            raise kind(f"cannot fetch {origin}\n{error.stderr}") from None
        commit, tree = repo.git("rev-parse", "FETCH_HEAD^{commit}", "FETCH_HEAD^{tree}").split()
        repo.git("update-ref", "refs/fetched", commit)  # So the next fetch brings less.
        repo.remember(commit, tree)
    return commit, tree


def _kernel_tree(
    repo: Repo, tree: str, origin: str, folder: Path | None, trust: Trust, commit: str = ""
) -> Tree:
    tree = links.follow(repo, tree, folder, trust=trust)
    top = repo.git("ls-tree", "--name-only", tree).splitlines()
    _require_landmarks(origin, top)
    makefile = repo.git("cat-file", "blob", f"{tree}:Makefile")
    version = re.search(r"^VERSION *= *(\d+)\s+PATCHLEVEL *= *(\d+)", makefile, re.MULTILINE)
    if not version:
        raise BadInput(f"{origin} is not a kernel tree: its Makefile sets no VERSION")
    snapshot_name = repo.read(tree, "localversion-next") if "localversion-next" in top else ""
    return Tree(
        repo,
        tree,
        origin,
        f"{version[1]}.{version[2]}",
        commit=commit,
        version=version_of(makefile, snapshot_name),
        folder=folder,
        trust=trust,
    )


def _require_landmarks(origin: str, names: list[str]) -> None:
    if missing := [name for name in KERNEL_LANDMARKS if name not in names]:
        raise BadInput(f"{origin} is not a kernel tree: it has no {', '.join(missing)}")
