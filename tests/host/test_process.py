"""A tool's environment, its limits, and its end."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from patchbed import cache, process
from patchbed.process import Limits


def alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(") ")[2][0] not in "ZX"


def has_ended(pid):
    wait = ["timeout", "30", "tail", f"--pid={pid}", "--sleep-interval=0.01", "-f", "/dev/null"]
    return not alive(pid) or subprocess.run(wait).returncode == 0 or not alive(pid)


@pytest.mark.parametrize("name", ["KBUILD_OUTPUT", "LC_TIME", "TAR_OPTIONS", "PERL5OPT"])
def test_it_gets_none_of_the_users_other_variables(monkeypatch, name):
    monkeypatch.setenv(name, "set")
    assert f"{name}=" not in process.run(["env"])


@pytest.mark.parametrize(
    ("script", "limits", "message"),
    [
        ("while sleep 0.1; do echo; done", Limits(1, 60, 1 << 20), "did not end within 1 s"),
        ("exec >&- 2>&-; sleep 600", Limits(60, 1, 1 << 20), "printed nothing for 1 s"),
        ("yes", Limits(60, 60, 1 << 20), "printed over 1 MiB"),
    ],
)
def test_it_is_stopped_at_a_limit(script, limits, message):
    with pytest.raises(process.OverLimit, match=message):
        process.run(["sh", "-c", script], limits=limits)


def test_what_it_leaves_in_the_background_ends_with_it():
    assert has_ended(int(process.run(["sh", "-c", "trap '' TERM; sleep 600 & echo $!"])))


def test_after_a_kill_its_children_end_before_the_lock_is_free(tmp_path):
    script = f"trap '' TERM; sh -c 'echo $$ >{tmp_path}/fifo; exec sleep 600' & wait"
    program = f"""if True:
        from pathlib import Path
        from patchbed import cache, process
        with cache.locked(Path({str(tmp_path / "it")!r})):
            process.run(["sh", "-c", {script!r}])"""
    subprocess.run(["mkfifo", tmp_path / "fifo"], check=True)
    with subprocess.Popen([sys.executable, "-c", program]) as patchbed:
        grandchild = int((tmp_path / "fifo").read_text())
        patchbed.kill()

    with cache.locked(tmp_path / "it"):
        status = Path(f"/proc/{grandchild}/status")
        try:
            rows = dict(line.split(":\t", 1) for line in status.read_text().splitlines())
        except (FileNotFoundError, ProcessLookupError):
            return
    doomed = int(rows["ShdPnd"], 16) >> (signal.SIGKILL - 1) & 1
    assert doomed or rows["State"][0] in "ZX"
