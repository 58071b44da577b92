"""patchbed as a user runs it, with the default kernel, in workspaces of the tests' own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
IS_CUT_OFF = """[...document.querySelectorAll('body *')].filter(
    one => one.getBoundingClientRect().right > innerWidth || one.scrollWidth > one.clientWidth + 1
    && getComputedStyle(one).display != 'inline').map(one => one.outerHTML.slice(0, 80))"""


class User:
    def __init__(self, root):
        self.root = root
        (root / "tests/guest").mkdir(parents=True)
        shutil.copy(ROOT / "tasks.py", root)
        for name in ("patches", "kernel-config"):
            shutil.copytree(ROOT / name, root / name)
        self.invoke("build", timeout=3600)

    def start(self, *arguments, settings=None, **options):
        variables = {f"INVOKE_VM_{name.upper()}": str(v) for name, v in (settings or {}).items()}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "invoke", *map(str, arguments)]
        env = os.environ | variables | {"PYTHONFAULTHANDLER": "1"}
        return subprocess.Popen(command, cwd=self.root, env=env, text=True, **pipes | options)

    def invoke(self, *arguments, status=0, input="", timeout=300, **settings):
        with self.start(*arguments, settings=settings) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGABRT)  # Python then prints where each thread is.
                pytest.fail("it hung:\n" + "".join(process.communicate(timeout=60)))
            finally:
                process.terminate()
        assert process.returncode == status, stdout + stderr
        assert "Traceback (most recent call last)" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def status(self):
        return json.loads(self.invoke("status", "--json").stdout)

    def boot_id(self):
        return self.invoke("run", "cat /proc/sys/kernel/random/boot_id").stdout

    @staticmethod
    def wait_for(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def write_tests(self, text):
        (self.root / "tests/guest/test_it.py").write_text(text)

    def vm_processes(self):
        """Found without patchbed's help, by their working folder."""
        links = Path("/proc").glob("[0-9]*/cwd")
        folders = {str(folder) for folder in self.root.glob("build/**/vm")}
        return [link.parent.name for link in links if _target(link) in folders]


def _target(link):
    try:
        return str(link.readlink())
    except OSError:
        return None


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("system") / "work, space")
    yield user
    user.invoke("stop")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture(params=[1280, 390], ids="{}px".format)
def window(browser, request):
    """Open a page, which must need no other file, and must fit the window."""
    page, requests = browser.new_page(viewport={"width": request.param, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))

    def show(path):
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate(IS_CUT_OFF) == []
        page.reload()
        assert {*requests} == {path.as_uri()}
        return page

    yield show
    page.close()


@pytest.fixture
def other_user(tmp_path):
    user = User(tmp_path / "other")
    yield user
    user.invoke("stop")
