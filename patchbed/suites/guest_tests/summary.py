"""What is said of a run as a whole, whether one process ran it or pytest-xdist's workers did."""

from typing import Any, Self

import pytest


class Summary:
    """A pytest plug-in."""

    NAME = "patchbed-summary"

    def __init__(self) -> None:
        self.left_out: dict[str, int] = {}  # by reason
        self.no_pmu = ""
        self.troubled = False

    @classmethod
    def of(cls, config: pytest.Config) -> Self:
        summary = config.pluginmanager.get_plugin(cls.NAME)
        assert isinstance(summary, cls)
        return summary

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        getattr(session.config, "workeroutput", {})[self.NAME] = vars(self)
        # Not even xfail excuses a kernel that reported trouble.
        if self.troubled and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Each worker collects all tests, so what any one of them knows holds for the run."""
        told = getattr(node, "workeroutput", {}).get(self.NAME, {})
        vars(self).update({name: value for name, value in told.items() if value})

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.left_out:
            reasons = ", ".join(f"{count} {reason}" for reason, count in self.left_out.items())
            terminalreporter.line(f"{sum(self.left_out.values())} left out: {reasons}")
        if self.no_pmu:
            terminalreporter.line(f"Tests were skipped for want of a PMU: {self.no_pmu}")
