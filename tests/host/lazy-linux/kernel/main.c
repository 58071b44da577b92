#include <linux/value.h>
#include <table.h>
#include "answer.h"

#ifndef OUTSIDE
#define OUTSIDE 0
#endif

int values[] = { 8000, ANSWER, FLAG, TABLE, VALUE, OUTSIDE, COMPILER };

int main(void)
{
	return 0;
}
