"""Which file of a series each exported mail goes in, and writing those files."""

import itertools
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchbed.source import patch, quilt, rewrite
from patchbed.source.patch import Patch
from patchbed.source.quilt import Listing, PatchFile
from patchbed.source.repo import Repo
from patchbed.source.series import COVER_LETTER, NUMBER, patch_order, split_number

# The directory for patches that left the series, and hold text that no commit has.
DROPPED = "dropped"


@dataclass(eq=False)
class OldPatch:
    """A patch, and the mails without a diff that lie around it in its file."""

    patch: Patch
    strip: int | None  # as in PatchFile
    before: list[bytes] = field(default_factory=list)  # such as a cover letter
    after: list[bytes] = field(default_factory=list)  # such as replies


@dataclass(frozen=True)
class NewPatch:
    mails: list[bytes]  # the patch, and the mails that stay with it
    name: str  # as `git format-patch` would name it
    old: OldPatch | None
    retitled: bool
    refreshed: bool  # Its diff was made anew, and so has the prefixes a/ and b/.


def read(repo: Repo, files: Iterable[PatchFile]) -> list[OldPatch]:
    found: list[OldPatch] = []
    for file in files:
        own: list[OldPatch] = []
        leading: list[bytes] = []
        for mail in patch.messages(repo, file.path, file.strip):
            if mail.has_diff:
                own.append(OldPatch(mail, file.strip, [] if own else leading))
            else:
                (own[-1].after if own else leading).append(mail.mail)
        if not own:
            raise patch.no_diff(file.path)
        found += own
    return found


def arrange(
    old: Sequence[OldPatch], new: Sequence[NewPatch], source: Path, listing: Listing | None
) -> dict[str, bytes]:
    """Return the files by name. One of `source` whose mails are unchanged keeps its bytes."""
    names = _quilt_names(new, listing) if listing else _names(old, new)
    before: dict[Path, list[bytes]] = defaultdict(list)
    after: dict[str, list[bytes]] = defaultdict(list)
    for one in old:
        before[one.patch.path] += [*one.before, one.patch.mail, *one.after]
    for name, each in zip(names, new, strict=True):
        after[name] += each.mails
    same = {name for name, mails in after.items() if before.get(source / name) == mails}
    files = {
        name: (source / name).read_bytes() if name in same else rewrite.mbox(mails)
        for name, mails in after.items()
    }
    if listing:
        covers = [path for path in listing.paths if COVER_LETTER.match(path.name)]
        letters = {str(path.relative_to(source)): path.read_bytes() for path in covers}
        refreshed = {name for name, one in zip(names, new, strict=True) if one.refreshed}
        files = letters | files
        files[quilt.NAME] = listing.rewritten(list(files), refreshed=refreshed)
    return files


def spare_name(folder: Path, name: str, taken: Iterable[str]) -> str:
    """Return a path under dropped/ that no file has."""
    used, names = set(taken), (f"{DROPPED}/{variant}" for variant in _variants(name))
    return next(name for name in names if name not in used and not (folder / name).exists())


def write(folder: Path, files: Mapping[str, bytes], replaced: Iterable[Path]) -> None:
    """Write all before replacing any, so that a full disk costs nothing."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as scratch:
        staged = {}
        for number, (name, content) in enumerate(files.items()):
            if not (path := folder / name).exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                staged[path] = Path(scratch, str(number))
                staged[path].write_bytes(content)
        for path, partial in staged.items():
            partial.replace(path)
    for path in replaced:
        if str(path.relative_to(folder)) not in files:
            path.unlink()


def _quilt_names(new: Sequence[NewPatch], listing: Listing) -> list[str]:
    """Return the file for each new patch. The series file gives the order, so none is renamed."""
    folder, names = listing.path.parent, list[str]()
    for one in new:
        name = str(one.old.patch.path.relative_to(folder)) if one.old else ""
        if not name or (name in names and name != names[-1]):  # It has left its mbox.
            name = next(
                name
                for name in _variants(split_number(one.name)[1])
                if not (name in names or listing.mentions(name) or (folder / name).exists())
            )
        names.append(name)
    return names


def _variants(name: str) -> Iterator[str]:
    """Yield a.patch, a-2.patch, a-3.patch and so on."""
    yield name
    for number in itertools.count(2):
        yield f"{Path(name).stem}-{number}{Path(name).suffix}"


def _names(old: Sequence[OldPatch], new: Sequence[NewPatch]) -> list[str]:
    """Return the file for each new patch, such that the names are in the patches' order."""
    paths = Counter(one.patch.path for one in old)
    if len(paths) == 1 and (len(old) > 1 or old[0].before or old[0].after):  # One mbox stays one.
        return [old[0].patch.path.name] * len(new)

    def title(one: NewPatch) -> str:
        """Return its file's name without the number."""
        if one.old and paths[one.old.patch.path] == 1 and not one.retitled:
            return split_number(one.old.patch.path.name)[1]
        return split_number(one.name)[1]

    if [one.old for one in new] == list(old):
        names = []
        for was, one in zip(old, new, strict=True):
            number, _ = split_number(name := was.patch.path.name)
            names.append(number + title(one) if number and paths[was.patch.path] == 1 else name)
        if len(set(names)) == len(paths) and names == sorted(
            names, key=lambda n: patch_order(Path(n))
        ):
            return names
    version = found[1] or "" if (found := NUMBER.match(old[0].patch.path.name)) else ""
    return [f"{version}{number:04}-{title(one)}" for number, one in enumerate(new, start=1)]
