"""Where things are: in the user's workspace, and shipped with patchbed."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
INSTALLED = (PACKAGE / "shipped").is_dir()  # from a wheel, and not run from its checkout
SHIPPED = PACKAGE / "shipped" if INSTALLED else PACKAGE.parent
GUEST_TOOLS = SHIPPED / "guest-tools"
TEMPLATES = SHIPPED / "templates"
OWN_FOLDER = "patchbed-output"  # Inside build/, if the user has taken one of our names there.
PROGRAM_VARIABLE = "PATCHBED_PROGRAM"  # It passes PROGRAM on to child processes.

IN_CHECKOUT = ".patchbed"  # The workspace of a kernel checkout that is in no other.
KERNEL_LANDMARKS = ("Makefile", "Kconfig", "Kbuild", "arch")


def _typed_program() -> str:
    script = Path(sys.argv[0])
    module = script.parent.name if script.name == "__main__.py" else ""  # python -m MODULE
    if script.name in ("invoke", "inv") or module == "invoke":
        return "invoke"
    if script.name == "patchbed":
        return "patchbed"
    # We start our children as `python -m pytest` or `python -m patchbed`, and so can the user.
    default = "patchbed" if INSTALLED or module == "patchbed" else "invoke"
    return os.environ.get(PROGRAM_VARIABLE, default)


PROGRAM = _typed_program()  # for messages that say what to type next


def is_kernel_tree(folder: Path) -> bool:
    return all(os.path.lexists(folder / name) for name in KERNEL_LANDMARKS)


@dataclass(frozen=True)
class Workspace:
    root: Path
    state: str = "build"  # A task with a kernel and a guest of its own has a folder under it.

    @property
    def checkout(self) -> Path | None:
        """The kernel checkout whose .patchbed/ this is. That folder need not exist yet."""
        parent = self.root.parent
        return parent if self.root.name == IN_CHECKOUT and is_kernel_tree(parent) else None

    @property
    def top(self) -> Path:
        """The directory at which relative paths in the settings start."""
        return self.checkout or self.root

    @property
    def lock_folder(self) -> Path:
        """A directory that always exists, which commands lock to keep `clean` out."""
        return self.top

    def find(self, name: str) -> Path:
        """The workspace's own file or folder, or else the shipped one."""
        return own if (own := self.root / name).exists() else SHIPPED / name

    @property
    def patches(self) -> Path:
        return self.root / "patches"

    @property
    def trees(self) -> Path:
        """Where series are edited. Unlike build/, it is the user's."""
        return self.root / "trees"

    @property
    def guest_tests(self) -> Path:
        return self.find("tests/guest")

    @property
    def build(self) -> Path:
        """Where patchbed writes. List each new file's name in build_folder.NAMES."""
        shared = self.root / "build"
        top = own if (own := shared / OWN_FOLDER).is_dir() else shared
        return top / Path(self.state).relative_to("build")

    @property
    def selection(self) -> Path:
        """The kernel that the last `build` chose."""
        return self.build / "selection.json"

    @property
    def pins(self) -> Path:
        """What each base's name means here. A task with a folder of its own shares this file."""
        return replace(self, state="build").build / "bases.json"

    @property
    def vm(self) -> Path:
        return self.build / "vm"

    @property
    def results(self) -> Path:
        return self.build / "results"
