"""Where things are: in the user's workspace, and shipped with patchbed."""

from dataclasses import dataclass
from pathlib import Path

SHIPPED = Path(__file__).resolve().parent.parent
GUEST_TOOLS = SHIPPED / "guest-tools"
TEMPLATES = SHIPPED / "templates"


@dataclass(frozen=True)
class Workspace:
    root: Path
    state: str = "build"  # A task with a kernel and a guest of its own has a folder under it.

    @property
    def patches(self) -> Path:
        return self.root / "patches"

    @property
    def trees(self) -> Path:
        """Where series are edited. Unlike build/, it is the user's."""
        return self.root / "trees"

    @property
    def fragments(self) -> Path:
        return self.root / "kernel-config"

    @property
    def guest_tests(self) -> Path:
        return self.root / "tests" / "guest"

    @property
    def selftests(self) -> Path:
        """The default set: the workspace's own list, or else the shipped one."""
        own = self.root / "tests" / "selftests.txt"
        return own if own.exists() else SHIPPED / own.relative_to(self.root)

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
