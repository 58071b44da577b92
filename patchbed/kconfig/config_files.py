"""Configs that were written for kbuild: a whole .config, a defconfig, or a tree's own fragment."""

import gzip
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from patchbed.arch import Arch
from patchbed.errors import BadInput
from patchbed.source.tree import Tree
from patchbed.workspace import is_kernel_tree

MAX_BYTES = 16 << 20
HEADER = re.compile(r"^#\sLinux/(\w+)\s.*Kernel\sConfiguration", re.MULTILINE)
GENERATED = re.compile(r"^#\sAutomatically\sgenerated\s(file;|make\sconfig)", re.MULTILINE)
IN_TREES = re.compile(r"(arch/\w+|kernel)/configs/.*|tools/testing/.*|.*\.kunitconfig")
GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class ConfigFile:
    name: str
    text: str | None = None  # None: it is to be found in the tree that is built.
    required: bool = True  # whether that tree must have it

    @property
    def whole(self) -> bool:
        """Whether it describes a kernel, and not only a change to one."""
        return self.name.endswith("defconfig") or bool(GENERATED.search(self.text or ""))

    def found_in(self, tree: Tree, arch: Arch) -> "ConfigFile":
        """Return this file with its text. A bare name is looked for where kbuild keeps configs."""
        if self.text is not None:
            return self
        own = f"arch/{arch.srcarch}/configs"
        places = "", "kernel/configs/", f"{own}/", f"{own}/{arch.machine}_"
        paths = [place + self.name for place in places]
        entries = tree.repo.entries(tree.id, paths)
        if path := next((p for p in paths if entries.get(p, "").startswith("100")), None):
            return ConfigFile(path, tree.repo.read(tree.id, path))
        if self.required:
            raise BadInput(f"cannot read {self.name}: there is no such file here or in the tree")
        return ConfigFile(self.name, "")


def read(path: Path) -> str:
    """Read a config of any kind, which may be gzipped as /proc/config.gz is."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise BadInput(f"{path} is over {MAX_BYTES >> 20} MiB, so it is no kernel config")
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def recognize(path: Path, text: str, arch: Arch) -> ConfigFile | None:
    """Return a whole config or a tree's fragment, or None for the user's own fragment."""
    file, place = ConfigFile(str(path), text), path.resolve()
    if (header := HEADER.search(text)) and header[1] not in (arch.name, arch.srcarch):
        raise BadInput(f"{path} is a config for {header[1]}, and the build is for {arch.name}")
    top = next(filter(is_kernel_tree, place.parents), None)
    in_tree = top and IN_TREES.fullmatch(str(place.relative_to(top)))
    return file if file.whole or in_tree else None
