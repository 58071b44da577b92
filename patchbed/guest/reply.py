"""Collecting a guest's output in memory, up to a limit."""

from patchbed.guest.ssh import Disconnected
from patchbed.settings import VmSettings


class Reply(bytearray):
    """Output that is needed whole. A guest that sends too much is given up, as if it had hung."""

    def __init__(self, settings: VmSettings) -> None:
        super().__init__()
        self._limit = settings.output_limit

    def add(self, chunk: bytes) -> None:
        """Call this inside Guest.watched(), as every sink of a command is."""
        if len(self) + len(chunk) > self._limit << 20:
            raise Disconnected(f"the guest printed over {self._limit} MiB (vm.output_limit)")
        self.extend(chunk)

    @property
    def text(self) -> str:
        return self.decode(errors="replace")
