// SPDX-License-Identifier: GPL-2.0
#include "interval.h"

SEC("kprobe")
int on_write(void *ctx)
{
	u64 elapsed = interval();

	return bpf_output_data(&elapsed, sizeof(elapsed)) == 0;
}
