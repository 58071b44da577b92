"""The cases of a run so far, kept on disk so that `--resume` can go on from them."""

from pathlib import Path

from patchbed import state
from patchbed.runs.report import AFTER, Case, Outcome


class Journal:
    def __init__(self, path: Path | None = None, *, resume: bool = False) -> None:
        """Without a path, it is kept in memory only."""
        self._path = path
        text = path.read_text() if path and resume and path.exists() else ""
        cases = list(filter(None, (state.loads(line, Case) for line in text.split("\n"))))
        # A run that was cut short never waited for its last test's late reports.
        if cases and cases[-1].name != AFTER and cases[-1].outcome is Outcome.PASSED:
            cases.pop()

        self.tests: dict[str, Case] = {}
        self._after = Case(AFTER)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("")
        for case in cases:
            self.add(case)

    def add(self, case: Case) -> None:
        if case.name == AFTER:
            self._after = self._after.merged(case)
        else:
            self.tests[case.name] = case
        if self._path:
            with self._path.open("a") as file:
                file.write(f"{state.dumps(case)}\n")

    def close(self, after: Case) -> Case:
        """Add what came after the last test, and return it with that of the earlier runs."""
        self.add(after)
        return self._after
