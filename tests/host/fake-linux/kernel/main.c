#include "answer.h"

/*
 * The "kernel" is a program whose exit status tells which source it was
 * built from.
 */
static int first(void)
{
	return 0;
}

/*
 * These lines keep the hunks of a patch apart.
 *
 *
 *
 *
 */
static int second(void)
{
	return 0;
}

int main(void)
{
	return ANSWER + first() + second();
}
