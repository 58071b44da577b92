// SPDX-License-Identifier: GPL-2.0
#include <vmlinux.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u32);
} counters SEC(".maps");

u64 reading;

SEC("kprobe")
int read_counter(void *ctx)
{
	struct bpf_perf_event_value value;

	if (!bpf_perf_event_read_value(&counters, 0, &value, sizeof(value)))
		reading = value.counter;
	return 0;
}
