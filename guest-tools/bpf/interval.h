/* SPDX-License-Identifier: GPL-2.0 */
#include <vmlinux.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, u64);
	__type(value, u64);
} last_call SEC(".maps");

/* Nanoseconds since this thread last came here, or 0 the first time. */
static __always_inline u64 interval(void)
{
	u64 thread = bpf_get_current_pid_tgid(), now = bpf_ktime_get_ns();
	u64 *last = bpf_map_lookup_elem(&last_call, &thread);
	u64 elapsed = last ? now - *last : 0;

	bpf_map_update_elem(&last_call, &thread, &now, BPF_ANY);
	return elapsed;
}
