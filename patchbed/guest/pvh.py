"""When to boot vmlinux itself, by its PVH entry, which spares the guest unpacking the image.

That is only once a bzImage with the same boot code has booted in this workspace without a report.
"""

from dataclasses import dataclass

from patchbed import state
from patchbed.guest.console import Console
from patchbed.guest.machine import PVH, Machine
from patchbed.kbuild import boot_code
from patchbed.kbuild.kernel import Kernel
from patchbed.settings import VmSettings


@dataclass(frozen=True)
class _Proven:
    boot_code: str
    has_pvh: bool = True  # It is false once such a vmlinux has failed to start.


def will_do(machine: Machine, kernel: Kernel, settings: VmSettings) -> bool:
    """The user's own parameters may be meant for the boot code, or for other firmware."""
    proven = state.load(machine.folder / PVH, _Proven) == _Proven(boot_code.of(kernel.path))
    return proven and not (settings.append or settings.qemu_args or machine.paused)


def note_boot_of_image(machine: Machine, kernel: Kernel, *, pvh_failed: bool) -> None:
    code, known = boot_code.of(kernel.path), state.load(machine.folder / PVH, _Proven)
    is_news = pvh_failed or not known or known.boot_code != code
    if code and is_news and not Console(machine.console).reports():
        state.save(machine.folder / PVH, _Proven(code, has_pvh=not pvh_failed))
