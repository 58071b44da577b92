// SPDX-License-Identifier: GPL-2.0
/*
 * Pass what the test put in the globals to the helper FIRST, and then to
 * SECOND. A size of 0 leaves that call out.
 */
#include "common.h"

#ifndef SECOND
#define SECOND FIRST
#endif
#ifndef SECTION
#define SECTION "kprobe"
#endif

#define MAX_SIZE 9000

u8 first[MAX_SIZE], second[MAX_SIZE];
u32 first_size, second_size;
long first_result = 1, second_result = 1;
int keep = 1;
u64 runs;

SEC(SECTION)
int emit(void *ctx)
{
	u64 last = first_size - 1;

	__sync_fetch_and_add(&runs, 1);

	/* Or clang checks a copy, and the verifier learns nothing. */
	barrier_var(last);
	if (last < MAX_SIZE)
		first_result = FIRST(first, last + 1);

	last = second_size - 1;
	barrier_var(last);
	if (last < MAX_SIZE)
		second_result = SECOND(second, last + 1);

	return keep;
}
