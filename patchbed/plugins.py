"""Loading a workspace's own checks and suites. Each is one Python file."""

import importlib.util
import sys
from pathlib import Path
from typing import TypeVar

from patchbed import cache, discovery
from patchbed.errors import BadInput

Plugin = TypeVar("Plugin")


def load(directory: Path, variable: str, kind: type[Plugin]) -> list[Plugin]:
    """Import each file of a directory, and return the `variable` that each one defines.

    A file whose name begins with an underscore or a dot is passed over.
    """
    files = [path for path in sorted(directory.glob("*.py")) if path.name[0] not in "_."]
    discovery.refuse_tracked(files)
    return [_defined_in(file, variable, kind) for file in files]


def _defined_in(file: Path, variable: str, kind: type[Plugin]) -> Plugin:
    name = f"patchbed_plugin_{cache.digest(str(file))}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        # From its source: a __pycache__ beside it may be stale, or may have come with a branch.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise BadInput(f"cannot load {file}: {type(error).__name__}: {error}") from None
    if not isinstance(plugin := getattr(module, variable, None), kind):
        raise BadInput(f"{file} must set {variable} to an instance of patchbed.{kind.__name__}")
    if not isinstance(getattr(plugin, "name", None), str):
        raise BadInput(f"the {variable} of {file} must have a name")
    return plugin
