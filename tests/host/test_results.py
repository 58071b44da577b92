"""How pytest's outcome becomes ours, with tests that need no guest."""

import pytest

from patchbed.suites.guest_tests import results
from patchbed.workspace import Workspace


@pytest.mark.parametrize(
    ("body", "arguments", "status", "words"),
    [
        ("assert True", [], 0, ""),
        ("assert False", [], 1, "1 failed"),
        ("pytest.skip()", [], 1, "all 1 tests were skipped"),
        ("assert True", ["-k", "other"], 1, "no test ran"),
        ("assert True", ["--collect-only"], 1, "no test ran"),
        ("assert True", ["--no-such-flag"], 2, "could not start"),
    ],
)
def test_only_a_pass_is_a_success(box, body, arguments, status, words):
    box.write("tests/guest/test_it.py", f"import pytest\ndef test_it(): {body}\n")

    error = results.run(Workspace(box.root), ["-p", "no:hypothesispytest", *arguments]).error()

    assert (error.status if error else 0) == status
    assert words in str(error)
