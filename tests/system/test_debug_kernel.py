"""What the debug profile catches. Its kernel is a further cold build."""

import re
import shlex
import subprocess
import sys

import pytest

pytestmark = pytest.mark.long

MODULE = """#include <linux/module.h>
#include <linux/slab.h>
static bool leak;
module_param(leak, bool, 0);
static noinline int use_after_free(void)
{
	volatile char *p = kmalloc(64, GFP_KERNEL);
	kfree((void *)p);
	return p[3] & 0;
}
static noinline void lose(void)
{
	for (int i = 0; i < 10; i++)
		barrier_data(kmalloc(64, GFP_KERNEL));
}
static int start(void) { if (leak) lose(); else use_after_free(); return 0; }
module_init(start);
MODULE_DESCRIPTION("A test");
MODULE_LICENSE("GPL");
"""
ONE_OF_EACH_SIZE = """#include <linux/module.h>
#include <linux/slab.h>
#define EACH(f) f(8) f(16) f(32) f(64) f(96) f(128) f(256) f(512) f(1024) f(4096)
#define DEFINE(n) static noinline void lose_##n(void) { barrier_data(kmalloc(n, GFP_KERNEL)); }
#define CALL(n) lose_##n();
EACH(DEFINE)
static int start(void) { EACH(CALL) return 0; }
module_init(start);
MODULE_DESCRIPTION("A test");
MODULE_LICENSE("GPL");
"""
SLOW = {"timeout": 900, "boot_timeout": 600}


@pytest.fixture(scope="module")
def debug(user):
    user.invoke("build", "--base", "7.3", "--profile", "debug", timeout=7200)
    (user.root / "driver").mkdir()
    (user.root / "driver/mine.c").write_text(MODULE)
    (user.root / "driver/Kbuild").write_text("obj-m += mine.o\n")
    return user


def test_a_use_after_free_in_a_module_is_caught_at_its_line(debug):
    result = debug.invoke("run", "--module", "driver", "insmod mine.ko", status=1, **SLOW)

    line = rf"BUG: KASAN: \S*use-after-free in use_after_free.* \({debug.root}/driver/mine.c:9\)"
    assert re.search(line, result.stderr)


def test_only_a_run_that_leaks_fails(debug):
    debug.invoke("run", "--leaks", "true", **SLOW)

    command = "run", "--leaks", "--module", "driver", "insmod mine.ko leak=1"
    result = debug.invoke(*command, status=1, **SLOW)

    assert "memory that lose allocated has leaked" in result.stderr
    assert f"({debug.root}/driver/mine.c:" in result.stderr


def test_drgn_lists_the_tasks_of_a_crashed_guest(debug):
    crash = "sleep 1000 & sleep 3; echo c >/proc/sysrq-trigger"
    result = debug.invoke("boot", "--dump", "run", crash, status=4, **SLOW)

    command = shlex.split(re.search("To open its memory: (.*)", result.stderr)[1])
    script = "print(*(task.comm.string_().decode() for task in for_each_task()))"
    tasks = subprocess.check_output([sys.executable, "-m", *command, "-e", script], text=True)
    assert {"kthreadd", "dropbear", "sleep"} <= {*tasks.split()}


def test_sheaves_do_not_hide_leaks(debug):
    """This selects another kernel, so it comes last."""
    build = "build", "--base", "7.3", "--profile", "debug", "--config", "CONFIG_SLUB_DEBUG_ON=n"
    debug.invoke(*build, timeout=7200)
    (debug.root / "driver/mine.c").write_text(ONE_OF_EACH_SIZE)

    command = "run", "--leaks", "--module", "driver", "insmod mine.ko"
    result = debug.invoke(*command, status=1, **SLOW)

    # Some other stale pointer may hide a few. Sheaves leave about two to be found.
    assert len({*re.findall(r"memory that (lose_\d+) allocated", result.stderr)}) >= 6
