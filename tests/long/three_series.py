"""Three small series for Linux 7.3, outside BPF. A patch is its message and its edits.

An edit is a file, a text in it, and what is put before that text. A new file has no such text.
"""

SELFTESTS = "tools/testing/selftests"

GCD, GCD_TEST = "lib/math/gcd.c", "lib/math/tests/gcd_kunit.c"
COPRIME = [
    (
        "lib/math: Return early from gcd() for equal values\n\nThe answer needs no loop.",
        (GCD, "\tif (!a || !b)\n", "\tif (a == b)\n\t\treturn a;\n\n"),
    ),
    (
        "lib/math: Add coprime()\n\nIt says what a comparison of gcd() with 1 means.",
        ("include/linux/gcd.h", "\n#endif /*", "bool coprime(unsigned long a, unsigned long b);\n"),
        (
            GCD,
            "/* If normalization",
            """/**
 * coprime - tell whether two numbers have no common divisor but 1
 * @a: first value
 * @b: second value
 */
bool coprime(unsigned long a, unsigned long b)
{
	return gcd(a, b) == 1;
}
EXPORT_SYMBOL_GPL(coprime);

""",
        ),
        (
            GCD_TEST,
            "static struct kunit_case",
            """static void coprime_test(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, coprime(8, 9));
	KUNIT_EXPECT_FALSE(test, coprime(8, 10));
}

""",
        ),
        (GCD_TEST, "\t{}\n", "\tKUNIT_CASE(coprime_test),\n"),
    ),
    (
        "lib/math: Let coprime() be traced\n\nThat shows who calls it with what.",
        (
            GCD,
            "\treturn gcd(a, b)",
            '\tpr_debug("%lu and %lu, of %zu bytes\\n", a, b, sizeof(a));\n',
        ),
    ),
]

UPTIME = "fs/proc/uptime.c"
UPTIME_NS = [
    (
        "proc: Add /proc/uptime_ns\n\n/proc/uptime is only good to a hundredth of a second.",
        (
            "fs/proc/Kconfig",
            "config PROC_PID_ARCH_STATUS",
            """config PROC_UPTIME_NS
	bool "Include the /proc/uptime_ns file"
	depends on PROC_FS
	help
\t  This file holds the time since boot as one number of nanoseconds,
\t  for scripts that time what takes less than the hundredth of a
\t  second to which /proc/uptime is rounded.

\t  If unsure, say N.

""",
        ),
        (
            UPTIME,
            "static int __init",
            """#ifdef CONFIG_PROC_UPTIME_NS
static int uptime_ns_show(struct seq_file *m, void *v)
{
	seq_printf(m, "%llu\\n", timens_add_boottime_ns(ktime_get_boottime_ns()));
	return 0;
}

static int __init proc_uptime_ns_init(void)
{
	return proc_create_single("uptime_ns", 0, NULL, uptime_ns_show) ? 0 : -ENOMEM;
}
fs_initcall(proc_uptime_ns_init);
#endif

""",
        ),
    ),
    (
        "selftests/proc: Test /proc/uptime_ns\n\nIt must be a number that grows.",
        (f"{SELFTESTS}/proc/Makefile", "\ninclude ../lib.mk", "TEST_PROGS := uptime-ns.sh\n"),
        (
            f"{SELFTESTS}/proc/uptime-ns.sh",
            "",
            """#!/bin/sh -e
# SPDX-License-Identifier: GPL-2.0
first=$(cat /proc/uptime_ns)
[ "$(cat /proc/uptime_ns)" -gt "$first" ]
""",
        ),
    ),
]

KCMP_NSPROXY = [
    (
        "kcmp: Compare two tasks' sets of namespaces\n\nThat takes a call for each kind today.",
        ("include/uapi/linux/kcmp.h", "\n\tKCMP_TYPES", "\tKCMP_NSPROXY,\n"),
        (
            "kernel/kcmp.c",
            "\tcase KCMP_SYSVSEM:",
            "\tcase KCMP_NSPROXY:\n"
            "\t\tret = kcmp_ptr(task1->nsproxy, task2->nsproxy, KCMP_NSPROXY);\n\t\tbreak;\n",
        ),
    ),
    (
        "selftests/kcmp: Test KCMP_NSPROXY\n\nA task has the same namespaces as itself.",
        (f"{SELFTESTS}/kcmp/Makefile", "\nEXTRA_CLEAN", "TEST_GEN_PROGS += nsproxy\n"),
        (f"{SELFTESTS}/kcmp/.gitignore", "kcmp_test", "nsproxy\n"),
        (
            f"{SELFTESTS}/kcmp/nsproxy.c",
            "",
            """// SPDX-License-Identifier: GPL-2.0
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	return syscall(__NR_kcmp, getpid(), getpid(), KCMP_NSPROXY, 0, 0) != 0;
}
""",
        ),
    ),
]
