// SPDX-License-Identifier: GPL-2.0
/* Programs that output a payload, and then hand over to code that is verified apart from them. */
#include "common.h"

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u32);
} next SEC(".maps");

int keep = 1;

SEC("kprobe")
int tail_calls(void *ctx)
{
	bpf_output_data("caller", 6);
	bpf_tail_call(ctx, &next, 0);
	return 1;
}

__noinline int replaceable(void)
{
	return keep;
}

SEC("kprobe")
int calls(void *ctx)
{
	bpf_output_data("caller", 6);
	return replaceable();
}
