"""A posting as a series folder. It is written whole or not at all, and nothing is ever deleted."""

import itertools
import json
import re
import shutil
import tempfile
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.source.mail.posting import Posting
from patchbed.source.mail.text import slug
from patchbed.source.series import BASE, PATCH_SUFFIXES, Series, load

NAME = re.compile(r"\w[\w.+-]{0,59}")


def check_name(name: str) -> None:
    if not NAME.fullmatch(name) or name.lower() == "none":
        raise BadInput(
            f"{name!r} cannot name a series. Use up to 60 letters, digits and any of _ . + -, "
            "starting with a letter or a digit, and not `none`."
        )


def holds(posting: Posting, folder: Path) -> bool:
    """Whether the folder has exactly this posting already."""
    if not folder.is_dir():
        return False
    old = load(folder)
    facts = old.imported, old.version, old.base_commit, old.message_id
    return facts == (True, posting.version, posting.base_commit, posting.message_id) and (
        {file.name: file.read_bytes() for file in _mail_in(folder)} == _files(posting)
    )


def replacement(posting: Posting, folder: Path) -> str | None:
    """What force would do to the series in the folder, if there is one."""
    if not (old := _existing(folder)):
        return None
    return (
        f"v{posting.version} takes the place of v{old.version}, "
        f"whose patches move to {_shelf(folder, old.version, posting)}"
    )


def store(posting: Posting, folder: Path, *, force: bool = False) -> Series:
    if holds(posting, folder):
        return load(folder)
    if (change := replacement(posting, folder)) and not force:
        raise BadInput(
            f"{folder} holds a series that differs from this one. Choose another --name.\n"
            f"Or add --force: {change}"
        )
    old, target = _existing(folder), folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".import-", dir=target.parent) as scratch:
        new = Path(scratch, "new")
        if old:
            shutil.copytree(target, new, symlinks=True)
            _shelve(new, old.version, posting)
        _write(posting, new, old)
        for earlier in posting.earlier:
            if not (kept := new / f"v{earlier.version}").exists():
                _write(earlier, kept, old)
        _swap(new, target, aside=Path(f"{scratch}.old"))
    return load(folder)


def _existing(folder: Path) -> Series | None:
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is in the way: it is not a folder. Choose another --name.")
    return load(folder) if any(folder.glob("*")) else None


def _mail_in(folder: Path) -> list[Path]:
    return [f for f in folder.glob("[!.]*") if f.suffix.lower() in PATCH_SUFFIXES and f.is_file()]


def _files(posting: Posting) -> dict[str, bytes]:
    files = {}
    for number, letter in enumerate(posting.letters, start=0 if posting.cover else 1):
        name = (slug(letter.subject) or "unnamed") if number else "cover-letter"
        mail = letter.format(posting.version, number, len(posting.patches))
        files[f"{number:04}-{name}.patch"] = mail
    return files


def _write(posting: Posting, folder: Path, old: Series | None) -> None:
    folder.mkdir(exist_ok=True)
    for name, mail in _files(posting).items():
        (folder / name).write_bytes(mail)
    settings = {
        "stacks-on": old and old.stacks_on,
        "default": old and old.default,
        "imported": True,
        "base-commit": posting.base_commit,
        "message-id": posting.message_id,
    }
    values = {key: value for key, value in settings.items() if value} | {"version": posting.version}
    # JSON and TOML spell these values alike.
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    (folder / "series.toml").write_text("".join(lines), encoding="utf-8")


def _shelf(folder: Path, version: int, successor: Posting) -> Path:
    """Where a version goes when another takes its place."""
    return _spare(folder, version) if version == successor.version else folder / f"v{version}"


def _spare(folder: Path, version: int) -> Path:
    names = (folder / f"v{version}-replaced-{number}" for number in itertools.count(1))
    return next(path for path in names if not path.exists())


def _shelve(folder: Path, version: int, successor: Posting) -> None:
    """Move a series into a folder of its own. Its fragments also stay in force where they are."""
    shelf = _shelf(folder, version, successor)
    if shelf.exists():
        shelf.rename(_spare(folder, version))
    shelf.mkdir()
    bases = [path for path in folder.iterdir() if BASE.fullmatch(path.name)]
    for path in [*_mail_in(folder), *bases, *folder.glob("series.toml")]:
        path.rename(shelf / path.name)
    for fragment in folder.glob("*.config"):
        shutil.copy(fragment, shelf, follow_symlinks=False)


def _swap(new: Path, target: Path, aside: Path) -> None:
    try:
        if target.exists():
            target.rename(aside)
        new.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
    shutil.rmtree(aside, ignore_errors=True)
