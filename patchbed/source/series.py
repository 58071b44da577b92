"""The series under patches/, and the order in which they stack."""

import dataclasses
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput, unknown
from patchbed.files import read_text
from patchbed.source import tracked
from patchbed.source.envelope import Envelope
from patchbed.workspace import SHIPPED, Workspace

BASE = re.compile(r"\d+\.\d+")
PATCH_SUFFIXES = (".patch", ".diff", ".mbox", ".mbx", ".eml")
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
    envelopes: tuple[Envelope | None, ...] = ()  # of each patch, if it has just been read from mail
    tracked: bool = False  # A kernel checkout tracks it, so it is not used.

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
        """The bases that have a folder of their own, oldest first."""
        return sorted((p.name for p in self.path.iterdir() if BASE.fullmatch(p.name)), key=version)

    @property
    def fragments(self) -> list[Path]:
        return sorted(self.path.glob("*.config"))

    @property
    def previous(self) -> "Series | None":
        """The newest of the earlier versions, which are kept in folders named v1, v2..."""
        kept = [int(p.name[1:]) for p in self.path.iterdir() if re.fullmatch(r"v\d+", p.name)]
        earlier = [number for number in kept if number < self.version]
        return load(self.path / f"v{max(earlier)}") if earlier else None

    def folder(self, base: str) -> Path:
        """The base's own patches, or else those for any base, or else the nearest base's."""
        if base in self.bases:
            return self.path / base
        if _patches_in(self.path) or not self.bases:
            return self.path
        older = [other for other in self.bases if version(other) < version(base)]
        return self.path / (older[-1] if older else self.bases[0])

    def patches(self, base: str) -> list[Path]:
        folder = self.folder(base)
        if not (patches := _patches_in(folder)):
            raise BadInput(f"the series {self.name} has no *.patch files in {folder}")
        return patches

    def cover(self, base: str) -> Path | None:
        letters = (path for path in self.folder(base).iterdir() if COVER_LETTER.match(path.name))
        return min(letters, default=None)

    def patches_in(self, folder: str) -> list[Path]:
        """The patch files in one of its folders, which need not exist."""
        return _patches_in(self.path / folder)


def available(workspace: Workspace) -> dict[str, Series]:
    """A workspace's series and the shipped ones, which are the default only without patches/."""
    shipped = load_all(SHIPPED / "patches")
    if workspace.patches.exists():
        shipped = {name: dataclasses.replace(one, default=False) for name, one in shipped.items()}
    # A checkout's own patches/NAME can be named too, as `git format-patch -o` makes it.
    folders = _folders(workspace.checkout / "patches") if workspace.checkout else []
    refused = {at.name: Series(at, tracked=True) for at in tracked.among(folders)}
    beside = {at.name: load(at) for at in folders if at.name not in refused}
    return refused | shipped | beside | load_all(workspace.patches)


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
        values = tomllib.loads(read_text(file)) if file.exists() else {}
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


def _patches_in(folder: Path) -> list[Path]:
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() in PATCH_SUFFIXES)
    return sorted((path for path in files if not COVER_LETTER.match(path.name)), key=patch_order)
