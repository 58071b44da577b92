"""Symbolic links that lead out of a tree.

A kernel is cached under its tree's id, and git stores only a link's text. So such a link is
replaced by what it points to, or the kernel would not change when that does.
"""

import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, state
from patchbed.errors import BadInput
from patchbed.files import printable
from patchbed.source import ignored, snapshot
from patchbed.source.repo import FOLDER, LINK, SUBMODULE, Repo, quoted
from patchbed.trust import USER, Trust

MAX_HOPS = 40  # as in Linux


@dataclass(frozen=True)
class Outside:
    """What a tree refers to but does not hold. Both are keyed by the path in the tree."""

    links: dict[str, str]  # where each leads: an absolute path, or one from the tree's top
    submodules: dict[str, str]  # the commit of each


def outside(repo: Repo, tree: str) -> Outside:
    if known := state.loads(repo.recall(note := f"outside-{tree}") or "", Outside):
        return known
    last = repo.recall("last-scanned")
    found = (
        outside(repo, last) if last and _only_files_differ(repo, last, tree) else _scan(repo, tree)
    )
    repo.remember(note, state.dumps(found))
    repo.remember("last-scanned", tree)
    return found


def _only_files_differ(repo: Repo, old: str, new: str) -> bool:
    """As after most edits. Finding that out is far quicker than listing a kernel's files."""
    rows = repo.git("diff-tree", "-r", "-t", "--raw", old, new).splitlines()
    modes = ({row[1:7], row[8:14]} for row in rows)
    return all(pair == {FOLDER} or pair.isdisjoint((LINK, FOLDER, SUBMODULE)) for pair in modes)


def _scan(repo: Repo, tree: str) -> Outside:
    ids: dict[str, dict[str, str]] = {LINK: {}, FOLDER: {}, SUBMODULE: {}}
    for row in repo.git("ls-tree", "-r", "-t", "-z", tree).split("\0"):
        if row[:6] in ids:
            entry, path = row.split("\t", 1)
            ids[row[:6]][path] = entry.split()[2]
    texts = dict(zip(ids[LINK], repo.blobs(ids[LINK].values()), strict=True))
    exits = {path: _exit(path, texts, ids[FOLDER]) for path in texts}
    return Outside({path: target for path, target in exits.items() if target}, ids[SUBMODULE])


def added(repo: Repo, before: str, after: str) -> dict[str, str]:
    """The links out of `after` that `before` does not have."""
    new = outside(repo, after).links
    old = outside(repo, before).links if new else {}
    return {path: target for path, target in new.items() if old.get(path) != target}


def follow(
    repo: Repo,
    tree: str,
    folder: Path | None,
    *,
    only: Container[str] | None = None,
    trust: Trust = USER,
    within: Sequence[Path] = (),
) -> str:
    """The tree with its links out, or `only` some of them, replaced by what they point to today.

    Relative links start from `folder`, where the tree came from. `within` has the folders whose
    links led here. A sandboxed tree may not read the host's files, so it is refused instead.
    """
    folder = folder and folder.resolve()
    removed, files, rows, folders = [], {}, [], {}
    for name, text in outside(repo, tree).links.items():
        if only is not None and name not in only:
            continue
        absolute = text.startswith("/")
        target = Path(os.path.realpath(Path(folder or "/", text))) if folder or absolute else None
        if folder and target and target.is_relative_to(folder):  # It comes back in.
            link = os.fsencode(os.path.relpath(target, (folder / name).parent))
            rows.append(f"{LINK} {repo.git('hash-object', '-w', '--stdin', stdin=link)}\t{name}")
        elif trust.sandboxed and target and target.exists():
            raise BadInput(
                f"{printable(name)} is a link out of the tree, to {printable(str(target))}, and a "
                "build in the sandbox may not read that. Replace the link with a copy."
            )
        elif target and target.is_file():
            files[name] = target
        elif target and target.is_dir() and not ignored.has_build_output(target):
            folders[name] = _copy(repo, name, target, [*within, folder] if folder else within)
        elif not absolute or (target and target.is_dir()):
            removed.append(name)  # In our checkout it could lead to something else.
    rows += _stored(repo, files)
    return repo.edited(tree, removed=removed, rows=rows, folders=folders)


def _exit(link: str, links: Mapping[str, str], folders: Container[str]) -> str | None:
    """Resolve a link as the kernel would, up to where it leaves the tree, if it does."""
    *here, name = link.split("/")
    rest, hops = [name], 0
    while rest and hops <= MAX_HOPS:
        part = rest.pop(0)
        path = "/".join([*here, part])
        if part in ("", "."):
            continue
        if part == "..":
            if not here:
                return "/".join([part, *rest])
            here.pop()
        elif path in links:
            if links[path].startswith("/"):
                return "/".join([links[path], *rest])
            rest, hops = [*links[path].split("/"), *rest], hops + 1
        elif path in folders:
            here.append(part)
        else:  # A build may make this name a link, and ".." could then lead anywhere.
            return "/".join([path, *rest]) if ".." in rest else None
    return None


def _copy(repo: Repo, link: str, target: Path, within: Sequence[Path]) -> str:
    if any(folder.is_relative_to(target) for folder in (*within, cache.root())):
        raise BadInput(
            f"the link {link} leads to {target}, which holds the link itself or patchbed's cache, "
            "and so cannot be copied. Remove the link, or point it at what the build needs."
        )
    return follow(repo, snapshot.take(repo, target, kernel=False), target, within=within)


def _stored(repo: Repo, files: Mapping[str, Path]) -> list[str]:
    """Store the files, and give a row of `git update-index --index-info` for each."""
    if not files:
        return []
    paths = "".join(f"{quoted(file)}\n" for file in files.values()).encode()
    ids = repo.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths).split()
    modes = ("100755" if file.stat().st_mode & 0o100 else "100644" for file in files.values())
    return [f"{mode} {id}\t{name}" for mode, id, name in zip(modes, ids, files, strict=True)]
