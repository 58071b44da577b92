// SPDX-License-Identifier: GPL-2.0
/* Compare the helper with CO-RE access, which is what mainline has instead. */
#include "common.h"

extern void *bpf_cast_to_kern_ctx(void *ctx) __ksym;

u64 agreed, differed;

static __always_inline void compare(void *ctx, u64 field, u64 expected)
{
	u64 value = ~expected;

	bpf_perf_event_read_sample(ctx, &value, sizeof(value), field);
	if (value == expected)
		agreed++;
	else
		differed++;
}

SEC("perf_event")
int oracle(struct bpf_perf_event_data *ctx)
{
	struct bpf_perf_event_data_kern *kernel = bpf_cast_to_kern_ctx(ctx);

	compare(ctx, PERF_SAMPLE_IP, kernel->data->ip);
	compare(ctx, PERF_SAMPLE_ADDR, kernel->data->addr);
	compare(ctx, PERF_SAMPLE_TIME, kernel->data->time);
	compare(ctx, PERF_SAMPLE_PERIOD, kernel->data->period);
	return 1;
}
