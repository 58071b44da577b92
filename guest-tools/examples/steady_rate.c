// SPDX-License-Identifier: GPL-2.0
/* Sample write() calls TARGET times a second, however often they come. */
#include <patchbed.h>

#ifndef FIRST_PERIOD
#define FIRST_PERIOD 1
#endif
#define TARGET 100

u64 period = FIRST_PERIOD;

SEC("write=sys_write")
int on_write(void *ctx)
{
	return 1;
}

SEC("UBPF;perf_record_start")
int start(void)
{
	return ubpf_set_period("write", period);
}

SEC("UBPF;perf_record_interval")
int steer(u64 samples, u64 nanoseconds)
{
	u64 rate = samples * 1000000000 / nanoseconds;
	u64 next = (period * rate + TARGET / 2) / TARGET;

	ubpf_printf("period %llu gave %llu samples a second\n", period, rate);

	/* A rate near 0 says little, so come down in steps. */
	if (next < period / 8)
		next = period / 8;
	period = next ?: 1;
	return ubpf_set_period("write", period);
}
