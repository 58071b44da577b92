// SPDX-License-Identifier: GPL-2.0
/*
 * Read the callchain, and call bpf_get_task_stack() BEFORE that or after it.
 * With GET_STACK, call bpf_get_stack() as well.
 */
#include "common.h"

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u32);
} next SEC(".maps");

u64 callchain[160], stack[16];
long length, from_task, from_sample;

static __always_inline void unwind(struct bpf_perf_event_data *ctx)
{
	from_task = bpf_get_task_stack(bpf_get_current_task_btf(), stack, sizeof(stack), 0);
	if (GET_STACK)
		from_sample = bpf_get_stack(ctx, stack, sizeof(stack), BPF_F_USER_STACK);
}

SEC("perf_event")
int read_callchain(struct bpf_perf_event_data *ctx)
{
	if (BEFORE)
		unwind(ctx);
	length = bpf_perf_event_read_sample(ctx, callchain, sizeof(callchain),
					    PERF_SAMPLE_CALLCHAIN);
	if (!BEFORE)
		unwind(ctx);
	return 1;
}

/* Leave the reading to a program that the verifier does not see from here. */
SEC("perf_event")
int tail_calls(struct bpf_perf_event_data *ctx)
{
	/* 6.1 takes a callchain for bpf_get_stack() only if the first program calls it. */
	if (GET_STACK)
		bpf_get_stack(ctx, stack, sizeof(stack), BPF_F_USER_STACK);
	bpf_tail_call(ctx, &next, 0);
	return 1;
}
