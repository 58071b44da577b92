"""Choosing the guest for each test, and checking its kernel log and taint flags."""

import contextlib
import dataclasses
import itertools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from patchbed.guest import boot, kernel_log, leaks
from patchbed.guest.history import Checkpoint
from patchbed.guest.loss import Loss
from patchbed.guest.machine import Machine
from patchbed.kbuild.kernel import Kernel
from patchbed.progress import SILENT, Progress
from patchbed.runs import evidence, lockdep
from patchbed.runs.report import AFTER, BOOT, Case
from patchbed.runs.results import CONSOLE, DUMP
from patchbed.settings import VmSettings

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest


class Judge:
    """Hands out one guest at a time, and reads its log and taint flags around each test.

    For each test, call guest(), run the test, call check(), and then end_test(). After the last
    one, call finish(). What the kernel said outside the tests is then in `boot` and `after`.
    """

    def __init__(
        self,
        kernel: Kernel,
        settings: VmSettings,
        state: Path,
        *,
        results: Path | None = None,
        progress: Progress = SILENT,
        number: int = 0,
        fresh_guest: bool = True,
        on_finish: Callable[["Guest"], object] = lambda _: None,
    ) -> None:
        """`number` tells apart judges that share a run. 0 has the guest in `state`/vm."""
        self.kernel, self.settings = kernel, settings
        self.boot, self.after = Case(BOOT), Case(AFTER)
        self.current: Guest | None = None
        self.machine = Machine(state / _slot(number) / "vm")  # of the latest guest
        self._state, self._progress, self._number = state, progress, number
        self.results = results and results / _slot(number)
        self._fresh_guest, self._on_finish = fresh_guest, on_finish
        self._checkpoint = Checkpoint()  # of the current guest
        self._saved = 0  # how much of its console is among the results
        self._spoiled = False  # whether it must not run another test
        self._booting = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def guest(self, *, for_test: bool = True) -> "Guest":
        """Raises Loss if the kernel does not boot, which `boot` then says too."""
        if not self.current:
            try:
                self._acquire(for_test)
            except Loss as loss:
                self._note_boot(evidence.of_loss(BOOT, loss, self.settings.allow_report))
                raise
        assert self.current
        return self.current

    def check(self, name: str, allow: Sequence[str] = ()) -> Case:
        """A case for what the kernel has said since the last check. `allow` is for this test."""
        case = self._read(name, [*self.settings.allow_report, *allow])
        # A report that only this test allows may have spent a WARN_ONCE that the next one needs.
        self._spoiled |= case.outcome.trouble or bool(allow and case.allowed)
        return case

    @property
    def spoiled(self) -> bool:
        return self._spoiled

    def spoil(self) -> None:
        """Have the next test start in a fresh guest."""
        self._spoiled = True
        if self.current:
            self.current.machine.history.mark_troubled()

    def end_test(self, name: str, allow: Sequence[str] = ()) -> Case:
        """Let go of a spoiled guest, after waiting for its late reports. It stays up to look at."""
        if not self._spoiled:
            return Case(name)
        late = self._read_late(name, allow)
        self.spoil()
        self.release()
        return late

    def finish(self) -> None:
        """Wait for what the last test has left to timers, work items and RCU callbacks."""
        self.after = self.after.merged(self._read_late(AFTER))
        if self.current and not self.current.lost:
            self._on_finish(self.current)
        self.release()

    def release(self) -> None:
        """Disconnect. Only the guest in `state`/vm is left running."""
        if guest := self.current:
            self.current, self._spoiled = None, False
            guest.close()
            if guest.machine.folder.parent != self._state:
                guest.machine.stop_unless_in_use()

    def abort(self) -> None:
        """From another thread: end its guest, even one that is still booting."""
        if guest := self.current:
            guest.machine.stop(only=guest.state)
        elif self._booting:
            self.machine.stop()

    def _acquire(self, for_test: bool) -> None:
        """Take the first machine whose guest will do, or may be replaced."""
        for number in itertools.count(self._number):
            self.machine = machine = Machine(self._state / _slot(number) / "vm")
            with machine.locked(self._progress):
                if not self._keep(machine):
                    if machine.in_use():
                        self._progress.say("another command is using the guest: starting a second")
                        continue
                    self._start(machine)
                if for_test:
                    machine.history.mark_used()
                return

    def _keep(self, machine: Machine) -> bool:
        """Connect to the machine's guest, if tests may run in it."""
        history, allow = machine.history, self.settings.allow_report
        used, checkpoint = history.used, history.checkpoint() or Checkpoint()
        # A report that was allowed then, and is not now, may have spent a WARN_ONCE.
        spent = history.troubled or not {*checkpoint.allowed_by} <= {*allow}
        suits = boot.runs(machine, self.kernel, self.settings, self._progress)
        if not suits or spent or (used and self._fresh_guest):
            if suits and spent:
                self._progress.say("the running kernel has had a problem, so a new guest starts")
            if not machine.in_use():  # Or else the command that uses it will judge it.
                self._account_for(machine, evidence.unjudged(machine, allow, self.kernel), used)
            return False

        name = evidence.BETWEEN if used else BOOT
        try:
            guest = boot.attach(machine, self.kernel, self.settings)
        except Loss as loss:
            self._save_dump(loss)
            self._account_for(machine, evidence.of_loss(name, loss, allow), used)
            return False
        self._adopt(guest, checkpoint if used else Checkpoint())
        self._note_boot(found := self._read(name, allow))
        if guest.lost or (used and found.outcome.trouble):
            self.release()
        return bool(self.current)

    def _start(self, machine: Machine) -> None:
        self._booting = True
        try:
            guest = boot.start(machine, self.kernel, self.settings, self._progress)
        except Loss as loss:
            self._save_console(machine, from_start=True)
            self._save_dump(loss)
            raise
        finally:
            self._booting = False
        self._adopt(guest, Checkpoint())
        # Tests run even after a report at boot, since every fresh guest would repeat it.
        self._note_boot(self._read(BOOT, self.settings.allow_report))
        if guest.lost:
            self.release()
            raise guest.lost

    def _adopt(self, guest: "Guest", checkpoint: Checkpoint) -> None:
        self.current, self._checkpoint, self._saved = guest, checkpoint, 0
        guest.console.offset = checkpoint.offset

    def _account_for(self, machine: Machine, found: Case, used: bool) -> None:
        """Note what a guest that is about to be replaced did after it was last judged.

        That counts against this run if the guest had this kernel, unless an earlier command may
        have caused it and this run starts afresh anyway.
        """
        if not found.outcome.bad:
            return
        last = machine.last_state()
        if last and last.kernel == str(self.kernel.image) and not (used and self._fresh_guest):
            self._note_boot(found if used else dataclasses.replace(found, name=BOOT))
            self._save_console(machine, from_start=True)
        else:
            self._progress.say(f"in the last guest, {found.reason}")

    def _note_boot(self, found: Case) -> None:
        name = found.name if found.outcome > self.boot.outcome else self.boot.name
        self.boot = dataclasses.replace(self.boot.merged(found), name=name)

    def _read_late(self, name: str, allow: Sequence[str] = ()) -> Case:
        if not self.current or self.current.lost:
            return Case(name)
        return self._read(name, [*self.settings.allow_report, *allow], late=True)

    def _read(self, name: str, allow: Sequence[str], *, late: bool = False) -> Case:
        if not (guest := self.current):
            return Case(name)
        try:
            if guest.lost:
                raise guest.lost
            guest.wait(self.settings.settle_ms if late else 0)
            guest.flush()
            leaked = leaks.find(guest) if late and self.settings.leaks else []
            log, flags = guest.read_log()
        except Loss as loss:
            self._save_dump(loss)
            return evidence.of_loss(name, loss, allow)
        finally:
            self._save_console(guest.machine)

        reports, last = kernel_log.scan(log), self._checkpoint
        if self.settings.leaks:
            reports = [one for one in reports if not leaks.SUMMARY.match(one.headline)] + leaked
        if self.results:
            lockdep.note(self.results, self.kernel, name, reports)
        explained = last.taints + "".join(report.taints for report in reports)
        reports += evidence.unexplained_taints(flags, explained)
        case = evidence.of_reports(name, reports, allow, self.kernel)
        self._checkpoint = Checkpoint(
            guest.console.offset,
            taints="".join(sorted({*last.taints, *"".join(report.taints for report in reports)})),
            allowed_by=sorted({*last.allowed_by, *(allow if case.allowed else ())}),
        )
        guest.machine.history.advance(self._checkpoint)
        if case.outcome.trouble:
            guest.machine.history.mark_troubled()
        return case

    def _save_console(self, machine: Machine, *, from_start: bool = False) -> None:
        """The results get the console of every guest, one after the other."""
        if from_start:
            self._saved = 0
        if self.results:
            self.results.mkdir(parents=True, exist_ok=True)
            with (
                machine.console.open("rb") as console,
                (self.results / CONSOLE).open("ab") as copy,
            ):
                console.seek(self._saved)
                shutil.copyfileobj(console, copy)
                self._saved = console.tell()

    def _save_dump(self, loss: Loss) -> None:
        """The results keep the first."""
        if self.results and loss.dump:
            self.results.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                (self.results / DUMP).hardlink_to(loss.dump)


def _slot(number: int) -> str:
    """The subfolder for a guest's state and results."""
    return f"guest-{number + 1}" if number else "."
