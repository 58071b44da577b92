"""Running jobs in a fresh guest, and telling from its console what each did and caused."""

import contextlib
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from patchbed.guest import boot, kernel_log, leaks
from patchbed.guest.console import Console
from patchbed.guest.kernel_log import KernelReport
from patchbed.guest.loss import Loss
from patchbed.kbuild.kernel import Build
from patchbed.reviews.exercise import interfaces, layout
from patchbed.reviews.exercise.jobs import Job
from patchbed.reviews.obstacles import Unavailable
from patchbed.reviews.results import Finding
from patchbed.runs import evidence, lockdep
from patchbed.runs.results import CONSOLE
from patchbed.runs.runner import Runner

if TYPE_CHECKING:
    from patchbed.guest.guest import Guest

PROGRAM = "exercise"
MARKER = re.compile(rf"^.*?{kernel_log.MARKER}{PROGRAM} (\d+) (.*)\n", re.MULTILINE)
PID = re.compile(r"\bpid (\d+),")  # in a job's first marker, and in a leak
INJECTED = re.compile(r"FAULT_INJECTION: forcing a failure.*?(?:</TASK>|\Z)", re.DOTALL)
SECONDS_FOR_A_JOB = 600  # The guest's program gives one up before that.


@dataclass
class Attempt:
    """What became of one job."""

    job: Job
    pid: int  # The processes that it starts have the next numbers.
    ending: str = ""  # such as "ends", or "is refused". It has none if the job was cut off.
    detail: str = ""
    reached: int = 0  # the highest number of an allocation that it was to fail

    @property
    def is_broken(self) -> bool:
        return self.ending in ("is too slow", "has crashed")

    @property
    def allocations(self) -> int:
        return int(self.detail) if self.ending == "ends" and self.detail.isdecimal() else 0


@dataclass(frozen=True)
class Sighting:
    report: KernelReport
    attempt: int | None  # which was running, or had allocated what leaked, if that is known
    is_leak: bool = False
    injected: str = ""  # the fault injector's trace of the allocation that failed before it


@dataclass
class Trial:
    kernel: Build
    runner: Runner
    guest: "Guest"
    at_boot: set[str]  # the signatures of reports that are the check `boot`'s business
    attempts: list[Attempt] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    is_spoiled: bool = False  # The kernel has reported something, even if that is allowed.
    has_lockdep_off: bool = False

    @property
    def loss(self) -> str:
        return self.guest.lost.summary if self.guest.lost else ""

    def run(self, jobs: Sequence[Job], *, seconds: float | None = None) -> None:
        """With `seconds`, the jobs share that time, and none begins after a kernel report."""
        first, printed = len(self.attempts), list[bytes]()
        limit = [f"--seconds={seconds:.0f}"] if seconds else []
        line = command(self.kernel, jobs, f"--first={first}", *limit)
        with (
            self._reading(jobs),
            self.guest.ssh.deadline((seconds or 0) + SECONDS_FOR_A_JOB * len(jobs), PROGRAM),
        ):
            status = self.guest.execute_openly(line, printed.append, printed.append)
        if not (self.is_spoiled or self.loss) and (status or not self.attempts[first:]):
            said = b"".join(printed).decode(errors="replace").strip()[-2000:]
            reason = f"the guest's {PROGRAM} exits with {status}, and has not done its jobs"
            raise Unavailable(reason, [Finding(said)] if said else [])

    def finish(self, *, scan: bool) -> None:
        """Wait for late reports. With `scan`, ask kmemleak too."""
        found = []
        if not self.loss:
            with self._reading([]):
                self.guest.wait(0 if scan else self.runner.settings.settle_ms)
                found = leaks.find(self.guest) if scan else []
        for report in filter(self._counts, found):
            earlier = [n for n, one in enumerate(self.attempts) if one.pid <= _pid(report.text)]
            self.sightings.append(Sighting(report, max(earlier, default=None), is_leak=True))

    @contextlib.contextmanager
    def _reading(self, jobs: Sequence[Job]) -> Iterator[None]:
        """Note what the console has got by the end of the block, in which the guest may be lost."""
        console, first = (
            Console(self.guest.console.path, self.guest.console.offset),
            len(self.attempts),
        )
        with contextlib.suppress(Loss):
            yield
            self.guest.read_log()
        log = console.unread()

        # Another CPU's report may have a marker in its midst, so reports are found in the whole.
        events = [(found.start(), found) for found in MARKER.finditer(log)]
        reports = [(at, one) for at, one in kernel_log.located_reports(log) if not _is_summary(one)]
        since = 0
        both: list[tuple[int, re.Match[str] | KernelReport]] = [*events, *reports]
        for offset, event in sorted(both, key=lambda pair: pair[0]):
            if isinstance(event, KernelReport):
                self._note_report(event, log[since:offset])
            else:
                self._note_marker(int(event[1]), event[2], jobs[len(self.attempts) - first :])
                since = offset

    def _note_marker(self, number: int, text: str, waiting: Sequence[Job]) -> None:
        word, _, detail = text.strip().partition(": ")
        if word == "begins" and number == len(self.attempts) and waiting:
            self.attempts.append(Attempt(waiting[0], _pid(detail)))
        elif number < len(self.attempts):
            attempt = self.attempts[number]
            if nth := re.fullmatch(r"fails allocation (\d+)", word):
                attempt.reached = max(attempt.reached, int(nth[1]))
            else:
                attempt.ending, attempt.detail = word, detail

    def _note_report(self, report: KernelReport, before: str) -> None:
        number = len(self.attempts) - 1 if self.attempts else None
        if self.runner.results:
            during = str(self.attempts[-1].job) if self.attempts else PROGRAM
            lockdep.note(self.runner.results, self.kernel, during, [report])
        is_sequel = report.is_panic and self.is_spoiled
        self.is_spoiled = True
        self.has_lockdep_off |= report.stops_lockdep
        if self._counts(report) and not is_sequel:
            trace = INJECTED.search("\n".join(map(kernel_log.message_of, before.split("\n"))))
            self.sightings.append(Sighting(report, number, injected=trace[0] if trace else ""))

    def _counts(self, report: KernelReport) -> bool:
        allowed = evidence.is_allowed(report, self.runner.settings.allow_report)
        return not allowed and report.signature not in self.at_boot


@contextlib.contextmanager
def begun(runner: Runner, kernel: Build, jobs: Sequence[Job], *, scans: bool) -> Iterator[Trial]:
    """Start a guest that has what some jobs need, and end it after the block."""
    settings = replace(
        runner.settings,
        packages=sorted({*runner.settings.packages, *packages(jobs)}),
        leaks=scans,
        boot_timeout=runner.settings.boot_timeout * (2 if scans else 1),
    )
    machine = runner.machine
    try:
        with machine.locked(runner.progress):
            guest = boot.start(machine, kernel, settings, runner.progress)
        with contextlib.closing(guest):
            reports = kernel_log.scan(guest.read_log()[0])
            if runner.results:
                lockdep.note(runner.results, kernel, "boot", reports)
            known, is_off = (
                {one.signature for one in reports},
                any(r.stops_lockdep for r in reports),
            )
            yield Trial(kernel, runner, guest, known, has_lockdep_off=is_off)
    finally:
        machine.stop()
        if runner.results and machine.console.exists():
            runner.results.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(machine.console, runner.results / CONSOLE)


def packages(jobs: Sequence[Job]) -> list[str]:
    return sorted({name for job in jobs for name in interfaces.packages(job.action)})


def command(kernel: Build, jobs: Sequence[Job], *options: str) -> str:
    """kmemleak allocates a record for each object. Failing those would only waste tries."""
    words = [job.word(kernel) for job in jobs]
    records = layout.locate(kernel, {"kmemleak_alloc"})
    spare = [f"--spare={records}"] if records and any("--fail" in word for word in words) else []
    return shlex.join([PROGRAM, *options, *spare, *words])


def _is_summary(report: KernelReport) -> bool:
    return bool(leaks.SUMMARY.match(report.headline))


def _pid(text: str) -> int:
    return int(found[1]) if (found := PID.search(text)) else 0
