"""Which file of a series each exported mail goes in, and writing those files."""

import itertools
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed.source import patch, rewrite
from patchbed.source.patch import Patch
from patchbed.source.repo import Repo
from patchbed.source.series import patch_order

NUMBER = re.compile(r"(v\d+-)?\d+-", re.IGNORECASE)
DROPPED = (
    "dropped"  # The folder for patches that left the series, and hold text that no commit has.
)


@dataclass(eq=False)
class OldPatch:
    """A patch, and the mails without a diff that lie around it in its file."""

    patch: Patch
    before: list[bytes] = field(default_factory=list)  # such as a cover letter
    after: list[bytes] = field(default_factory=list)  # such as replies


@dataclass(frozen=True)
class NewPatch:
    mails: list[bytes]  # the patch, and the mails that stay with it
    name: str  # as `git format-patch` would name it
    old: OldPatch | None
    retitled: bool


def read(repo: Repo, files: Iterable[Path]) -> list[OldPatch]:
    found: list[OldPatch] = []
    for path in files:
        own: list[OldPatch] = []
        leading: list[bytes] = []
        for mail in patch.messages(repo, path):
            if mail.has_diff:
                own.append(OldPatch(mail, [] if own else leading))
            else:
                (own[-1].after if own else leading).append(mail.mail)
        if not own:
            raise patch.no_diff(path)
        found += own
    return found


def arrange(old: Sequence[OldPatch], new: Sequence[NewPatch]) -> dict[str, bytes]:
    """The files by name. One whose mails are all as they were keeps its bytes."""
    before: dict[Path, list[bytes]] = defaultdict(list)
    after: dict[str, list[bytes]] = defaultdict(list)
    for one in old:
        before[one.patch.path] += [*one.before, one.patch.mail, *one.after]
    for name, each in zip(_names(old, new), new, strict=True):
        after[name] += each.mails
    same = {path.name: path for path, mails in before.items() if after.get(path.name) == mails}
    return {
        name: same[name].read_bytes() if name in same else rewrite.mbox(mails)
        for name, mails in after.items()
    }


def spare_name(folder: Path, name: str, taken: Iterable[str]) -> str:
    """A path under dropped/ that no file has."""
    used, stem, suffix = set(taken), Path(name).stem, Path(name).suffix
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (f"{DROPPED}/{stem}{ending}{suffix}" for ending in endings)
    return next(name for name in names if name not in used and not (folder / name).exists())


def write(folder: Path, files: Mapping[str, bytes], replaced: Iterable[Path]) -> None:
    """Write all before replacing any, so that a full disk costs nothing."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as scratch:
        staged = {}
        for number, (name, content) in enumerate(files.items()):
            if not (path := folder / name).exists() or path.read_bytes() != content:
                path.parent.mkdir(exist_ok=True)
                staged[path] = Path(scratch, str(number))
                staged[path].write_bytes(content)
        for path, partial in staged.items():
            partial.replace(path)
    for path in replaced:
        if path.name not in files:
            path.unlink()


def _names(old: Sequence[OldPatch], new: Sequence[NewPatch]) -> list[str]:
    """The file for each new patch."""
    paths = Counter(one.patch.path for one in old)
    if len(paths) == 1 and (len(old) > 1 or old[0].before or old[0].after):  # One mbox stays one.
        return [old[0].patch.path.name] * len(new)

    def title(one: NewPatch) -> str:
        """Its file's name without the number."""
        if one.old and paths[one.old.patch.path] == 1 and not one.retitled:
            return _split(one.old.patch.path.name)[1]
        return _split(one.name)[1]

    if [one.old for one in new] == list(old):
        names = []
        for was, one in zip(old, new, strict=True):
            number, _ = _split(name := was.patch.path.name)
            names.append(number + title(one) if number and paths[was.patch.path] == 1 else name)
        if len(set(names)) == len(paths) and names == sorted(
            names, key=lambda n: patch_order(Path(n))
        ):
            return names
    version = found[1] or "" if (found := NUMBER.match(old[0].patch.path.name)) else ""
    return [f"{version}{number:04}-{title(one)}" for number, one in enumerate(new, start=1)]


def _split(name: str) -> tuple[str, str]:
    """A file's name as its number and the rest."""
    end = found.end() if (found := NUMBER.match(name)) else 0
    return name[:end], name[end:]
