"""Turning pytest's reports into cases, in its main process or from pytest-xdist's workers."""

import dataclasses
from collections.abc import Generator
from pathlib import Path
from typing import Any, Self

import pytest

from patchbed import state
from patchbed.runs import terminal
from patchbed.runs.report import Case, Outcome
from patchbed.suites.guest_tests.job import FINDINGS, Findings

JUDGED = "patchbed_case"  # on a guest test's report: what the judge found in that phase


class Recorder:
    """A pytest plug-in."""

    NAME = "patchbed-recorder"

    def __init__(self, config: pytest.Config) -> None:
        self.findings = Findings()
        self._config = config
        self._set_up: dict[str, Case] = {}
        self._job: Path | None = config.getoption("--patchbed-job")
        self._is_worker = hasattr(config, "workeroutput")

    @classmethod
    def of(cls, config: pytest.Config) -> Self:
        recorder = config.pluginmanager.get_plugin(cls.NAME)
        assert isinstance(recorder, cls)
        return recorder

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.findings.uncollected.append(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._job or hasattr(report, JUDGED):
            case, tests = _case_of(report), self.findings.tests
            if report.when == "setup" and case.outcome is Outcome.PASSED:
                self._set_up[case.name] = case  # It is no pass until it has been called.
                return
            if earlier := self._set_up.pop(case.name, None) or tests.get(case.name):
                if report.when == "teardown" and case.name not in tests:
                    earlier = Case(case.name, Outcome.SKIPPED, "it was not called")
                in_guest = earlier.in_guest or case.in_guest
                merged = earlier.merged(case)
                case = dataclasses.replace(merged, in_guest=in_guest, properties=case.properties)
            tests[case.name] = case

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            result = yield
            self.findings.finished = True
            return result
        except (pytest.Session.Failed, KeyboardInterrupt):  # pytest-xdist raises the second.
            failures, most = session.testsfailed, self._config.getoption("maxfail")
            self.findings.finished = bool(most and failures >= most)
            raise
        finally:
            if not (self._job or self._is_worker):  # Or else the runner shows these.
                for case in (self.findings.boot, self.findings.after):
                    self._fail_as_a_test(case)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if saved := getattr(node, "workeroutput", {}).get(self.NAME):
            self.findings.add(state.typed(saved, Findings))

    def pytest_sessionfinish(self) -> None:
        if self._is_worker:
            without_tests = dataclasses.replace(self.findings, tests={})
            self._config.workeroutput[self.NAME] = state.plain(without_tests)  # type: ignore[attr-defined]
        elif self._job:
            state.save(self._job / FINDINGS, self.findings)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        found = self.findings
        if found.left_out:
            reasons = ", ".join(f"{count} {reason}" for reason, count in found.left_out.items())
            terminalreporter.line(f"{sum(found.left_out.values())} left out: {reasons}")
        if found.no_pmu:
            terminalreporter.line(f"Tests were skipped because there is no PMU: {found.no_pmu}")
        cases = () if self._job else (found.boot, *found.tests.values(), found.after)
        for headline in dict.fromkeys(headline for case in cases for headline in case.allowed):
            terminalreporter.line(terminal.allowed(headline))

    def _fail_as_a_test(self, case: Case) -> None:
        """So that pytest's summary, exit status and JUnit all have trouble outside the tests."""
        if case.outcome.bad:
            place, text = ("kernel", None, case.name), terminal.trouble(case)
            report = pytest.TestReport(f"kernel::{case.name}", place, {}, "failed", text, "call")
            self._config.hook.pytest_runtest_logreport(report=report)


def _case_of(report: pytest.TestReport) -> Case:
    """One phase of a test: its setup, its call or its teardown."""
    outcome, reason, log = Outcome.PASSED, "", ""
    judged = state.typed(saved, Case) if (saved := getattr(report, JUDGED, None)) else None
    if report.skipped:
        why = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        outcome, reason = Outcome.SKIPPED, why.removeprefix("Skipped: ")
    elif report.failed and not (judged and report.longreprtext == judged.trouble.strip()):
        outcome, log = Outcome.FAILED, report.longreprtext
        crash = getattr(report.longrepr, "reprcrash", None)
        reason = (crash.message if crash else log).partition("\n")[0]
    case = Case(
        report.nodeid,
        outcome,
        reason,
        log,
        in_guest=bool(judged and judged.in_guest),
        guard=bool(judged and judged.guard),
        properties=tuple((name, str(value)) for name, value in report.user_properties),
        seconds=report.duration,
    )
    return case.merged(judged) if judged else case
