"""What the tests of verdicts share: a workspace in which each task runs the fake workload."""

from pathlib import Path

import pytest

TESTS = """
import pytest

pytestmark = pytest.mark.series("mine")

def test_first(vm):
    vm.run("workload")

def test_second(vm):
    vm.run("true")
"""
# As much of the kselftest framework as the runner relies on. tests/system has the real one.
KSELFTEST = {
    "demo/Makefile": """\
install:
\tmkdir -p $(INSTALL_PATH) && cp first second $(INSTALL_PATH)
emit_tests:
\t@printf '$(COLLECTION):%s\\n' first second
""",
    "demo/first": "workload\n",
    "demo/second": "true\n",
    "run_kselftest.sh": """\
#!/bin/sh
cd "${2%:*}" && sh "${2#*:}" && result=ok || result="not ok"
echo "$result 1 selftests: ${2%:*}: ${2#*:}"
""",
}


@pytest.fixture
def bed(box):
    box.write("suites/trivial.py", (Path(__file__).parent / "suites/trivial.py").read_text())
    for name, text in KSELFTEST.items():
        box.replace(path := box.linux / "tools/testing/selftests" / name, "", text)
        path.chmod(0o755)
    box.release("6.12")
    box.write("tests/guest/test_it.py", TESTS)
    box.write("tests/stress/test_it.py", TESTS)
    box.write(
        "tests/stress/conftest.py", "def pytest_addoption(parser): parser.addoption('--records')"
    )
    box.write("script.c", "")
    return box


def build_with(box, *bugs):
    box.series("mine", box.bug(*bugs))
    box.build("--series", "mine")
