"""Writing a series folder. It is written whole or not at all, and nothing is ever deleted."""

import enum
import itertools
import json
import re
import shutil
import tempfile
from pathlib import Path

from patchbed.errors import BadInput
from patchbed.progress import Progress
from patchbed.source import envelope, quilt
from patchbed.source.mail.series import MailedSeries
from patchbed.source.mail.text import slug
from patchbed.source.series import BASE, PATCH_SUFFIXES, Series, load

NAME = re.compile(r"\w[\w.+-]{0,59}")


def check_name(name: str) -> None:
    if not NAME.fullmatch(name) or name.lower() == "none":
        raise BadInput(
            f"{name!r} cannot name a series. Use up to 60 letters, digits and any of _ . + -, "
            "starting with a letter or a digit, and not `none`."
        )


class Outcome(enum.Enum):
    STORED = enum.auto()
    ALREADY_STORED = enum.auto()
    WOULD_STORE = enum.auto()
    WOULD_REPLACE = enum.auto()


def import_series(
    series: MailedSeries, folder: Path, progress: Progress, *, force: bool, dry_run: bool
) -> Outcome:
    """Store the series, or with `dry_run` only find out what storing it would do."""
    if _holds(series, folder):
        if not dry_run:  # An earlier release did not keep them.
            envelope.save(folder, series.envelopes)
        return Outcome.ALREADY_STORED
    change = replacement(series, folder)
    if dry_run:
        return Outcome.WOULD_REPLACE if change else Outcome.WOULD_STORE
    if change and force:
        progress.say(change)
    store(series, folder, force=force)
    return Outcome.STORED


def _holds(series: MailedSeries, folder: Path) -> bool:
    """Whether the folder has exactly this series already."""
    if not folder.is_dir():
        return False
    old = load(folder)
    facts = old.imported, old.version, old.base_commit, old.message_id
    return facts == (True, series.version, series.base_commit, series.message_id) and (
        {file.name: file.read_bytes() for file in _patch_files(folder)} == _files(series)
    )


def replacement(series: MailedSeries, folder: Path) -> str | None:
    """Describe what --force would do to the series in the folder, if there is one."""
    if not (old := _existing(folder)):
        return None
    return (
        f"v{series.version} replaces v{old.version}, "
        f"whose patches move to {_backup_folder(folder, old.version, series)}"
    )


def store(series: MailedSeries, folder: Path, *, force: bool = False) -> Series:
    if _holds(series, folder):
        envelope.save(folder, series.envelopes)
        return load(folder)
    if (change := replacement(series, folder)) and not force:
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
            _move_to_backup(new, old.version, series)
        _write(series, new, old)
        for earlier in series.earlier:
            if not (kept := new / f"v{earlier.version}").exists():
                _write(earlier, kept, old)
        _swap(new, target, aside=Path(f"{scratch}.old"))
    return load(folder)


def _existing(folder: Path) -> Series | None:
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is in the way: it is not a directory. Choose another --name.")
    return load(folder) if any(folder.glob("*")) else None


def _patch_files(folder: Path) -> list[Path]:
    return [f for f in folder.glob("[!.]*") if f.suffix.lower() in PATCH_SUFFIXES and f.is_file()]


def _files(series: MailedSeries) -> dict[str, bytes]:
    files = {}
    for number, message in enumerate(series.messages, start=0 if series.cover else 1):
        name = (slug(message.subject) or "unnamed") if number else "cover-letter"
        mail = message.format(series.version, number, len(series.patches))
        files[f"{number:04}-{name}.patch"] = mail
    return files


def _write(series: MailedSeries, folder: Path, old: Series | None) -> None:
    folder.mkdir(exist_ok=True)
    for name, mail in _files(series).items():
        (folder / name).write_bytes(mail)
    envelope.save(folder, series.envelopes)
    settings = {
        "stacks-on": [*dict.fromkeys([*(old.stacks_on if old else ()), *series.stacks_on])],
        "default": old and old.default,
        "imported": True,
        "base-commit": series.base_commit,
        "message-id": series.message_id,
    }
    values = {key: value for key, value in settings.items() if value} | {"version": series.version}
    # JSON and TOML spell these values alike.
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    (folder / "series.toml").write_text("".join(lines), encoding="utf-8")


def _backup_folder(folder: Path, version: int, successor: MailedSeries) -> Path:
    """The folder that a revision moves to when another replaces it."""
    return (
        _unused_folder(folder, version) if version == successor.version else folder / f"v{version}"
    )


def _unused_folder(folder: Path, version: int) -> Path:
    names = (folder / f"v{version}-replaced-{number}" for number in itertools.count(1))
    return next(path for path in names if not path.exists())


def _move_to_backup(folder: Path, version: int, successor: MailedSeries) -> None:
    """Move the stored revision into a subfolder. Config fragments are copied, and still apply."""
    backup = _backup_folder(folder, version, successor)
    if backup.exists():
        backup.rename(_unused_folder(folder, version))
    backup.mkdir()
    bases = [path for path in folder.iterdir() if BASE.fullmatch(path.name)]
    moved = {
        *_patch_files(folder),
        *bases,
        *folder.glob("series.toml"),
        *folder.glob(envelope.FILE),
    }
    if listing := quilt.read(folder):
        tops = {Path(entry.name).parts[:1] for entry in listing.entries}
        moved |= {listing.path, *(path for path in folder.iterdir() if (path.name,) in tops)}
    for path in moved - {backup}:
        path.rename(backup / path.name)
    for fragment in folder.glob("*.config"):
        shutil.copy(fragment, backup, follow_symlinks=False)
    for base in bases:
        for fragment in (backup / base.name).glob("*.config"):
            base.mkdir(exist_ok=True)
            shutil.copy(fragment, base, follow_symlinks=False)


def _swap(new: Path, target: Path, aside: Path) -> None:
    try:
        if target.exists():
            target.rename(aside)
        new.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
    shutil.rmtree(aside, ignore_errors=True)
