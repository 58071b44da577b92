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

u64 readings[2];
u32 pid;

static __always_inline bool read_into(u64 *reading)
{
	if (bpf_get_current_pid_tgid() >> 32 != pid)
		return false;
#ifdef READ_VALUE
	struct bpf_perf_event_value value = {};

	bpf_perf_event_read_value(&counter, 0, &value, sizeof(value));
	*reading = value.counter;
#else
	*reading = bpf_perf_event_read(&counter, 0);
#endif
	return true;
}

SEC("kprobe")
int on_entry(void *ctx)
{
	read_into(&readings[0]);
	return 0;
}

SEC("kretprobe")
int on_return(void *ctx)
{
	if (!read_into(&readings[1]))
		return 0;

	OUTPUT(readings, sizeof(readings));
	return 1;
}
