"""Where things are: in the user's workspace, and shipped with patchbed."""

from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
INSTALLED = (_PACKAGE / "shipped").is_dir()  # from a wheel, and not run from its checkout
SHIPPED = _PACKAGE / "shipped" if INSTALLED else _PACKAGE.parent
PROGRAM = "patchbed" if INSTALLED else "invoke"  # for messages that name the next step
GUEST_TOOLS = SHIPPED / "guest-tools"
TEMPLATES = SHIPPED / "templates"


@dataclass(frozen=True)
class Workspace:
    root: Path
    state: str = "build"  # A task with a kernel and a guest of its own has a folder under it.

    @classmethod
    def around(cls, folder: Path) -> "Workspace":
        """The nearest one that holds this folder, or else the folder itself."""
        signs = "invoke.yaml", "build/selection.json"
        roots = (at for at in (folder, *folder.parents) for sign in signs if (at / sign).exists())
        return cls(next(roots, folder))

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
        return self.root / self.state

    @property
    def selection(self) -> Path:
        """The kernel that the last `build` chose."""
        return self.build / "selection.json"

    @property
    def vm_settings(self) -> Path:
        """How the last task wanted its guest, for pytest to boot more of the same."""
        return self.build / "vm-settings.json"

    @property
    def vm(self) -> Path:
        return self.build / "vm"

    @property
    def results(self) -> Path:
        return self.build / "results"
