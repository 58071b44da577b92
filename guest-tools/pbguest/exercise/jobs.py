"""Run jobs, each in a process of its own, and say in the kernel's log how far each has come.

    exercise [--seconds=N] [--first=N] [--spare=RANGE] JOB...

A job is one word: 'ACTION [ARGUMENT...] [--fail=RANGE [--tries=N]]'.

With --seconds, the jobs share about that time, and none begins after a report of the kernel.
They are numbered from --first. No allocation under --spare is counted, or fails.
With --fail, the allocations under that code are counted. With --tries too, each step of the action
is repeated with its first allocation failing, then its second, and so on up to the Nth.
"""

import contextlib
import math
import os
import re
import select
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from pbguest.exercise import core, faults, files, modules, network, storage, tracing
from pbguest.exercise.system import Action, Step, attempt, closing, write

ACTIONS: dict[str, Action] = {
    action.__name__: action
    for part in (core, files, modules, network, storage, tracing)
    for action in part.ACTIONS
}
MARKER = "patchbed: exercise"
REPORT = re.compile(r"Call [Tt]race:|BUG: |WARNING: |UBSAN: ")
HANG = re.compile(r"INFO: task .* blocked .*for more than")
# After an oops or a deadlock, locks stay held, and all that follows would only wait for them.
SYSCTLS = {"panic_on_oops": 1, "hung_task_timeout_secs": 60}
FEWEST_TRIES, OVERTIME_SECONDS = 4, 30  # for each step, and what a job may overrun for those
JOB_SECONDS, DYING_SECONDS, SECONDS_AFTER_A_REPORT = 300, 240, 3


class Log:
    """What the kernel logs from now on. The jobs' own lines are printed too."""

    def __init__(self) -> None:
        self._file = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._file, 0, os.SEEK_END)
        self.first_report, self.has_hang = math.inf, False

    def catch_up(self) -> None:
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            while record := os.read(self._file, 8192).decode(errors="replace"):
                message = record.partition(";")[2]
                if message.startswith(MARKER):
                    print(message.removeprefix(MARKER).strip(), flush=True)
                elif REPORT.match(message):
                    self.first_report = min(self.first_report, time.monotonic())
                self.has_hang |= bool(HANG.match(message))


def main() -> None:
    if "patchbed_root=" not in Path("/proc/cmdline").read_text():
        sys.exit("exercise: this would upset a real machine, so it runs only in patchbed's guest")
    jobs, options = _split(sys.argv[1:])
    if not jobs or any((job.split() or [""])[0] not in ACTIONS for job in jobs):
        sys.exit(f"{__doc__}\nThe actions are: {', '.join(sorted(ACTIONS))}")
    for name, value in SYSCTLS.items():
        attempt(write, f"/proc/sys/kernel/{name}", value)

    end, log = time.monotonic() + float(options.get("seconds", math.inf)), Log()
    for index, job in enumerate(jobs):
        number, left = index + int(options.get("first", 0)), end - time.monotonic()
        if not (child := os.fork()):
            _be_job(number, job, options.get("spare", ""), share=left / (len(jobs) - index))
        has_ended = _await(number, child, log, hurried=end < math.inf)
        if not has_ended or (end < math.inf and log.first_report < math.inf):
            break
        if time.monotonic() > end:
            break


def _split(words: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    plain, options = [], {}
    for word in words:
        if word.startswith("--"):
            name, _, options[name] = word[2:].partition("=")
        else:
            plain.append(word)
    return plain, options


def _say(number: int, text: str) -> None:
    write("/dev/kmsg", f"{MARKER} {number} {text[:200]}\n")


def _be_job(number: int, job: str, spare: str, *, share: float) -> None:
    """Do a job, and exit. Its process id tells the host which job a leak is from."""
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)  # SSH would wait for a stuck job's output.
        for stream in range(3):
            os.dup2(nothing, stream)
        _say(number, f"begins: pid {os.getpid()}, {job}")
        (name, *arguments), options = _split(job.split())
        injector = faults.Injector(options.get("fail", ""), spare, explains=share == math.inf)
        end, tries, count = time.monotonic() + share, int(options.get("tries", 0)), 0
        done = False
        for step in ACTIONS[name](*arguments):
            injector.aim()
            if tries:
                count = max(count, _fail_each(number, step, injector, tries, end))
            else:
                with injector.counting():
                    done |= attempt(step)
                count += injector.counted
        _say(number, f"ends: {count}" if done or tries else "is refused")
    except OSError as error:
        _say(number, f"is refused: {error}")
    except BaseException as error:
        _say(number, f"has crashed: {error!r}")
    finally:
        os._exit(0)


def _fail_each(number: int, step: Step, injector: faults.Injector, tries: int, end: float) -> int:
    """Return how many allocations were failed. Half of the time is left for the later steps."""
    halfway = (time.monotonic() + end) / 2
    for nth in range(1, tries + 1):
        _say(number, f"fails allocation {nth}")
        with injector.failing(nth):
            attempt(step)
        if injector.counted < nth:
            return nth - 1
        if time.monotonic() > (halfway if nth >= FEWEST_TRIES else end + OVERTIME_SECONDS):
            return nth
    return tries


def _await(number: int, child: int, log: Log, *, hurried: bool) -> bool:
    """Return whether a job has ended. One that is too slow is killed."""
    limit = time.monotonic() + JOB_SECONDS
    is_killed = False
    with closing(os.pidfd_open(child)) as handle:
        while True:
            has_ended = bool(select.select([handle], [], [], 1)[0])
            log.catch_up()
            now = time.monotonic()
            is_stuck = log.has_hang or (hurried and now > log.first_report + SECONDS_AFTER_A_REPORT)
            if is_stuck:
                attempt(os.killpg, child, signal.SIGKILL)
            if has_ended or is_stuck or now > limit + DYING_SECONDS:
                return has_ended
            if now > limit and not is_killed:
                _say(number, "is too slow")
                os.killpg(child, signal.SIGKILL)
                is_killed = True
