// SPDX-License-Identifier: GPL-2.0
/*
 * Pass numbered payloads of many sizes to HELPER, and count them. Each is its
 * number, then a part of the pattern that depends on it: see streams.py.
 */
#include "common.h"

#define MAX_TAIL 600
#define STARTS 251

struct payload {
	u32 number;
	u8 tail[MAX_TAIL];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct payload);
} scratch SEC(".maps");

u8 pattern[STARTS + MAX_TAIL];
u64 attempts, produced;

/* To invite interrupts, stay for a while after the call, and note from when to when. */
u64 linger_ns;
u64 lingered[256][2];

static long until(u32 round, u64 *end)
{
	return bpf_ktime_get_ns() >= *end;
}

SEC("kprobe")
int stream(void *ctx)
{
	u32 zero = 0, number = __sync_fetch_and_add(&attempts, 1);
	struct payload *payload = bpf_map_lookup_elem(&scratch, &zero);
	u64 size = number * 37 % MAX_TAIL, start = number % STARTS;

	barrier_var(size);
	barrier_var(start);
	if (!payload || size > MAX_TAIL || start > STARTS)
		return 0;

	payload->number = number;
	bpf_probe_read_kernel(payload->tail, size, pattern + start);
	if (HELPER(payload, sizeof(u32) + size))
		return 0;
	__sync_fetch_and_add(&produced, 1);

	if (linger_ns) {
		u64 now = bpf_ktime_get_ns(), end = now + linger_ns;

		bpf_loop(1 << 20, until, &end, 0);
		lingered[number & 255][0] = now;
		lingered[number & 255][1] = bpf_ktime_get_ns();
	}
	return 1;
}
