/* Lists or runs the suites in KTAP, as the kernel's command line asks. That is argv[1]. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include "kunit.h"

__attribute__((used)) static char for_the_fake_guest[] = "bug:boot:main";

extern struct kunit_suite *__start_suites[] __attribute__((weak));
extern struct kunit_suite *__stop_suites[] __attribute__((weak));

#define for_each_suite(s, glob) \
	for (struct kunit_suite **s = __start_suites; s < __stop_suites; s++) \
		if (!fnmatch(glob, (*s)->name, 0))

static void run_suite(struct kunit_suite *suite, int number)
{
	int count = 0, failed = 0;

	while (suite->cases[count].name)
		count++;
	printf("    KTAP version 1\n    # Subtest: %s\n    1..%d\n", suite->name, count);
	for (int i = 0; i < count; i++) {
		int result = suite->cases[i].run();

		failed |= result == 1;
		printf("    %sok %d %s%s\n", result == 1 ? "not " : "", i + 1,
		       suite->cases[i].name, result == 2 ? " # SKIP" : "");
	}
	printf("%sok %d %s\n", failed ? "not " : "", number, suite->name);
}

__attribute__((constructor)) static void run_all(int argc, char **argv)
{
	char glob[100] = "*", *filter = strstr(argv[1], "filter_glob=");
	int count = 0, number = 0;

	if (!strstr(argv[1], "kunit.enable=1"))
		return;
	if (filter)
		sscanf(filter, "filter_glob=%99[^ .']", glob);
	puts("KTAP version 1");
	if (strstr(argv[1], "kunit.action=list")) {
		for_each_suite(s, glob)
			for (struct kunit_case *c = (*s)->cases; c->name; c++)
				printf("%s.%s\n", (*s)->name, c->name);
		return;
	}
	for_each_suite(s, glob)
		count++;
	printf("1..%d\n", count);
	for_each_suite(s, glob)
		run_suite(*s, ++number);
}
