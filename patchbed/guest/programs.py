"""The host's files that a guest gets on its PATH."""

from pathlib import Path

from patchbed.errors import BadInput
from patchbed.settings import VmSettings


def of(settings: VmSettings) -> list[Path]:
    paths = list(map(Path, settings.programs))
    if absent := [path for path in paths if not path.is_file()]:
        raise BadInput(f"vm.programs names {absent[0]}, which is not a file")
    return paths
