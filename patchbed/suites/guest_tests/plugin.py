"""The pytest plug-in. It does nothing to tests that do not use the `vm` fixture."""

import shlex
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from patchbed.build.bpf import compile_object
from patchbed.build.kernel import Build
from patchbed.errors import BadInput, Error, GuestLost
from patchbed.guest.machine import Machine
from patchbed.source import series
from patchbed.suites.guest_tests import marks
from patchbed.suites.guest_tests.results import GUARD_PROPERTY, STATUS_PROPERTY
from patchbed.suites.guest_tests.summary import Summary
from patchbed.workspace import Workspace

if TYPE_CHECKING:  # Every pytest run loads this module, and few of them need SSH.
    from patchbed.guest.guest import Guest
    from patchbed.guest.remote import Remote
    from patchbed.suites.guest_tests.testbed import Testbed

TESTBED = pytest.StashKey["Testbed"]()
INTERRUPTED = pytest.StashKey[bool]()


@pytest.fixture
def vm(request: pytest.FixtureRequest, _testbed: "Testbed") -> Iterator["Guest"]:
    """The running guest. The test fails if its kernel reports trouble, crashes or hangs."""
    from patchbed.guest.boot import why_no_pmu

    try:
        guest = _testbed.guest()
    except Error as error:  # It would be the same for every test after this one.
        request.session.shouldfail = "no guest"
        _fail(request.node, error)
    if request.node.get_closest_marker("pmu") and guest.state.pmu == "none":
        Summary.of(request.config).no_pmu = why_no_pmu(guest)
        pytest.skip("the guest has no PMU")

    mark = request.node.get_closest_marker("deadline")
    with guest.ssh.deadline(mark.args[0] if mark else guest.settings.test_timeout, "the test"):
        yield guest
        # Again: closing events is as likely to warn as using them.
        if INTERRUPTED not in request.config.stash:
            _settle(request.node, close=True)


@pytest.fixture
def guest(vm: "Guest", _testbed: "Testbed") -> "Remote":
    """Python's modules in the guest, pbguest's first. What a test opens is closed after it."""
    return _testbed.agent().modules


@pytest.fixture
def bpf(request: pytest.FixtureRequest, vm: "Guest", guest: "Remote") -> Callable[..., Any]:
    """bpf("file.bpf.c", MACRO=value) compiles a file beside the test and loads it in the guest."""

    def load(source: str | Path, **defines: object) -> Any:
        compiled = compile_object(
            Build.of(vm.kernel, needed_by="the bpf fixture"), request.path.parent / source, defines
        )
        return guest.bpf.Object(compiled.read_bytes())

    return load


@pytest.fixture(scope="session")
def _testbed(
    pytestconfig: pytest.Config, record_testsuite_property: Callable[[str, object], None]
) -> Iterator["Testbed"]:
    testbed = _get_testbed(pytestconfig)
    for name, value in testbed.kernel.properties.items():
        record_testsuite_property(name, value)
    yield testbed
    testbed.close()
    Summary.of(pytestconfig).troubled = testbed.troubled
    if _worker(pytestconfig):
        Machine(testbed.workspace.vm).stop()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--workspace", type=Path, help="patchbed workspace (default: the rootdir)")
    parser.addoption("--workspace-state", default="build", help="its folder with the selection")
    parser.addoption("--series", help="run this series' guest tests alone, applied or not")


def pytest_configure(config: pytest.Config) -> None:
    for line in marks.MARKS:
        config.addinivalue_line("markers", line)
    config.pluginmanager.register(Summary(), Summary.NAME)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if chosen := config.getoption("--series"):
        _deselect(config, items, lambda item: chosen not in marks.named(item, "series"))
    if not (guest_tests := list(filter(_uses_guest, items))):
        return
    try:
        testbed = _get_testbed(config)
        known = {*series.available(testbed.workspace), *testbed.kernel.series, chosen or ""}
        reasons = {
            item: marks.why_left_out(item, testbed.kernel, known - {""}, regardless_of=chosen)
            for item in guest_tests
        }
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None
    Summary.of(config).left_out = dict(Counter(filter(None, reasons.values())))
    _deselect(config, items, reasons.get)
    for item in items:
        if item.get_closest_marker("guard"):
            item.user_properties.append((GUARD_PROPERTY, True))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
    except KeyboardInterrupt:
        item.config.stash[INTERRUPTED] = True
        raise
    finally:
        if _uses_guest(item) and INTERRUPTED not in item.config.stash:
            _settle(item, close=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _uses_guest(item):
        from patchbed.suites.guest_tests import provenance

        testbed = item.config.stash[TESTBED]
        path, root = item.path, testbed.workspace.root
        file = path.relative_to(root) if path.is_relative_to(root) else path
        test = shlex.quote(f"{file}::{item.nodeid.partition('::')[2]}")
        again = provenance.command(testbed.kernel, "test", "--pytest-args", test)
        report.sections += [("To run it again", again)] * bool(testbed.kernel.flags)
    return report


def _get_testbed(config: pytest.Config) -> "Testbed":
    from patchbed.suites.guest_tests.testbed import Testbed

    if TESTBED not in config.stash:
        root = config.getoption("--workspace") or config.rootpath
        config.stash[TESTBED] = Testbed.selected(
            Workspace(root.resolve(), config.getoption("--workspace-state")), _worker(config)
        )
    return config.stash[TESTBED]


def _worker(config: pytest.Config) -> int:
    """Which of pytest-xdist's this is. Without it, 0."""
    return int(getattr(config, "workerinput", {}).get("workerid", "0").removeprefix("gw"))


def _deselect(
    config: pytest.Config, items: list[pytest.Item], unwanted: Callable[[pytest.Item], object]
) -> None:
    config.hook.pytest_deselected(items=list(filter(unwanted, items)))
    items[:] = [item for item in items if not unwanted(item)]


def _uses_guest(item: pytest.Item) -> bool:
    return "_testbed" in getattr(item, "fixturenames", ())


def _settle(item: pytest.Item, *, close: bool) -> None:
    try:
        reports = item.config.stash[TESTBED].settle(close=close)
    except GuestLost as error:
        _fail(item, error)
    if reports:
        pytest.fail(f"the kernel reported trouble:\n{reports}", pytrace=False)


def _fail(item: pytest.Item, error: Error) -> NoReturn:
    item.user_properties.append((STATUS_PROPERTY, error.status))
    raise pytest.fail.Exception(str(error), pytrace=False) from None
