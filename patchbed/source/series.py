"""The series under patches/, and the order in which they stack."""

import dataclasses
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput, unknown
from patchbed.source import editions, limits, quilt, tracked
from patchbed.source.editions import Edition
from patchbed.source.quilt import Listing, PatchFile
from patchbed.workspace import Workspace

BASE = re.compile(r"\d+\.\d+")
PATCH_SUFFIXES = (".patch", ".diff", ".mbox", ".mbx", ".eml")
COMPRESSED = (".gz", ".tgz", ".bz2", ".xz", ".lzma", ".lz", ".zst")
NUMBER = re.compile(r"(v\d+-)?\d+-", re.IGNORECASE)
COVER_LETTER = re.compile(r"(v\d+-)?0+-cover-letter", re.IGNORECASE)
KEYS = {  # of series.toml
    "stacks-on": (list, 'a list of names, such as ["read-sample"]'),
    "default": (bool, "true or false"),
    "imported": (bool, "true or false"),
    "version": (int, "a whole number"),
    "base-commit": (str, "text"),
    "message-id": (str, "text"),
}


def version(base: str) -> tuple[int, ...]:
    return tuple(map(int, base.split(".")))


@dataclass(frozen=True)
class Series:
    path: Path
    stacks_on: tuple[str, ...] = ()
    default: bool = False
    imported: bool = False  # It came by mail, so its code is not trusted.
    version: int = 1
    base_commit: str = ""
    message_id: str = ""  # of the cover letter, or else of the first patch
    tracked: bool = False  # A kernel checkout tracks it, so it is not used.
    shipped: bool = False  # It comes with patchbed, and is not in the workspace's patches/.

    @property
    def name(self) -> str:
        return self.path.name

    def require_untracked(self) -> None:
        if self.tracked:
            raise BadInput(
                f"the kernel tree tracks {self.path}, so any branch or patch can change it. If the "
                "series is yours, copy it to .patchbed/patches/. Otherwise, `import` it."
            )

    @property
    def bases(self) -> list[str]:
        """The bases that have patches of their own, oldest first."""
        listing = quilt.read(self.path)
        listed = {path.parent for path in listing.paths} if listing else set()
        folders = (p for p in self.path.iterdir() if BASE.fullmatch(p.name) and p not in listed)
        return sorted((p.name for p in folders if _has_patches(p)), key=version)

    @property
    def previous(self) -> "Series | None":
        """The newest of the earlier versions, which are kept in folders named v1, v2..."""
        kept = [int(p.name[1:]) for p in self.path.iterdir() if re.fullmatch(r"v\d+", p.name)]
        earlier = [number for number in kept if number < self.version]
        return load(self.path / f"v{max(earlier)}") if earlier else None

    def folder(self, base: str) -> Path:
        """Return the base's own directory, or else the one for any base, or else the nearest."""
        if base in (bases := self.bases):
            return self.path / base
        if _has_patches(self.path) or not bases:
            return self.path
        older = [other for other in bases if version(other) < version(base)]
        return self.path / (older[-1] if older else bases[0])

    def files(self, base: str) -> list[PatchFile]:
        """Return the patches for a base, in the order to apply them."""
        folder = self.folder(base)
        if not (listing := self.listing(folder)):
            if not (paths := _by_name(folder)):
                raise BadInput(f"the series {self.name} has no *.patch files in {folder}")
            return list(map(PatchFile, paths))
        if not (files := [f for f in listing.files() if not COVER_LETTER.match(f.path.name)]):
            raise BadInput(f"{listing.path} lists no patch")
        if packed := [file.path for file in files if file.path.suffix in COMPRESSED]:
            raise BadInput(f"{packed[0]} is compressed. Unpack it, and correct {listing.path}.")
        return files

    def patches(self, base: str) -> list[Path]:
        return [file.path for file in self.files(base)]

    def patches_in(self, folder: str) -> list[Path]:
        """Return the patch files that are in one of its directories, which need not exist."""
        if not (listing := self.listing(self.path / folder)):
            return _by_name(self.path / folder)
        return [p for p in listing.paths if p.is_file() and not COVER_LETTER.match(p.name)]

    def listing(self, folder: Path) -> Listing | None:
        """Return the quilt series file of one of its directories, unless that is out of date.

        It is out of date if an export has since renumbered the patches, or an import has replaced
        them all. Releases that did not read the file left it behind in both cases.
        """
        if not (listing := quilt.read(folder)):
            return None
        missing, present = [path for path in listing.paths if not path.exists()], _by_name(folder)
        unlisted = [path for path in present if not listing.mentions(path.name)]
        titles = {split_number(path.name)[1] for path in unlisted if NUMBER.match(path.name)}
        renumbered = any(split_number(path.name)[1] in titles for path in missing)
        replaced = self.imported and unlisted and missing == listing.paths
        return None if renumbered or replaced else listing

    def fragments(self, base: str) -> list[Path]:
        """Return the config fragments for a base. Those for one version come last."""
        own = [self.folder(base), self.path / base] if base else []
        folders = dict.fromkeys([self.path, *own])
        return [path for folder in folders for path in sorted(folder.glob("*.config"))]

    def cover(self, base: str) -> Path | None:
        letters = (path for path in self.folder(base).iterdir() if COVER_LETTER.match(path.name))
        return min(letters, default=None)

    def remarks(self, base: str) -> Iterator[str]:
        """Yield what the user may not expect about the patches that are chosen for a base."""
        folder = self.folder(base)
        if folder != self.path and folder.name != base:
            yield f"{self.name} has no patches for {base}: trying {folder.name}'s"
        if listing := self.listing(folder):
            if left := [p.name for p in _by_name(folder) if not listing.mentions(p.name)]:
                yield f"leaving out {', '.join(left)}, which {listing.path} does not list"
        elif (folder / quilt.NAME).is_file():
            yield f"{folder / quilt.NAME} is out of date: taking the patches in name order"


def available(workspace: Workspace) -> dict[str, Series]:
    """Return the user's series and the shipped ones, which are the default only without patches/.

    A series that is no longer shipped is still there for those that stack on it.
    """
    patches = workspace.patches
    default = not patches.exists() or [*patches.glob("*")] == [patches / editions.KEPT]
    own = stored(workspace)
    found = of_edition(editions.current(workspace), default=default) | own
    if any(name not in found for one in found.values() for name in one.stacks_on):
        for edition in editions.known(workspace):
            found = of_edition(edition) | found
    refused = (at for at in _beside(workspace) if at.name not in own)
    return {at.name: Series(at, tracked=True) for at in refused} | found


def stored(workspace: Workspace) -> dict[str, Series]:
    """Return the user's series: those in patches/, and the untracked ones of a checkout."""
    folders = _beside(workspace)
    refused = tracked.among(folders)
    return {at.name: load(at) for at in folders if at not in refused} | load_all(workspace.patches)


def _beside(workspace: Workspace) -> list[Path]:
    """List a checkout's own patches/NAME, as `git format-patch -o` makes them."""
    return _folders(workspace.checkout / "patches") if workspace.checkout else []


def of_edition(edition: Edition, *, default: bool = False) -> dict[str, Series]:
    """Return the shipped series of an edition. Only with `default` may they join a bare build."""
    return {
        one.name: dataclasses.replace(one, shipped=True, default=default and one.default)
        for one in map(load, edition.folders())
    }


def load_all(patches: Path) -> dict[str, Series]:
    return {folder.name: load(folder) for folder in _folders(patches)}


def _folders(patches: Path) -> list[Path]:
    return sorted(path for path in patches.glob("[!.]*") if path.is_dir())


def select(known: Mapping[str, Series], names: Iterable[str]) -> list[Series]:
    """The named series and all that they stack on, in the order to apply them."""
    ordered: dict[str, Series] = {}

    def visit(name: str, above: tuple[str, ...]) -> None:
        if name in above:
            raise BadInput(f"series stack on each other: {' -> '.join([*above, name])}")
        if name not in known:
            kind = f"series (in {above[-1]}'s stacks-on)" if above else "series"
            raise unknown(kind, name, known)
        known[name].require_untracked()
        if name not in ordered:
            for below in known[name].stacks_on:
                visit(below, (*above, name))
            ordered[name] = known[name]

    for name in names:
        visit(name, ())
    return list(ordered.values())


def load(folder: Path) -> Series:
    file = folder / "series.toml"
    try:
        content = limits.read(file, limits.MAX_LISTING_BYTES) if file.exists() else b""
        values = tomllib.loads(re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{file}: {error}") from None
    for key, value in values.items():
        if key not in KEYS:
            raise unknown(f"key in {file}:", key, KEYS)
        kind, description = KEYS[key]
        if type(value) is not kind or (isinstance(value, list) and {*map(type, value)} - {str}):
            raise BadInput(f"{file}: {key} must be {description}")
    values["stacks-on"] = tuple(values.get("stacks-on", ()))
    return Series(folder, **{key.replace("-", "_"): value for key, value in values.items()})


def patch_order(path: Path) -> str:
    """A sort key that puts 9-a.patch before 10-b.patch."""
    return re.sub(r"\d+", lambda number: number[0].zfill(8), path.name.lower())


def split_number(name: str) -> tuple[str, str]:
    """Split a file's name into its number, such as `v2-0001-`, and the rest."""
    end = found.end() if (found := NUMBER.match(name)) else 0
    return name[:end], name[end:]


def _has_patches(folder: Path) -> bool:
    return bool(_by_name(folder)) or (folder / quilt.NAME).is_file()


def _by_name(folder: Path) -> list[Path]:
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() in PATCH_SUFFIXES)
    return sorted((path for path in files if not COVER_LETTER.match(path.name)), key=patch_order)
