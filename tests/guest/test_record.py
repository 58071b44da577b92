"""What `invoke record` needs of each kernel. tests/system/test_record.py has the command itself."""

import re
import threading

import pytest

from patchbed.errors import BadInput
from patchbed.suites.script import recording
from patchbed.workspace import GUEST_TOOLS
from pbguest.record.plan import Options

AS_POSTED = r"""
#include <patchbed.h>
#define SIZE 4321

struct bpf_map_def SEC("maps") writes = { BPF_MAP_TYPE_HASH, sizeof(u32), sizeof(u64), 8 };
static volatile u64 inside;

SEC("call=sys_write count fd") int call(void *ctx, int err, u64 count, u32 fd)
{
	u64 *seen = bpf_map_lookup_elem(&writes, &fd);

	if (err || count != SIZE || !seen)
		return 0;
	++*seen;
	inside = bpf_get_current_pid_tgid();
	return 1;
}
SEC("vfs=vfs_write count") int vfs(void *ctx, int err, u64 count) { return count == SIZE; }
SEC("back=sys_write%return") int back(void *ctx) { return inside == bpf_get_current_pid_tgid(); }

SEC("tp/syscalls/sys_exit_write") int tracepoint(struct syscall_trace_exit *ctx)
{
	if (ctx->ret == SIZE)
		bpf_printk("wrote %ld", ctx->ret);
	return 0;
}

SEC("UBPF;perf_record_start") int start(void)
{
	return ubpf_map_update_elem(&writes, &(u32){ 1 }, &(u64){ 100 }, BPF_NOEXIST);
}
SEC("UBPF;perf_record_end") int end(int samples)
{
	u32 fd;
	u64 seen;

	for (void *key = NULL; !ubpf_map_get_next_key(&writes, key, &fd); key = &fd)
		if (!ubpf_map_lookup_elem(&writes, &fd, &seen))
			ubpf_printf("fd %u: %llu; %d samples; %u", fd, seen, samples, (u32)inside);
	return 0;
}
"""


def dd(size, count):
    return f"dd if=/dev/zero of=/dev/null bs={size} count={count} status=none"


@pytest.fixture
def run(vm, tmp_path):
    """run(text, command) gives the records of a script, and checks that it left nothing behind."""

    def record(text, command, **flags):
        script, records = tmp_path / "script.c", []
        script.write_text(text)
        options = Options(
            command=command,
            all_cpus=False,
            task_counters=False,
            event="cpu-clock",
            interval_ms=1000,
            emulated_pmu=vm.state.pmu == "emulated",
        )
        sinks = {"on_record": records.append, "on_output": print, "stop": threading.Event()}
        try:
            assert recording.record(vm, script, options | flags, **sinks) == 0
        finally:
            assert not vm.run("cd /sys/kernel/tracing; cat kprobe_events; ls instances").stdout
        return records[1:]  # The first says that it has started.

    return record


def counter_example(kind, config):
    example = GUEST_TOOLS / "examples/syscall_counter.c"
    return f"#define TYPE {kind}\n#define CONFIG {config}\n{example.read_text()}"


def readings(records, writes):
    lines = [re.fullmatch(r"(.*) at (\d+)", record["text"]) for record in records]
    assert [line[1] for line in lines] == ["write(1, 7)", "returns"] * writes
    return [int(line[2]) for line in lines]


def test_sections_arguments_maps_and_hooks(run):
    *records, end = run(AS_POSTED, f"{dd(4321, 1)}; {dd(4321, 2)}")

    assert [(r.get("event"), r.get("args", r.get("text"))) for r in records] == [
        ("call", {"count": 4321, "fd": 1}),
        ("vfs", {"count": 4321}),
        ("back", {}),
        (None, "wrote 4321"),
    ] * 3
    assert end == {"type": "print", "text": f"fd 1: 103; 9 samples; {records[-1]['tid']}"}


def test_the_counter_example_with_the_clock_of_a_task(run):
    script = counter_example("PERF_TYPE_SOFTWARE", "PERF_COUNT_SW_TASK_CLOCK")

    values = readings(run(script, dd(7, 3), task_counters=True), 3)

    assert values == sorted(set(values))
    assert 0 < values[0] < values[-1] < 1 << 63  # Above that, it would be an error.


@pytest.mark.pmu
def test_the_counter_example_with_cycles(run):
    script = counter_example("PERF_TYPE_HARDWARE", "PERF_COUNT_HW_CPU_CYCLES")

    values = readings(run(script, f"taskset 2 {dd(7, 3)}"), 3)

    assert values == sorted(set(values))
    assert 0 < values[0] < values[-1] < 1 << 63


def test_an_event_that_no_pmu_has_names_its_map(run):
    script = counter_example("PERF_TYPE_HW_CACHE", "0x101")  # writes to the instruction cache

    with pytest.raises(BadInput, match="the counter map counter "):
        run(script, dd(7, 3))
