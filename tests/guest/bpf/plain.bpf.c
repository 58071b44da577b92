// SPDX-License-Identifier: GPL-2.0
/* Programs that call none of the helpers. */
#include "common.h"

int keep = 1;
u64 runs;

SEC("kprobe")
int on_probe(void *ctx)
{
	__sync_fetch_and_add(&runs, 1);
	return keep;
}

SEC("tracepoint")
int on_tracepoint(void *ctx)
{
	__sync_fetch_and_add(&runs, 1);
	return keep;
}

SEC("perf_event")
int on_sample(void *ctx)
{
	__sync_fetch_and_add(&runs, 1);
	return keep;
}
