"""A guest saved as it finished booting, so that the next one need not boot."""

import contextlib
import os
import shutil
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from patchbed import state
from patchbed.errors import HostError
from patchbed.guest import monitor
from patchbed.guest.machine import KEYS, PAYLOAD, Machine

KEPT = 4  # for each workspace
MEMORY, BOOT_LOG = "memory", "boot.log"
GUEST_FILES = PAYLOAD, *KEYS  # what the saved guest expects to find again


@dataclass(frozen=True)
class Manifest:
    checksum: int  # QEMU would take damaged memory without a word.
    pmu_probe: dict[str, bool] | None
    qemu: list[str]  # the command line
    kernel: str  # the cache entry, whose modules the payload has
    tried: list[str]  # those of them that have run


@dataclass(frozen=True)
class Snapshot:
    machine: Machine
    key: str

    @property
    def folder(self) -> Path:
        return self.machine.folder / "snapshots" / self.key

    @property
    def memory(self) -> Path:
        return self.folder / MEMORY

    def take(self, *, seconds: int) -> None:
        """Save the running guest, which goes on. It counts only once it is sealed."""
        self.discard()
        self.folder.mkdir(parents=True)
        with monitor.connected(self.machine, seconds) as ask:
            ask("stop")
            try:
                shutil.copy(self.machine.console, self.folder / BOOT_LOG)
                ask("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
                ask("migrate", uri=f"exec:cat >{self.memory.relative_to(self.machine.folder)}")
                while (report := ask("query-migrate"))["status"] not in ("completed", "failed"):
                    time.sleep(monitor.POLL_SECONDS)
            finally:
                ask("cont")
        if report["status"] == "failed":
            raise HostError(report.get("error-desc", f"see {self.machine.log}"))
        for name in GUEST_FILES:
            shutil.copy(self.machine.folder / name, self.folder)

    def seal(self, pmu_probe: dict[str, bool] | None, kernel: Path, tried: list[str]) -> None:
        qemu = self.machine.qemu_command()
        manifest = Manifest(self._checksum(), pmu_probe, qemu, str(kernel), tried)
        state.save(self.folder / "manifest.json", manifest)
        newest_first = sorted(self.folder.parent.iterdir(), key=os.path.getmtime, reverse=True)
        for old in newest_first[KEPT:]:
            shutil.rmtree(old)

    def put_in_place(self) -> Manifest | None:
        """If the snapshot exists, copy its files to where QEMU and SSH will look for them."""
        manifest = state.load(self.folder / "manifest.json", Manifest)
        with contextlib.suppress(FileNotFoundError):
            if manifest and self.memory.exists():
                for name in GUEST_FILES:
                    shutil.copy(self.folder / name, self.machine.folder)
                shutil.copy(self.folder / BOOT_LOG, self.machine.console)
                self.folder.touch()
                return manifest
        return None

    def resume(self, manifest: Manifest, *, seconds: int) -> None:
        """Verify the checksum while QEMU loads the memory, and then let the guest run."""
        if manifest.checksum != self._checksum():
            raise HostError(f"{self.folder} is damaged")
        with monitor.connected(self.machine, seconds) as ask:
            while ask("query-status")["status"] == "inmigrate":
                time.sleep(monitor.POLL_SECONDS)
            ask("cont")

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _checksum(self) -> int:
        checksum = 0
        for name in (MEMORY, BOOT_LOG, *GUEST_FILES):
            with (self.folder / name).open("rb") as file:
                while chunk := file.read(1 << 20):
                    checksum = zlib.crc32(chunk, checksum)
        return checksum
