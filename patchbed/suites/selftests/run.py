"""Running selftests in guests, one test at a time, so that each gets its share of the log."""

import json
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from patchbed import cache, process
from patchbed.errors import GuestLost
from patchbed.guest import console
from patchbed.guest.guest import Guest
from patchbed.guest.machine import Machine
from patchbed.settings import VmSettings
from patchbed.suites.guest_tests.testbed import Testbed
from patchbed.suites.selftests import names, options
from patchbed.suites.selftests.catalogue import Catalogue
from patchbed.suites.selftests.names import Selection
from patchbed.suites.selftests.results import Outcome, Result, Results
from patchbed.suites.selftests.suite import Built
from patchbed.workspace import Workspace

BATCH = 40  # Tests are built and uploaded so many at a time, which any guest has room for.


@dataclass(frozen=True)
class Runner:
    workspace: Workspace  # The first guest is this one's own, and is left running.
    settings: VmSettings
    evidence: Path
    guests: int = 1
    on_result: Callable[[Result], object] = lambda _: None

    def run(self, catalogue: Catalogue, selection: Selection, *, resume: bool = False) -> Results:
        """With `resume`, keep the results that a run of the same tests on the same kernel left."""
        kernel = catalogue.shop.kernel
        self.evidence.mkdir(parents=True, exist_ok=True)
        key = cache.digest(kernel.path.name, catalogue.collection, dict(selection))
        journal = self.workspace.build / "selftests" / f"{key}.jsonl"
        done = {result.name: result for result in _recall(journal)} if resume else {}
        journal.parent.mkdir(parents=True, exist_ok=True)

        tests, batches = list(selection), queue.SimpleQueue[list[str]]()
        size = max(1, min(BATCH, -(-len(tests) // self.guests)))
        for start in range(0, len(tests), size):
            if not done.keys() >= set(batch := tests[start : start + size]):
                batches.put(batch)

        with journal.open("w", buffering=1) as file:

            def note(result: Result) -> None:
                done[result.name] = result
                file.write(f"{json.dumps(asdict(result))}\n")
                self.on_result(result)

            for result in list(done.values()):
                note(result)
            workers = [_Worker(self, number, catalogue) for number in range(self.guests)]

            def work(worker: _Worker) -> None:
                for batch in _drained(batches):
                    built = catalogue.suite.build(batch)
                    for test in (test for test in batch if test not in done):
                        result = worker.run(built, test, selection[test])
                        if worker.dismissed:
                            return
                        note(result)

            _in_parallel(work, workers)
        return Results(kernel, catalogue.collection, tuple(done[test] for test in tests))


class _Worker:
    """One guest at a time: a fresh one after each that was lost or reported trouble."""

    def __init__(self, runner: Runner, number: int, catalogue: Catalogue) -> None:
        place, evidence, shop = runner.workspace, runner.evidence, catalogue.shop
        first = Testbed(place, shop.kernel, runner.settings, evidence, shop.progress)
        self.testbed = first.sibling(number)
        self.machine, self.dismissed = Machine(self.testbed.workspace.vm), False
        self._catalogue = catalogue
        self._uploaded: tuple[object, object, str] = None, None, ""  # guest, files, folder

    def run(self, built: Built, test: str, subtests: tuple[str, ...]) -> Result:
        if error := built.errors.get(test):
            return Result(test, Outcome.UNBUILT, "it does not compile", error)
        catalogue, suite, started = self._catalogue, self._catalogue.suite, time.monotonic()
        result = self._attempt(built, test, suite.command(test, subtests))
        if not result.trouble and (command := suite.command_for_reasons(result)):
            result = result.explained_by(self._attempt(built, test, command))

        absent = names.unmatched(subtests, (one.name for one in result.subtests))
        if absent and not result.trouble:
            reason = result.reason or f"it has no subtest {absent[0]}"
            result = replace(result, outcome=Outcome.FAILED, reason=reason)
        elif any(case.reason for case in result.cases) and not result.trouble:
            source = suite.source(test)
            wanted = options.wanted(catalogue.shop, catalogue.collection, result, source)
            result = replace(result, options=wanted)
        return replace(result, seconds=time.monotonic() - started)

    def _attempt(self, built: Built, test: str, command: str) -> Result:
        guest, output, status, lost = self.testbed.guest(), bytearray(), None, False
        try:
            try:
                line = f"cd {self._folder(built)} && {command} 2>&1"
                status = _execute(guest, test, line, output)
            finally:
                trouble = self.testbed.settle(close=True)
        except GuestLost as error:
            trouble, lost = str(error), True

        result = self._catalogue.suite.read(test, output.decode(errors="replace"), status)
        reports = console.reports(trouble)
        if lost:
            outcome = Outcome.CRASHED if reports else Outcome.HUNG
            result = replace(result, outcome=outcome, reason=trouble.split("\n")[0])
        elif reports:
            reason = f"the kernel reported {reports[0].headline}"
            result = replace(result, outcome=Outcome.FAILED, reason=reason)
        return replace(result, trouble=trouble)

    def clear(self) -> None:
        guest, (holder, _, folder) = self.testbed.current, self._uploaded
        if guest and guest is holder:
            guest.tool(f"rm -rf {folder}")
        self._uploaded = None, None, ""

    def _folder(self, built: Built) -> str:
        guest = self.testbed.guest()
        if self._uploaded[:2] != (guest, built):
            self.clear()
            self._uploaded = guest, built, guest.upload(built.files)
        return self._uploaded[2]


def _execute(guest: Guest, test: str, line: str, output: bytearray) -> int:
    """One test may be hundreds of subtests, so it is given more time while it keeps talking."""
    silence = guest.settings.test_timeout
    cause = f"{test} printed nothing for {silence} s (vm.test_timeout)"
    with (
        guest.ssh.deadline(max(silence, guest.settings.run_timeout), test),
        guest.ssh.countdown(silence, cause) as restart,
    ):

        def hear(chunk: bytes) -> None:
            output.extend(chunk)
            restart()

        return guest.execute(line, hear, hear)


def _in_parallel(work: Callable[[_Worker], None], workers: list[_Worker]) -> None:
    """The first works in this thread, which is the one that gets Ctrl-C."""
    first, *others = workers
    with ThreadPoolExecutor(len(workers)) as pool:
        futures = [pool.submit(work, worker) for worker in others]
        try:
            work(first)
            first.clear()
            for future in futures:
                future.result()
        finally:
            first.testbed.close()
            for worker in others:
                worker.dismissed = True
                worker.machine.stop()
            while wait(futures, timeout=0.1).not_done:
                process.end_children()  # It may be minutes from the end of a build.
    for worker in others:  # One may have been booting just then.
        worker.machine.stop()


def _drained(batches: "queue.SimpleQueue[list[str]]") -> Iterator[list[str]]:
    try:
        while True:
            yield batches.get_nowait()
    except queue.Empty:
        return


def _recall(journal: Path) -> list[Result]:
    """A last line that has no end was cut off."""
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    return [json.loads(line, object_hook=Result.load) for line in lines]
