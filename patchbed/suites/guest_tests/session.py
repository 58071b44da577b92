"""The guest that one pytest process's tests share, and the judge's findings on each of them."""

import contextlib
import dataclasses

import pytest

from patchbed.errors import GuestLost
from patchbed.guest.guest import Guest
from patchbed.guest.remote import Agent
from patchbed.runs import provenance
from patchbed.runs.judge import Judge
from patchbed.runs.report import Case
from patchbed.suites.guest_tests import marks
from patchbed.suites.guest_tests.job import Job


class GuestSession:
    def __init__(self, job: Job, worker: int, *, under_runner: bool) -> None:
        self.job = job
        self.judge = Judge(job.kernel, job.settings, job.state, results=job.results, number=worker)
        self._describe = not under_runner and not worker  # The runner has done it already.
        self._agent: tuple[Guest, Agent] | None = None
        self._found: list[Case] = []

    def guest(self) -> Guest:
        guest = self.judge.guest()
        if self._describe and self.job.results:
            provenance.write(guest, self.job.results)
            self._describe = False
        return guest

    def agent(self) -> Agent:
        if not self._live_agent():
            self._agent = (guest := self.guest()), Agent(guest)
        assert self._agent
        return self._agent[1]

    def check(self, item: pytest.Item) -> None:
        self._found.append(self.judge.check(item.nodeid, marks.named(item, "allow_report")))

    def end_test(self, item: pytest.Item) -> None:
        """Close what the test opened, and check again: closing is as likely to warn as using."""
        try:
            if (agent := self._live_agent()) and not self.judge.spoiled:
                with contextlib.suppress(GuestLost):  # The check finds out what became of it.
                    agent.reset()
        finally:
            self.check(item)
            self._found.append(self.judge.end_test(item.nodeid, marks.named(item, "allow_report")))

    def take_findings(self, item: pytest.Item, phase: str) -> Case:
        """What the judge has found in one phase of a test: its setup, call or teardown."""
        found, self._found = self._found, []
        case = Case(item.nodeid, in_guest=phase == "call")
        for more in found:
            case = case.merged(more)
        return dataclasses.replace(case, guard=bool(item.get_closest_marker("guard")))

    def _live_agent(self) -> Agent | None:
        if self._agent and self._agent[0] is self.judge.current and self._agent[1].alive:
            return self._agent[1]
        return None
