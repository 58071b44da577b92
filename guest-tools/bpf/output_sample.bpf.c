// SPDX-License-Identifier: GPL-2.0
#include "interval.h"

SEC("kprobe/generic_perform_write")
int on_write(void *ctx)
{
	u64 elapsed = interval();

	bpf_output_sample(&elapsed, sizeof(elapsed));
	return 0;
}
