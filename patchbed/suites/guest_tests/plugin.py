"""The pytest plug-in. It does nothing to tests that do not use the `vm` fixture."""

import contextlib
import gc
import shlex
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from patchbed import build_folder, cache, discovery, state
from patchbed.errors import BadInput, Error, GuestLost
from patchbed.kbuild.bpf import compile_object
from patchbed.runs import provenance
from patchbed.source import series
from patchbed.suites.guest_tests import marks
from patchbed.suites.guest_tests.job import BOOTING, JOB, Job
from patchbed.suites.guest_tests.recorder import JUDGED, Recorder
from patchbed.workspace import Workspace

if TYPE_CHECKING:  # Every pytest run loads this module, and few of them need SSH.
    from patchbed.guest.guest import Guest
    from patchbed.guest.remote import Remote
    from patchbed.suites.guest_tests.session import GuestSession

SESSION = pytest.StashKey["GuestSession"]()
INTERRUPTED = pytest.StashKey[bool]()


@pytest.fixture
def vm(request: pytest.FixtureRequest, _guest_session: "GuestSession") -> Iterator["Guest"]:
    """The running guest. The test fails if its kernel reports trouble, crashes or hangs."""
    from patchbed.guest.boot import why_no_pmu

    findings = Recorder.of(request.config).findings
    try:
        guest = _guest_session.guest()
    except Error as error:  # It would be the same for every test after this one.
        request.session.shouldfail = "no guest"
        if not isinstance(error, GuestLost):
            findings.error_status = error.status
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    if request.node.get_closest_marker("pmu") and guest.state.pmu == "none":
        findings.no_pmu = why_no_pmu(guest.kernel, guest.settings, guest.state)
        pytest.skip("the guest has no PMU")

    mark = request.node.get_closest_marker("deadline")
    with guest.ssh.deadline(mark.args[0] if mark else guest.settings.test_timeout, "the test"):
        yield guest
    if INTERRUPTED not in request.config.stash:
        with guest.ssh.deadline(guest.settings.test_timeout, "closing what the test opened"):
            _guest_session.end_test(request.node)


@pytest.fixture
def guest(vm: "Guest", _guest_session: "GuestSession") -> "Remote":
    """Python's modules in the guest, pbguest's first. What a test opens is closed after it."""
    return _guest_session.agent().modules


@pytest.fixture
def bpf(
    request: pytest.FixtureRequest, guest: "Remote", _guest_session: "GuestSession"
) -> Callable[..., Any]:
    """bpf("file.bpf.c", MACRO=value) compiles a file beside the test and loads it in the guest."""

    def load(source: str | Path, **defines: object) -> Any:
        compiled = compile_object(_guest_session.job.kernel, request.path.parent / source, defines)
        return guest.bpf.Object(compiled.read_bytes())

    return load


@pytest.fixture(scope="session")
def _guest_session(
    pytestconfig: pytest.Config, record_testsuite_property: Callable[[str, object], None]
) -> "GuestSession":
    session = _session(pytestconfig)
    for name, value in session.job.kernel.properties.items():
        record_testsuite_property(name, value)
    return session


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--workspace", type=Path, help="patchbed workspace (default: the rootdir)")
    parser.addoption("--series", help="run this series' guest tests alone, applied or not")
    parser.addoption("--patchbed-job", type=Path, help="for patchbed's own runner")


def pytest_configure(config: pytest.Config) -> None:
    for line in marks.MARKS:
        config.addinivalue_line("markers", line)
    config.pluginmanager.register(Recorder(config), Recorder.NAME)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if chosen := config.getoption("--series"):
        _deselect(config, items, lambda item: chosen not in marks.named(item, "series"))
    findings = Recorder.of(config).findings
    findings.collected = [item.nodeid for item in items]
    if not (guest_tests := list(filter(_uses_guest, items))):
        return
    try:
        job = _session(config).job
        known = {*series.available(_workspace(config)), *job.kernel.series, chosen or ""}
        reasons = {
            item: marks.why_left_out(item, job.kernel, known - {""}, regardless_of=chosen)
            for item in guest_tests
        }
    except BadInput as error:
        findings.error_status = error.status
        raise pytest.UsageError(str(error)) from None
    findings.left_out = dict(Counter(filter(None, reasons.values())))
    findings.not_for_kernel = [item.nodeid for item, reason in reasons.items() if reason]
    _deselect(config, items, reasons.get)
    wanted = {*(findings.collected if job.only is None else job.only)} - {*job.done}
    _deselect(config, items, lambda item: item.nodeid not in wanted)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> bool | None:
    """Begin no test once the runner's budget is spent."""
    guests, tests = item.config.stash.get(SESSION, None), Recorder.of(item.config).findings.tests
    if not guests or guests.job.budget is None or not tests:
        return None
    return sum(test.seconds for test in tests.values()) >= guests.job.budget or None


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    config = session.config
    try:
        if folder := config.getoption("--patchbed-job"):
            gc.freeze()  # pytest and Python would search all that is loaded, before they exit.
            with cache.locked(folder / BOOTING):
                pass
        return (yield)
    except KeyboardInterrupt as stop:
        config.stash[INTERRUPTED] = not isinstance(stop, session.Interrupted)
        raise
    finally:
        if guests := config.stash.get(SESSION, None):
            with guests.judge as judge:
                if not config.stash.get(INTERRUPTED, False):
                    judge.finish()
            findings = Recorder.of(config).findings
            findings.boot = findings.boot.merged(judge.boot)
            findings.after = findings.after.merged(judge.after)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
    except KeyboardInterrupt:
        item.config.stash[INTERRUPTED] = True
        raise
    finally:
        if _uses_guest(item) and INTERRUPTED not in item.config.stash:
            _session(item.config).check(item)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, so that xfail excuses no trouble
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if not _uses_guest(item):
        return report
    session = _session(item.config)
    found = session.take_findings(item, call.when)
    setattr(report, JUDGED, state.plain(found))
    if found.outcome.bad:
        if report.failed and call.excinfo and not call.excinfo.errisinstance(GuestLost):
            report.sections.append(("The kernel's side", found.trouble))
        else:
            report.outcome, report.longrepr = "failed", found.trouble
            vars(report).pop("wasxfail", None)
    if report.failed and session.job.kernel.flags:
        path, root = item.path, _workspace(item.config).root
        file = path.relative_to(root) if path.is_relative_to(root) else path
        test = shlex.quote(f"{file}::{item.nodeid.partition('::')[2]}")
        again = provenance.command(session.job.kernel, "test", "--pytest-args", test)
        report.sections.append(("To run it again", again))
    return report


def _session(config: pytest.Config) -> "GuestSession":
    from patchbed.suites.guest_tests.session import GuestSession

    if SESSION not in config.stash:
        if folder := config.getoption("--patchbed-job"):
            job = state.read(folder / JOB, Job)
        else:
            config.add_cleanup((stack := contextlib.ExitStack()).close)
            stack.enter_context(build_folder.in_use(_workspace(config)))
            job = Job.of_workspace(_workspace(config))
        worker = getattr(config, "workerinput", {}).get("workerid", "gw0").removeprefix("gw")
        config.stash[SESSION] = GuestSession(job, int(worker), under_runner=bool(folder))
    return config.stash[SESSION]


def _workspace(config: pytest.Config) -> Workspace:
    """Return the workspace. Within a kernel tree, that is the one which the tasks would use."""
    folder = (config.getoption("--workspace") or config.rootpath).resolve()
    around = discovery.find(folder)
    in_tree = around.checkout or discovery.workspace_that_edits(folder)
    workspace = around if in_tree else Workspace(folder)
    discovery.require_own(workspace)
    return workspace


def _deselect(
    config: pytest.Config, items: list[pytest.Item], unwanted: Callable[[pytest.Item], object]
) -> None:
    config.hook.pytest_deselected(items=list(filter(unwanted, items)))
    items[:] = [item for item in items if not unwanted(item)]


def _uses_guest(item: pytest.Item) -> bool:
    return "_guest_session" in getattr(item, "fixturenames", ())
