// SPDX-License-Identifier: GPL-2.0
/* THE_CALL, from a program in SECTION, for the verifier to judge. */
#include "common.h"

char writable[8];
const volatile char readonly[8];
u32 unbounded;
long result = 1;

#define BY_NUMBER(number) ((long (*)())(number))

SEC(SECTION)
int call(void *ctx)
{
	result = THE_CALL;
	return 0;
}
