// SPDX-License-Identifier: GPL-2.0
/* For replaceable() in delegate.bpf.c. */
#include "common.h"

u64 runs;

SEC("freplace/replaceable")
int replacement(void)
{
	runs++;
	bpf_output_data("replacement", 11);
	return 1;
}
