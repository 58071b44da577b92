"""A guest under signals, a lack of memory, a flood and company. The next one must work."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGKILL


def logged(user, text):
    console = user.root / "build/vm/console.log"
    user.wait_for(lambda: console.exists() and text.encode() in console.read_bytes())


def interrupt(process, number):
    """Ctrl-C goes to the whole group, and the others to the process alone."""
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    stderr = process.communicate(timeout=60)[1]
    if number != signal.SIGKILL:
        assert (process.returncode, stderr.splitlines()[-1]) == (130, "patchbed: interrupted")


def mentioning(text):
    """The processes that have it on their command line."""
    found = []
    for line in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [line.parent.name] if text.encode() in line.read_bytes() else []
    return found


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
@pytest.mark.parametrize("stage", ["booting", "testing"])
def test_a_signal(user, stage, number):
    user.invoke("stop")
    user.write_tests("def test_it(vm):\n    vm.run('echo begun >/dev/kmsg; sleep 100')\n")
    (user.root / "build/vm/console.log").unlink(missing_ok=True)
    settings = {"snapshots": int(stage != "booting")}

    with user.start("test", settings=settings, start_new_session=True) as test:
        logged(user, "Linux version" if stage == "booting" else "begun")
        interrupt(test, number)

    if number == signal.SIGKILL:  # The guest is made to outlive a command, until it is idle.
        user.wait_for(lambda: not mentioning(f"--workspace={user.root}"))
        assert user.invoke("run", "echo well", "stop").stdout == "well\n"
    assert user.vm_processes() == []


def test_signals_while_the_image_is_made(other_user, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    images = tmp_path / "cache/patchbed/images"

    for number in SIGNALS:
        with other_user.start("boot", start_new_session=True) as boot:
            assert any("guest image" in line for line in boot.stderr)
            other_user.wait_for(lambda: any(images.glob("*/root/var/lib/apt/lists/partial")))
            interrupt(boot, number)
        other_user.wait_for(lambda: not mentioning(str(images)))
        assert not any(images.glob("*/root.squashfs"))

    assert other_user.invoke("run", "echo well").stdout == "well\n"


def test_qemu_is_killed(user):
    user.invoke("boot")
    with user.start("run", "echo doomed >/dev/kmsg; sleep 100") as run:
        logged(user, "doomed")
        for pid in user.vm_processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        stderr = run.communicate(timeout=60)[1]

    assert (run.returncode, "the guest stopped" in stderr) == (4, True)
    assert user.invoke("run", "echo well").stdout == "well\n"


def test_a_guest_out_of_memory(user):
    outcome = user.invoke("run", "tail /dev/zero", status=1, memory=160)

    assert "Out of memory: Killed process" in outcome.stderr
    user.invoke("run", "true", memory=160)


def test_a_guest_that_floods_its_console(user):
    outcome = user.invoke("run", "yes $(seq 99) >/dev/console", status=4, console_limit=1)

    assert "flooded its console with over 1 MiB" in outcome.stderr
    assert user.vm_processes() == []


def lengthen(path):
    """QEMU would not notice."""
    with path.open("ab") as file:
        file.write(b"\0")


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 1 << 20), os.remove, lengthen])
def test_a_damaged_snapshot_means_a_cold_boot(user, damage):
    user.invoke("boot", "stop")
    for memory in user.root.glob("build/vm/snapshots/*/memory"):
        damage(memory)

    assert "booting" in user.invoke("run", "true").stderr


def test_two_commands_at_once_share_one_guest(user):
    user.invoke("stop")
    command = "touch /met-$$; until [ $(ls /met-* | wc -l) = 2 ]; do sleep 0.1; done"

    with user.start("run", "--timeout=60", command) as first:
        user.invoke("run", "--timeout=60", command)
        assert first.wait(timeout=60) == 0


def test_ctrl_c_ends_its_own_command_and_leaves_the_guest_to_the_other(user):
    user.invoke("boot")
    wait = "until [ -e /go ]; do sleep 0.1; done"
    patient = f"echo patient >/dev/kmsg; {wait}; pgrep -fx 'sleep 777'; [ $? = 1 ]"
    hasty = "sleep 777 & echo hasty >/dev/kmsg; sleep 777"  # A closed pipe ends neither.
    no_mark = 'mkdir "${PWD%/work}.killed"'  # Writing the kill's mark fails, as on a full disk.

    with (
        user.start("run", "--timeout=120", patient) as other,
        user.start("run", f"{no_mark}; {hasty}", start_new_session=True) as run,
    ):
        logged(user, "patient")
        logged(user, "hasty")
        interrupt(run, signal.SIGINT)
        user.invoke("run", "touch /go")
        assert (other.communicate(timeout=60)[0], other.returncode) == ("", 0)
