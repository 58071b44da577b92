// SPDX-License-Identifier: GPL-2.0
/* Count write() calls by size in the kernel, and draw a histogram at the end. */
#include <patchbed.h>

#define BUCKETS 24
#define WIDTH 40

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, BUCKETS);
	__type(key, u32);
	__type(value, u64);
} calls SEC(".maps");

u64 total;

SEC("write=sys_write count")
int on_write(void *ctx, int err, u64 count)
{
	u32 bucket = 0;
	u64 *slot;

	while (bucket < BUCKETS - 1 && count > 1ULL << bucket)
		bucket++;

	slot = bpf_map_lookup_elem(&calls, &bucket);
	if (slot && !err) {
		__sync_fetch_and_add(slot, 1);
		__sync_fetch_and_add(&total, 1);
	}
	return 0;
}

SEC("UBPF;perf_record_end")
int draw(int samples)
{
	static const char bar[WIDTH + 1] = { [0 ... WIDTH - 1] = '#' };
	u64 count;

	ubpf_printf("%11s %8s\n", "bytes", "calls");
	for (u32 bucket = 0; bucket < BUCKETS; bucket++) {
		if (ubpf_map_lookup_elem(&calls, &bucket, &count) || !count)
			continue;
		ubpf_printf("%s %8u", bucket < BUCKETS - 1 ? "<=" : "> ",
			    1U << (bucket < BUCKETS - 1 ? bucket : bucket - 1));
		ubpf_printf(" %8llu %.*s\n", count, (int)(count * WIDTH / total), bar);
	}
	return 0;
}
