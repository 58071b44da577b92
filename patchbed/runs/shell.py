"""How a suite runs commands in the guest."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from patchbed.errors import GuestLost

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest


@dataclass(frozen=True)
class Output:
    text: str  # standard output and standard error, as they came
    status: int | None  # None if the guest was lost meanwhile


@dataclass(frozen=True)
class Shell:
    """A guest, and the folder in it that has the suite's files."""

    guest: "Guest"
    folder: str
    test: str
    results: Path | None = None  # the directory for the run's results, if it keeps any

    def run(self, command: str, *, must_keep_printing: bool = False) -> Output:
        """Run a command line. If the guest is lost, return what it had printed until then.

        With `must_keep_printing`, the guest counts as hung after vm.test_timeout of silence.
        """
        from patchbed.guest.reply import Reply  # It brings paramiko.

        printed, status = Reply(self.guest.settings), None
        with contextlib.suppress(GuestLost), contextlib.ExitStack() as stack:
            restart = None
            if must_keep_printing:
                seconds = self.guest.settings.test_timeout
                cause = f"{self.test} printed nothing for {seconds} s (vm.test_timeout)"
                restart = stack.enter_context(self.guest.ssh.countdown(seconds, cause))

            def receive(chunk: bytes) -> None:
                printed.add(chunk)
                if restart:
                    restart()

            line = f"exec 2>&1; cd {self.folder} || exit; {command}"
            status = self.guest.execute_openly(line, receive, receive)
        return Output(printed.text, status)
