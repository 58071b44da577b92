"""Our dataclasses as JSON: in files, and between processes."""

import json
import os
import threading
from pathlib import Path
from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")


def plain(value: object) -> Any:
    """Turn a value into dicts, lists, strings and numbers."""
    return msgspec.to_builtins(value, enc_hook=os.fspath)


def typed(data: object, kind: type[Value]) -> Value:
    """Undo plain(). Raise ValueError if the data does not fit the type."""
    return msgspec.convert(
        data, kind, str_keys=True, dec_hook=lambda path_type, text: path_type(text)
    )


def dumps(value: object, *, indent: int | None = None) -> str:
    # Python's own json keeps the bytes of a file name that are not UTF-8, which msgspec refuses.
    return json.dumps(plain(value), indent=indent)


def loads(text: str, kind: type[Value]) -> Value | None:
    """Return None if the text is damaged, or is in another release's format."""
    try:
        return typed(json.loads(text), kind)
    except (ValueError, RecursionError):
        return None


def save(path: Path, value: object) -> None:
    """Write a file atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{threading.get_native_id()}")
    partial.unlink(missing_ok=True)
    partial.write_text(dumps(value, indent=2) + "\n")
    partial.replace(path)


def load(path: Path, kind: type[Value]) -> Value | None:
    """Return what save() wrote, or None if the file is missing or loads() cannot read it."""
    try:
        return loads(path.read_text(errors="replace"), kind)
    except FileNotFoundError:
        return None


def read(path: Path, kind: type[Value]) -> Value:
    """Like load(), for a file that is sure to be whole, such as one in a cache entry."""
    return typed(json.loads(path.read_text()), kind)
