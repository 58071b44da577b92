// SPDX-License-Identifier: GPL-2.0
/* Change a string that the probe fetches, after the helper has measured it. */
#include "common.h"

char strings[64];
u64 text, later;	/* The probe fetches what text points to. */
u64 strings_at, text_at;

SEC("kprobe")
int locate(void *ctx)
{
	strings_at = (u64)strings;
	text_at = (u64)&text;
	return 0;
}

SEC("kprobe")
int swap(void *ctx)
{
	bpf_output_data("payload", 7);
	text = later;
	return 1;
}
