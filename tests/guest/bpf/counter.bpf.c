// SPDX-License-Identifier: GPL-2.0
/* Read a counter at a function's entry and return, and pass the readings to OUTPUT. */
#include "common.h"

#ifndef OUTPUT
#define OUTPUT(data, size)
#endif

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u32);
} counter SEC(".maps");

u64 readings[4];
u32 pid;

static __always_inline bool read_twice(u64 *pair)
{
	struct bpf_perf_event_value value = {};

	if (bpf_get_current_pid_tgid() >> 32 != pid)
		return false;

	pair[0] = bpf_perf_event_read(&counter, 0);
	bpf_perf_event_read_value(&counter, 0, &value, sizeof(value));
	pair[1] = value.counter;
	return true;
}

SEC("kprobe")
int on_entry(void *ctx)
{
	read_twice(readings);
	return 0;
}

SEC("kretprobe")
int on_return(void *ctx)
{
	if (!read_twice(readings + 2))
		return 0;

	OUTPUT(readings, sizeof(readings));
	return 1;
}
