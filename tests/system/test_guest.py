import json
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import sys
import termios
import time

import pytest


def test_run_passes_on_input_output_and_status(user):
    result = user.invoke("run", "tr a-z A-Z; id -un >&2; exit 42", input="größe\n", status=42)

    assert result.stdout == "GRößE\n"
    assert result.stderr.endswith("root\n")


def test_run_takes_a_long_command_and_reports_a_signal(user):
    result = user.invoke("run", f"echo {'x' * 100_000} | wc -c; kill -9 $$", status=128 + 9)

    assert result.stdout == "100001\n"


def test_run_copies_and_fetches(user):
    awkward, content = "it's $(a) file", os.urandom(1 << 20)
    (user.root / awkward).write_bytes(content)
    (user.root / "folder/deep").mkdir(parents=True)
    (user.root / "folder/deep/script").write_text("#!/bin/sh\nmkdir out; cp it* out/; echo hi >-x")
    (user.root / "folder/deep/script").chmod(0o755)

    copies = "--copy", awkward, "--copy", "folder"
    user.invoke("run", *copies, "--fetch", "out", "--fetch=./-x", "folder/deep/script")

    assert (user.root / "out" / awkward).read_bytes() == content
    assert (user.root / "-x").read_text() == "hi\n"
    assert "cannot fetch absent" in user.invoke("run", "--fetch", "absent", "true", status=2).stderr


def test_a_command_may_kill_the_shell_that_reads_the_log(user):
    warn = "echo WARNING >/sys/kernel/debug/provoke-crash/DIRECT"

    outcome = user.invoke("run", f"killall -9 busybox && {warn}", status=1)

    assert "lkdtm_WARNING" in outcome.stderr


def test_the_guest_has_its_tools(user):
    python = "python3 -c 'import ctypes, sqlite3, ssl, os; print(os.cpu_count())'"

    lines = user.invoke("run", f"{python}; perf --version; ls --version").stdout.splitlines()

    assert lines[0] == "2"
    assert lines[1].startswith("perf version")
    assert "GNU coreutils" in lines[2]


def test_the_guest_is_laid_out_as_selftests_expect(user):
    tools = "ip tc ping ethtool iptables-legacy nft nc losetup blkid mkfs.ext2 keyctl openssl"

    user.invoke("run", f"touch /run/made && test -e /var/run/made && which {tools}")
    assert user.invoke("run", "ls -A /mnt; findmnt /mnt", status=1).stdout == ""


@pytest.mark.parametrize(
    ("command", "record", "count"),
    [
        ("bpf-output-data", r"write at (0|4096|8192), \d+ ns after the last", {3}),
        ("bpf-output-sample", r"ftrace:bpf: 8 bytes: \d+ ns after the last write", {3}),
        ("bpf-read-sample --addr 400000-4fffff", r"ip 0x\w{16} addr 0x0{10}4\w{5}", range(1, 99)),
    ],
)
def test_a_guest_command_prints_decoded_records(user, command, record, count):
    lines = user.invoke("run", command).stdout.splitlines()

    assert len(lines) in count
    assert [
        line for line in lines if not re.fullmatch(rf" *\d+ \[00[01]\] +[\d.]+: {record}", line)
    ] == []


def test_shell_with_and_without_a_terminal(user):
    assert user.invoke("shell", input="echo $((6 * 7)); exit 3\n", status=3).stdout == "42\n"

    keyboard, terminal = pty.openpty()
    with user.start("shell", stdin=terminal) as shell:
        shell.stdout.read(1)  # the prompt
        termios.tcsetwinsize(terminal, (33, 111))
        shell.send_signal(signal.SIGWINCH)
        os.write(keyboard, b'until [ "$(stty size)" = "33 111" ]; do :; done; tty; exit 5\n')
        try:
            assert "/dev/pts/" in shell.communicate(timeout=60)[0]
        finally:
            shell.terminate()
    assert shell.returncode == 5


def test_boot_keeps_the_guest_and_two_workspaces_have_one_each(user, other_user):
    first = user.boot_id()

    user.invoke("boot")

    assert user.boot_id() == first != other_user.boot_id()
    other_user.invoke("stop")
    assert (user.status()["running"], other_user.status()["running"]) == (True, False)
    assert other_user.vm_processes() == []
    assert f"Linux version {user.status()['release']}" in other_user.invoke("dmesg").stdout


@pytest.mark.long
def test_an_idle_guest_powers_off_but_a_busy_one_does_not(user):
    user.invoke("run", "sleep 5", idle_timeout=3)

    user.wait_for(lambda: not user.vm_processes())

    assert "idle, powering off" in user.invoke("dmesg").stdout
    assert not user.status()["running"]


def test_pmu_off_and_require(user):
    user.invoke("boot", "--pmu", "off", accel="tcg")
    assert user.status().items() >= {"accel": "tcg", "pmu": "none"}.items()

    if user.status()["arch"] == "x86_64":
        refusal = user.invoke("boot", "--pmu", "require", accel="tcg", status=3).stderr
        assert "QEMU emulates no x86_64 PMU" in refusal
        assert user.vm_processes() == []


def test_a_restored_guest_has_the_time_and_entropy_of_its_own(user):
    probe = "cat /proc/sys/kernel/random/boot_id; date +%s; xxd -l 16 -p /dev/urandom"
    user.invoke("boot", "stop")
    first = user.invoke("run", probe, "stop").stdout.split()
    time.sleep(3)
    before = int(time.time())

    restored = user.invoke("run", probe)

    _, clock, random = restored.stdout.split()
    assert "booting" not in restored.stderr
    assert before <= int(clock) <= time.time()
    assert random != first[2]


def test_the_guest_sees_only_the_folders_that_it_is_given(user, tmp_path):
    readable, writable = tmp_path / "read, only", tmp_path / "it's open"
    for folder in readable, writable:
        folder.mkdir()
    (readable / "file").write_text("seen")
    source, target = (shlex.quote(str(folder)) for folder in (readable, writable))
    user.invoke("run", f"test ! -e {source} && ! ip route | grep default")

    user.invoke("boot", "--share", readable, "--share-rw", writable)
    user.invoke("run", f"cp {source}/file {target} && mount -o remount,rw {source}")
    user.invoke("run", f"! touch {source}/new", "stop")

    assert (writable / "file").read_text() == "seen"
    assert list(readable.iterdir()) == [readable / "file"]


def test_boots_flags_shape_the_guest_and_only_disk_rw_changes_an_image(user):
    kept, changed = user.root / "kept, raw", user.root / "changed"
    for image in kept, changed:
        image.write_bytes(b"old".ljust(4096))
    flags = "--append", "loglevel=3 a='b c'", "--cpus", 3, "--memory", "2G"
    disks = "--disk", "1g", "--disk", kept.name, "--disk-rw", changed.name
    device = "--qemu-args", "-device virtio-rng-pci"
    probe = """cat /proc/cmdline; nproc; blockdev --getsize64 /dev/disk0; head -c3 /dev/disk1
        for n in 0 1 2; do printf new | dd of=/dev/disk$n conv=fsync; head -c3 /dev/disk$n; done
        grep -q 'MemTotal: *[12][0-9]\\{6\\} ' /proc/meminfo &&
        grep -q 4$ /sys/bus/virtio/*/*/device"""

    user.invoke("boot", *flags, *disks, *device)
    line, *rest = user.invoke("run", probe, "test", "--suite", "smoke").stdout.splitlines()

    assert 'loglevel=3 "a=b c"' in line
    assert (rest[0], rest[1], rest[2][:12]) == ("3", str(1 << 30), "oldnewnewnew")
    assert (kept.read_bytes()[:3], changed.read_bytes()[:3]) == (b"old", b"new")
    saved = json.loads((user.root / "build/results/reproduce.json").read_text())["guest"]
    assert (saved["cpus"], saved["disk"]) == (3, ["1g", str(kept)])
    user.invoke("stop")


def test_any_user_can_open_the_standard_streams(user):
    command = "setpriv --reuid 65534 sh -c 'cat /dev/stdin >/dev/stdout; id -un >>/dev/stdout'"

    assert user.invoke("run", command, input="it is ").stdout == "it is nobody\n"


@pytest.mark.long
def test_more_packages(user):
    assert "execve" in user.invoke("boot", "--packages", "strace", "run", "strace true").stderr
    assert "no package stracc" in user.invoke("boot", "--packages", "stracc", status=2).stderr
    user.invoke("stop")


@pytest.mark.long
def test_a_module_loads_by_itself_and_a_file_can_be_mounted(other_user):
    (other_user.root / "files").mkdir()
    (other_user.root / "files/hello").write_text("from the image")
    subprocess.run(["mksquashfs", "files", "it", "-comp", "lz4"], cwd=other_user.root, check=True)
    modules = (f"--config=CONFIG_{name}=m" for name in ("BLK_DEV_LOOP", "DUMMY", "CONFIGFS_FS"))
    other_user.invoke("build", *modules, timeout=3600)
    command = (
        "ip link add d0 type dummy && mkdir on && mount -o loop it on && cat on/hello; umount on"
    )

    assert other_user.invoke("run", "--copy", "it", command).stdout == "from the image"
    other_user.invoke("run", "test -L /lib")  # On arm64, no program starts without it.
    other_user.invoke("run", "mountpoint /sys/kernel/config")


@pytest.mark.long
def test_the_guest_reaches_the_host_only_with_network(user):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = "10.0.2.2", server.getsockname()[1]
        connect = f'python3 -c "import socket; socket.create_connection({address}, 3)" 2>&1'

        user.invoke("run", connect, status=1)
        user.invoke("boot", "--network", "run", connect, "stop")


@pytest.mark.long
def test_gdb_stops_in_a_helper_and_no_deadline_runs_meanwhile(user):
    steps = "break bpf_output_data", "continue", "shell sleep 10", "lx-version", "delete"
    user.invoke("boot")

    with user.start("gdb", "--batch", *(f"--ex={step}" for step in steps)) as gdb:
        assert any(line.startswith("Breakpoint 1 at") for line in gdb.stdout)
        records = user.invoke("run", "bpf-output-data", hang_timeout=8).stdout
        shown = gdb.communicate(timeout=60)[0]

    assert re.search(r"Breakpoint 1, .*bpf_output_data .*bpf_trace.c:\d+\n\d+\t.*\w", shown)
    assert "Linux version" in shown
    assert len(records.splitlines()) == 3


def test_gdb_can_stop_before_boot(user):
    shown = user.invoke("gdb", "--early", "--batch", "--ex=hbreak start_kernel", "--ex=continue")

    assert re.search(r"Breakpoint 1, start_kernel .*init/main.c", shown.stdout)
    assert user.status()["running"]


@pytest.mark.long
def test_plain_virtme_run_boots_the_kernel(user):
    status = user.status()
    # On a host without udev, virtme-ng sends a script's output to the console.
    options = ["--kimg", status["kernel"], "--mods=none", "--disable-kvm", "--show-boot-console"]

    # timeout(1) ends the whole process group, QEMU included.
    command = ["timeout", "180", sys.executable, "-m", "virtme.commands.run", *options]
    command += ["--script-sh", "echo it is $(uname -r)"]
    result = subprocess.run(command, input="", capture_output=True, text=True, errors="replace")

    assert result.returncode == 0, result.stderr
    assert f"it is {status['release']}" in result.stdout + result.stderr
