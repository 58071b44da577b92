// SPDX-License-Identifier: GPL-2.0
/* Read a counter as write() is entered and as it returns. */
#include <patchbed.h>

/* With a PMU, try PERF_TYPE_HARDWARE and PERF_COUNT_HW_CPU_CYCLES. */
#ifndef TYPE
#define TYPE PERF_TYPE_SOFTWARE
#define CONFIG PERF_COUNT_SW_CPU_CLOCK
#endif

struct perf_event_map_def SEC("maps") counter = {
	.map_def = {
		.type = BPF_MAP_TYPE_PERF_EVENT_ARRAY,
		.key_size = sizeof(u32),
		.value_size = sizeof(u32),
		.max_entries = 64,
	},
	.attr = { .type = TYPE, .config = CONFIG },
};

SEC("enter=sys_write fd count")
int on_entry(void *ctx, int err, u32 fd, u64 count)
{
	bpf_printk("write(%u, %llu) at %llu", fd, count,
		   bpf_perf_event_read(&counter, BPF_F_CURRENT_CPU));
	return 0;
}

SEC("exit=sys_write%return")
int on_return(void *ctx)
{
	bpf_printk("returns at %llu", bpf_perf_event_read(&counter, BPF_F_CURRENT_CPU));
	return 0;
}
