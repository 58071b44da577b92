// SPDX-License-Identifier: GPL-2.0
/* Output a payload, and then wait until a timer's callback has tried to do the same. */
#include "common.h"

#define CLOCK_MONOTONIC 1

struct slot {
	struct bpf_timer timer;
};

struct timers {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct slot);
} timers SEC(".maps");

/* 6.12 and 6.1 let a kprobe program have a timer only in an inner map. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u32));
	__array(values, struct timers);
} outer SEC(".maps") = {
	.values = { &timers },
};

long timer_result;
volatile int fired;
int interrupted;

static int on_timer(void *map, u32 *key, struct slot *slot)
{
	timer_result = bpf_output_data("timer", 5);
	fired = 1;
	return 0;
}

static long has_fired(u64 index, void *unused)
{
	return fired ? 1 : 0;
}

SEC("kprobe")
int wait_for_timer(void *ctx)
{
	struct slot *slot;
	u32 key = 0;
	void *inner;

	inner = bpf_map_lookup_elem(&outer, &key);
	if (!inner)
		return 0;
	slot = bpf_map_lookup_elem(inner, &key);
	if (!slot)
		return 0;
	bpf_output_data("probe", 5);
	bpf_timer_init(&slot->timer, inner, CLOCK_MONOTONIC);
	bpf_timer_set_callback(&slot->timer, on_timer);
	/* 6.1 cannot pin a timer, but none is moved away from a busy CPU. */
	bpf_timer_start(&slot->timer, 0, 0);
	bpf_loop(1 << 23, has_fired, NULL, 0);
	interrupted = fired;
	return 1;
}
