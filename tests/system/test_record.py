"""`invoke record`, and the examples. tests/host/test_script.py has most kinds of bad script."""

import itertools
import json
import re
import signal
import subprocess

import pytest

from patchbed.toolchain import llvm_suffix
from patchbed.workspace import GUEST_TOOLS

EXAMPLES = GUEST_TOOLS / "examples"
LEFTOVERS = "cd /sys/kernel/tracing; cat kprobe_events; ls instances; pidof dd tail; true"
GOOD_PROBE = 'SEC("good=sys_write") int good(void *ctx) { bpf_printk("good"); return 0; }'


def dd(size, count, to="/dev/null"):
    return f"dd if=/dev/zero of={to} bs={size} count={count} status=none"


def write(user, text):
    (user.root / "it.c").write_text(f"#include <patchbed.h>\n{text}\n")
    return "it.c"


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def test_write_sizes(user):
    command = f"{dd(3000, 400)}; {dd(100_000, 200)}; echo noise; exit 7"

    result = user.invoke(
        "record", "--script", EXAMPLES / "write_sizes.c", "--cmd", command, status=7
    )

    head, *rows = map(str.split, result.stdout.splitlines())
    bars = {int(row[1]): (int(row[2]), len("".join(row[3:]))) for row in rows}
    assert head == ["bytes", "calls"]
    assert (bars[4096][0], bars[131072][0]) == (400, 200)
    assert bars[4096][1] // 2 == bars[131072][1] > 0
    assert result.stderr.endswith("noise\n")


def test_syscall_counter(user):
    script, command = EXAMPLES / "syscall_counter.c", f"taskset 1 {dd(5, 3)}"

    printed = user.invoke("record", "--script", script, "--cmd", command).stdout

    assert re.fullmatch(r"(write\(1, 5\) at \d+\nreturns at \d+\n){3}", printed)
    readings = list(map(int, re.findall(r"at (\d+)", printed)))
    assert readings == sorted(set(readings))


def test_write_intervals_as_perf_script_has_them_saved_and_fetched(user):
    perf = f"perf record -qNB --no-bpf-event -e ftrace:bpf -o perf.data {dd(512, 5, 'file')}"
    command = f"{perf} && perf script -F tid,event,trace >script.txt"
    flags = "--json", "--save", "saved.json", "--fetch", "script.txt", "--cmd", command

    printed = user.invoke("record", "--script", EXAMPLES / "write_intervals.c", *flags).stdout

    assert (user.root / "saved.json").read_text() == printed
    line = r"(\d+) +ftrace:bpf: (\d+): \((\w{16}), \.\.\.\)"
    perfs = re.findall(line, (user.root / "script.txt").read_text())
    ours = [
        (str(record["tid"]), str(record["size"]), bytes.fromhex(record["payload"])[::-1].hex())
        for record in parse(printed)
        if str(record["tid"]) == perfs[0][0]  # We see perf's own writes too.
    ]
    assert ours == perfs
    assert len(ours) == 4


@pytest.mark.parametrize(("period", "too_fast"), [(1, True), (1_000_000, False)])
@pytest.mark.long
def test_steady_rate(user, period, too_fast):
    """How soon is up to the host, so follow it until it is there, then leave as `| head` does."""
    script = write(user, f'#define FIRST_PERIOD {period}\n#include "{EXAMPLES}/steady_rate.c"')
    flags = "--script", script, "--interval", "300", "--cmd", dd(1, 1 << 40)

    with user.start("record", *flags) as record:
        reports = (int(line.split()[3]) for line in record.stdout if line.startswith("period"))
        first = next(reports)
        pairs = itertools.pairwise(itertools.islice(reports, 200))
        steady = any(min(pair) >= 75 and max(pair) <= 125 for pair in pairs)
        record.stdout.close()
        record.wait(60)

    assert first > 200 if too_fast else first < 50
    assert steady
    assert record.returncode == 128 + signal.SIGPIPE


def test_ctrl_c_ends_a_recording_of_everything(user):
    script = write(
        user,
        """SEC("it=sys_write count") int it(void *ctx, int err, u64 n) { return n == 4321; }
        SEC("UBPF;perf_record_end") int end(int n) { return ubpf_printf("%d samples\\n", n); }""",
    )

    with user.start("record", "--script", script) as record:
        assert "patchbed: recording until Ctrl-C\n" in record.stderr
        user.invoke("run", dd(4321, 3))
        record.send_signal(signal.SIGINT)
        printed, _ = record.communicate(timeout=60)

    assert record.returncode == 0
    assert re.fullmatch(r"( +\d+ \[00[01]\] +[\d.]+: it: count=4321\n){3}3 samples\n", printed)
    assert user.invoke("run", LEFTOVERS).stdout == ""


def test_an_object_that_samples_an_event_and_all_that_is_lost_is_counted(user):
    text = """char licence[] __attribute__((section("license"))) = "GPL";
        __attribute__((section("perf_event"))) int fault(void *ctx) { return 1; }
        __attribute__((section("it=sys_write count"))) int it(void *c, int e, long n)
        { return n == 3; }"""
    compile_it = [f"clang{llvm_suffix()}", "--target=bpf", "-O2", "-c", "-xc", "-", "-o", "it.o"]
    subprocess.run(compile_it, input=text, text=True, cwd=user.root, check=True)
    # With the recorder stopped, one CPU's ring overflows, and no later record reports that.
    command = f"kill -STOP $PPID; taskset 1 {dd(3, 20_000)}; kill -CONT $PPID"
    flags = "--json", "--event", "page-faults", "--cmd", command

    *samples, lost = parse(user.invoke("record", "--script", "it.o", *flags).stdout)

    assert any(sample["addr"] for sample in samples if sample["event"] == "fault")
    assert lost["type"] == "lost"
    assert sum(sample["event"] == "it" for sample in samples) + lost["count"] == 20_000


BAD = {
    "compile error": (2, r"it\.c:3:9: error: expected expression", "int x = ;"),
    "unknown function": (
        2,
        "unknown kernel function 'sys_wriet'. Nearest: sys_write",
        'SEC("it=sys_wriet") int it(void *ctx) { return 0; }',
    ),
    "verifier": (
        2,
        r"(?s); .*return \*\(volatile int \*\)n;.*invalid mem access",
        'SEC("it=sys_write count") int it(void *c, int e, long n) { return *(volatile int *)n; }',
    ),
    "no probe there": (
        2,
        "the kernel cannot probe perf_trace_buf_alloc",
        'SEC("it=perf_trace_buf_alloc") int it(void *ctx) { return 0; }',
    ),
    "fault in a hook": (
        1,
        r"at instruction \d+ of UBPF;perf_record_interval: .*null pointer.*\nit\.c:4: \{ return \*",
        'SEC("UBPF;perf_record_interval") int it(long n)\n{ return *(volatile int *)n; }',
    ),
}


@pytest.mark.parametrize(("status", "message", "text"), BAD.values(), ids=BAD)
def test_a_bad_script_names_its_cause_and_leaves_nothing(user, status, message, text):
    script = write(user, f"{GOOD_PROBE}\n{text}")
    flags = "--script", script, "--interval", "1", "--cmd", "tail -f /dev/null"

    assert re.search(message, user.invoke("record", *flags, status=status).stderr)
    assert user.invoke("run", LEFTOVERS).stdout == ""


SENDERS = {
    "PERF_EVENT_ARRAY": "bpf_perf_event_output(ctx, &out, BPF_F_CURRENT_CPU, &n, sizeof(n))",
    "RINGBUF": "bpf_ringbuf_output(&out, &n, sizeof(n), 0)",
}


@pytest.mark.parametrize("kind", SENDERS)
def test_what_a_script_sends_through_a_map_is_printed(user, kind):
    """The ring buffer has room for 255 records, and so wraps."""
    script = write(
        user,
        f"""struct {{
            __uint(type, BPF_MAP_TYPE_{kind});
            __uint(max_entries, 4096);
            {"" if kind == "RINGBUF" else "__uint(key_size, 4); __uint(value_size, 4);"}
        }} out SEC(".maps");
        u64 sent;
        SEC("tracepoint/syscalls/sys_enter_umask") int it(void *ctx)
        {{ u64 n = sent; if (!{SENDERS[kind]}) sent++; return 0; }}""",
    )
    command = "for i in 1 2 3; do for j in $(seq 100); do umask 22; done; sleep 0.5; done"

    printed = user.invoke("record", "--script", script, "--cmd", command).stdout

    payloads = re.findall(r"out: payload=(\w{16})", printed)
    numbers = [int.from_bytes(bytes.fromhex(payload), "little") for payload in payloads]
    assert numbers == list(range(max(300, len(numbers))))
