// SPDX-License-Identifier: GPL-2.0
#include <vmlinux.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

u64 first_ip, last_ip, first_addr, last_addr;
u64 seen, kept;

static __always_inline bool within(struct bpf_perf_event_data *ctx, u64 field,
				   u64 first, u64 last)
{
	u64 value = 0;

	if (bpf_perf_event_read_sample(ctx, &value, sizeof(value), field) < 0)
		return false;
	return first <= value && value <= last;
}

SEC("perf_event")
int filter(struct bpf_perf_event_data *ctx)
{
	__sync_fetch_and_add(&seen, 1);
	if (!within(ctx, PERF_SAMPLE_IP, first_ip, last_ip) ||
	    !within(ctx, PERF_SAMPLE_ADDR, first_addr, last_addr))
		return 0;

	__sync_fetch_and_add(&kept, 1);
	return 1;
}
