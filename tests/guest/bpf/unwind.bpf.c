// SPDX-License-Identifier: GPL-2.0
/* Read the callchain, with other unwinding BEFORE that or after it. */
#include "common.h"

u64 callchain[160], stack[16];
long length, from_task, from_sample;

static void unwind(struct bpf_perf_event_data *ctx)
{
	from_task = bpf_get_task_stack(bpf_get_current_task_btf(), stack, sizeof(stack), 0);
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
