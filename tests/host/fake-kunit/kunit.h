/* A stand-in for KUnit, for the fake tree. A case returns 0 to pass, 1 to fail and 2 to skip. */
struct kunit_case {
	const char *name;
	int (*run)(void);
};

struct kunit_suite {
	const char *name;
	struct kunit_case *cases;
};

#define KUNIT_CASE(f) { #f, f }
#define kunit_test_suite(s) \
	static struct kunit_suite *entry __attribute__((used, section("suites"))) = &s
