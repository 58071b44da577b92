// SPDX-License-Identifier: GPL-2.0
/* Record the nanoseconds between a thread's writes to files. Needs output-sample. */
#include <patchbed.h>

struct bpf_map_def SEC("maps") last_write = {
	.type = BPF_MAP_TYPE_LRU_HASH,
	.key_size = sizeof(u64),
	.value_size = sizeof(u64),
	.max_entries = 1024,
};

SEC("write=generic_perform_write")
int on_write(void *ctx)
{
	u64 thread = bpf_get_current_pid_tgid(), now = bpf_ktime_get_ns();
	u64 *last = bpf_map_lookup_elem(&last_write, &thread);

	if (last) {
		u64 interval = now - *last;

		bpf_output_sample(&interval, sizeof(interval));
	}
	bpf_map_update_elem(&last_write, &thread, &now, BPF_ANY);
	return 0;
}
