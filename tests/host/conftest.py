"""A workspace whose kernel is tests/host/fake-linux, built with real git, make and gcc.

Its guests are those of fake_guest.py.
"""

import json
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import fake_guest
import pytest
from archives import Signer
from audit import only_the_gate  # noqa: F401 (a fixture)
from invoke import Collection, Program
from verdicts import bed  # noqa: F401 (a fixture)

from patchbed import cache
from patchbed.__main__ import Patchbed
from patchbed.guest.machine import Machine
from patchbed.kbuild import selection
from patchbed.workspace import Workspace

HERE = Path(__file__).parent


def replace(path, old, new):
    """An empty `old` puts `new` first, in a file that need not exist. None deletes the file."""
    if new is None:
        return path.unlink()
    text = path.read_text() if path.exists() else ""
    assert old in text
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(old, new, 1))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Sandbox:
    def __init__(self, folder, capfd):
        self.root, self.linux, self.capfd = folder / "work space", folder / "linux", capfd
        shutil.copytree(HERE / "fake-linux", self.linux)
        self.write("tasks.py", (HERE.parent.parent / "tasks.py").read_text())
        self.write("kernel-config/common.config", "CONFIG_PRINTK=y\n")
        self.write("kernel-config/x86_64.config", "")
        (self.root / "patches").mkdir()  # Or the shipped series would be the default.
        self.release("6.12")

    replace = staticmethod(replace)

    def release(self, base):
        """Make the tree as it now is the tarball of a base."""
        name = f"linux-source-{base}"
        with tarfile.open(self.linux.with_name(f"{name}.tar.xz"), "w:xz", preset=0) as tar:
            tar.add(self.linux, name)

    def release_with(self, files):
        """Put each text first in its file of the tree, and make that the tarball of 6.12."""
        for name, text in files.items():
            replace(self.linux / name, "", text)
        self.release("6.12")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.check_output(command, cwd=cwd or self.linux, text=True)

    def series(self, folder, *patches):
        """Format patches, each a subject and then (file, old, new) for each of its changes."""
        scratch = self.linux.with_name("scratch")
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.copytree(self.linux, scratch, ignore=shutil.ignore_patterns(".git"))
        self.git("init", "-q", cwd=scratch)
        for subject, *changes in [["base"], *patches]:
            for name, old, new in changes:
                replace(scratch / name, old, new)
            self.git("add", "-fA", cwd=scratch)
            self.git("commit", "-qm", f"{subject}\n\nWhy.", cwd=scratch)
        path = self.root / "patches" / folder
        self.git("format-patch", "-q", f"-{len(patches)}", "-o", path, cwd=scratch)
        return path

    @staticmethod
    def bug(*bugs):
        """A patch for series(), which gives the kernel bugs for the fake guest, as MOMENT:KIND."""
        text = " ".join(f"bug:{bug}" for bug in bugs)
        return "Add a bug", (
            "kernel/main.c",
            "",
            f'__attribute__((used)) static char a{len(text)}[] = "{text}";\n',
        )

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "change")

    def invoke(self, *arguments):
        return self._run(Program(), "invoke", *arguments)

    def patchbed(self, *arguments):
        """The installed command, which finds its workspace from the current folder."""
        return self._run(Patchbed(namespace=Collection()), "patchbed", *arguments)

    def _run(self, program, *words):
        self.capfd.readouterr()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            program.run([*map(str, words)])
            status = 0
        except SystemExit as exit:
            status = exit.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return Outcome(status, *self.capfd.readouterr())

    def refuses(self, *arguments):
        """The message for bad input, which selects no new kernel. Only a build may deselect one."""
        before = selection.last_built(Workspace(self.root))
        outcome = self.invoke(*arguments)
        assert outcome.status == 2, outcome
        allowed = [before, None] if "build" in arguments else [before]
        assert selection.last_built(Workspace(self.root)) in allowed
        return outcome.err

    def build(self, *arguments):
        outcome = self.invoke("build", *arguments, "status", "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    def answer(self, *arguments):
        """Build, and run the result."""
        return subprocess.run(self.build(*arguments)["kernel"]).returncode

    def config(self, *arguments):
        return Path(self.build(*arguments)["kernel"]).with_name("config").read_text().splitlines()


@pytest.fixture(scope="session")
def signer():
    if not (shutil.which("apt-get") and shutil.which("gpg")):
        pytest.skip("needs apt and gpg")
    with tempfile.TemporaryDirectory() as home:  # Short, for the agent's socket.
        yield Signer(Path(home))
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def box(tmp_path, monkeypatch, capfd):
    for name in [name for name in os.environ if name.startswith(("INVOKE_", "GIT_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("INVOKE_BUILD_TARBALLS", str(tmp_path))
    monkeypatch.setenv("INVOKE_BUILD_MIRROR", (tmp_path / "no-mirror").as_uri())
    monkeypatch.setenv("INVOKE_BUILD_RELEASES", (tmp_path / "no-releases.json").as_uri())
    monkeypatch.setenv("INVOKE_BUILD_SNAPSHOTS", (tmp_path / "no-snapshots").as_uri())
    monkeypatch.setenv("INVOKE_BUILD_DEBIAN_ARCHIVE", "none")
    fake_guest.install(monkeypatch)
    sandbox = Sandbox(tmp_path, capfd)
    monkeypatch.chdir(sandbox.root)
    yield sandbox
    for token in tmp_path.glob("**/vm/alive"):
        Machine(token.parent).stop()
    cache.release()
