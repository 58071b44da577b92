"""Checking a workspace's invoke.yaml before Invoke reads it.

Invoke keeps the last of two equal keys, accepts any section, and prints a traceback for a mistake.
"""

import difflib
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from invoke.config import Config
from invoke.exceptions import UncastableEnvVar
from invoke.util import yaml  # type: ignore[attr-defined]

from patchbed import settings
from patchbed.errors import BadInput
from patchbed.files import read_text

FILES = "invoke.yaml", "invoke.yml", "invoke.json"  # Invoke reads only the first that exists.
OWN_KEY = "patchbed"  # of Invoke's configuration, under which the tasks find their workspace
# What people call a section when they write its name from memory.
SYNONYMS = {"build": ("kernel", "kbuild"), "vm": ("guest", "qemu", "machine", "boot")}


def check(root: Path) -> None:
    """Raise BadInput for a mistake in the workspace's settings file or an INVOKE_* variable."""
    paths = [root / name for name in FILES if (root / name).exists()]
    for path in paths:
        text = read_text(path)
        try:
            content = _load_json(text) if path.suffix == ".json" else _load_yaml(text)
            _check_sections(content)
            if path != paths[0] and content.keys() & settings.SECTIONS:
                raise BadInput(f"Invoke reads only {paths[0].name}. Move these settings there.")
        except (yaml.YAMLError, ValueError, BadInput) as error:
            raise BadInput(f"{path}: {error}") from None
    _check_variables()


def make_invoke_read_utf8() -> None:
    """Replace Invoke's readers, which use the locale's encoding and have no option for another."""
    Config._load_yaml = Config._load_yml = _read_yaml  # type: ignore[method-assign]
    Config._load_json = _read_json  # type: ignore[method-assign]


def _read_yaml(self: Config, path: os.PathLike[str]) -> Any:
    return yaml.safe_load(Path(path).read_bytes())  # type: ignore[no-untyped-call]


def _read_json(self: Config, path: os.PathLike[str]) -> Any:
    return json.loads(Path(path).read_bytes())


def _check_variables() -> None:
    for section, known in settings.defaults().items():
        for key in (key for key, default in known.items() if isinstance(default, bool)):
            name = settings.variable(section, key)
            if (text := os.environ.get(name, "")).strip().lower() in ("false", "no", "n", "off"):
                raise BadInput(f"Invoke reads {name}={text} as true. Write {name}=0.")
    try:
        Config(defaults=settings.defaults(), lazy=True).load_shell_env()
    except (ValueError, UncastableEnvVar) as error:
        raise BadInput(f"an INVOKE_BUILD_* or INVOKE_VM_* variable is wrong: {error}") from None


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: str | None) -> Any:
        """Refuse a key that is written twice. One that overrides a key from `<<` is not."""
        node = super().compose_mapping_node(anchor)  # type: ignore[no-untyped-call]
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                line = key.start_mark.line + 1
                if key.value in lines:
                    raise BadInput(
                        f"{key.value!r} is given on line {lines[key.value]} and again on line "
                        f"{line}, and only the second would count. Merge the two."
                    )
                lines[key.value] = line
        return node


def _load_yaml(text: str) -> Any:
    return yaml.load(text, _Loader) or {}  # type: ignore[no-untyped-call]


def _load_json(text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = {}
        for key, value in pairs:
            if key in mapping:
                raise BadInput(f"{key!r} is given twice, and only the second would count")
            mapping[key] = value
        return mapping

    return json.loads(text, object_pairs_hook=without_repeats)


def _check_sections(content: object) -> None:
    if not isinstance(content, Mapping):
        raise BadInput("expected sections such as 'build:' and 'vm:'")
    for key, values in content.items():
        if not isinstance(key, str):
            raise BadInput(f"YAML reads the name of a section as {key!r}. Quote it.")
        if key == OWN_KEY:
            raise BadInput(f"'build:' and 'vm:' belong at the top, and not under '{key}:'")
        if key not in settings.SECTIONS:
            for section, known in settings.defaults().items():
                _refuse_if_meant_for(section, known, key, values)
        elif not isinstance(values, Mapping):
            raise BadInput(f"'{key}:' must be followed by indented settings")
        elif key == "build":
            settings.parse(settings.BuildSettings, values)
        else:
            settings.parse(settings.VmSettings, values)


def _refuse_if_meant_for(section: str, known: Mapping[str, Any], key: str, values: object) -> None:
    """Refuse a top-level key that was meant for a section of ours. Users' tasks may have others."""
    word = key.lower()
    if word == section:
        raise BadInput(f"write {key!r} in lower case")
    if re.sub(r"[-.\s]", "_", word).removeprefix(f"{section}_") in known:  # also vm.cpus
        raise BadInput(f"{key!r} belongs in the section '{section}:'")
    if not isinstance(values, Mapping):
        return
    if key in Config.global_defaults() and section in values:
        raise BadInput(f"'{section}:' is indented under '{key}:'. Move it to the left margin.")
    # A name such as .vm or x-vm is the usual place for a YAML anchor.
    is_anchor = word.startswith((".", "_", "x-"))
    if _resembles(word, section) and _has_a_setting(map(str, values), known) and not is_anchor:
        raise BadInput(f"unknown section {key!r}. Its settings belong in '{section}:'")


def _resembles(word: str, section: str) -> bool:
    cutoff = 0.5 if len(word) == len(section) == 2 else 0.75  # One wrong letter is half of "vm".
    return bool(difflib.get_close_matches(word, [section, *SYNONYMS[section]], cutoff=cutoff))


def _has_a_setting(keys: Iterable[str], known: Iterable[str]) -> bool:
    return any(difflib.get_close_matches(key.lower(), known, cutoff=0.85) for key in keys)
