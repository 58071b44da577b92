import dataclasses
import json
import re
from pathlib import Path
from string import Template

import pytest

from patchbed.guest import kernel_log, taint
from patchbed.guest.console import Console
from patchbed.guest.kernel_log import KernelReport, ending, scan
from patchbed.guest.report_forms import FORMS

LOGS = Path(__file__).with_name("logs")
SAMPLES = dict(
    sample.split("\n", 1)
    for sample in re.split(r"(?m)^== ", (LOGS / "composed.txt").read_text())[1:]
)

TROUBLE = """\
Kernel panic - not syncing: Attempted to kill init! exitcode=0x0000000b
WARNING: CPU: 0 PID: 71 at kernel/fork.c:100 copy_process+0x10/0x20
WARNING: kernel/fork.c:100 at copy_process+0x10/0x20, CPU#0: sh/71
WARNING: at copy_process+0x10/0x20, CPU#0: sh/71
list_add double add: new=ffff888000000010, prev=ffff888000000010, next=ffff888000000020.
refcount_t: addition on 0; use-after-free.
ODEBUG: free active (active state 0) object: ffff888000000010 object type: timer_list hint: 0x0
usercopy: Kernel memory exposure attempt detected from SLUB object 'filp' (offset 0, size 8)!
detected buffer overflow in memcpy
skbuff: skb_over_panic: text:ffffffff81000010 len:9 put:9
CFI failure at f+0x1/0x2 (target: g+0x0/0x8; expected type: 0x12345678)
------------[ ftrace bug ]------------
kernel BUG at mm/slub.c:1!
Kernel BUG at copy_process+0x10/0x20 [verbose debug info unavailable]
BUG: unable to handle page fault for address: ffff888000000010
Unable to handle kernel paging request at virtual address dead
BUG: IRQ stack guard page was hit at 0000000012345678 (stack is 1..2)
Insufficient stack space to handle exception!
traps: PANIC: double fault, error_code: 0x0
PANIC: early exception 0x0e IP 10:ffffffff81000010 error 0 cr2 0x0
SError Interrupt on CPU0, code 0x00000000be000011 -- SError
general protection fault, probably for non-canonical address 0xdead: 0000 [#1] SMP
divide error: 0000 [#1] PREEMPT SMP
Oops: invalid TSS: 0000 [#1] SMP
Oops - illegal instruction [#1]
Internal error: Oops - BUG: 00000000f2000800 [#1] SMP
mce: [Hardware Error]: CPU 0: Machine Check Exception: 5 Bank 1: b200000000000000
WARNING: possible circular locking dependency detected
WARNING: HARDIRQ-safe -> HARDIRQ-unsafe lock order detected
WARNING: inconsistent lock state
[ BUG: Invalid wait context ]
WARNING: bad unlock balance detected!
WARNING: lock held when returning to user space!
WARNING: sh/71 still has locks held!
WARNING: suspicious RCU usage
INFO: trying to register non-static key.
BUG: MAX_LOCKDEP_CHAINS too low!
BUG:   2 unexpected failures (out of 395) - debugging disabled! |
BUG: spinlock bad magic on CPU#0, sh/71
BUG: sleeping function called from invalid context at mm/slub.c:1
BUG: scheduling while atomic: sh/71/0x00000002
bad: scheduling from the idle thread!
BUG: using smp_processor_id() in preemptible [00000000] code: sh/71
softirq: huh, entered softirq 3 NET_RX 00000000aabbccdd with preempt_count 00000100, exited with 1?
BUG: workqueue leaked atomic, lock or RCU: kworker/0:1[9]
schedule_timeout: wrong timeout value ffffffffffffffff
sysfs: cannot create duplicate filename '/devices/mine'
psi: task underflow! cpu=0 t=2 tasks=[0 0 0 0] clear=4 set=0
watchdog: BUG: soft lockup - CPU#0 stuck for 26s! [sh:1]
NMI watchdog: Watchdog detected hard LOCKUP on cpu 1
watchdog: Watchdog detected hard LOCKUP on cpu 1
watchdog: CPU0: Watchdog detected hard LOCKUP on cpu 1
rcu: INFO: rcu_sched self-detected stall on CPU
rcu: INFO: rcu_sched detected expedited stalls on CPUs/tasks: { 1-.... } 5 jiffies s: 1 root: 0x2/.
INFO: rcu_tasks detected stalls on tasks:
INFO: task sh:1 blocked for more than 120 seconds.
INFO: task sh:1 blocked in I/O wait for more than 120 seconds.
INFO: task sh:1 blocked on a semaphore likely last held by task cat:2
INFO: The task sync:71 has been waiting for writeback completion for more than 120 seconds.
BUG: workqueue lockup - pool cpus=0 node=0 flags=0x0 nice=0 stuck for 31s!
irq 11: nobody cared (try booting with the "irqpoll" option)
BUG: KASAN: slab-out-of-bounds in f+0x1/0x2
BUG: KFENCE: use-after-free read in f+0x1/0x2
BUG: KMSAN: uninit-value in f+0x1/0x2
UBSAN: shift-out-of-bounds in kernel/a.c:1:2
[Right Redzone overwritten] 0x10-0x11 @offset=8. First byte 0x1 instead of 0xcc
BUG kmalloc-64 (Not tainted): Redzone overwritten
BUG: Bad page state in process sh  pfn:01234
mm/pgtable-generic.c:54: bad pmd 0000000012345678(00000000000000e7)
BUG: Bad rss-counter state mm:0000000012345678 type:MM_ANONPAGES val:1
pagealloc: memory corruption
kmemleak: 2 new suspected memory leaks (see /sys/kernel/debug/kmemleak)
kmemleak: Found object by alias at 0xffff888000000010
Out of memory: Killed process 71 (sh) total-vm:1000kB, anon-rss:900kB
Out of memory (oom_kill_allocating_task): Killed process 71 (sh) total-vm:1000kB, anon-rss:900kB
kobject: kobject (0000000012345678): tried to init an initialized object, something is seriously wrong.
unregister_netdevice: waiting for lo to become free. Usage count = 2
virtio_net virtio0 eth0: hw csum failure
virtio_net virtio0 eth0: NETDEV WATCHDOG: CPU: 0: transmit queue 0 timed out 5000 ms
e1000 0000:00:03.0 eth0: NETDEV WATCHDOG: CPU: 0: transmit queue 0 timed out 5000 ms
NEIGH: BUG, double timer add, state is 1
WARNING: something that a patch prints
not ok 1 example
""".splitlines()  # noqa: E501

ORDINARY = """\
RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable
Speculative Return Stack Overflow: WARNING: kernel not compiled with MITIGATION_SRSO.
WARNING: Unprivileged eBPF is enabled, data leaks possible via Spectre v2 BHB attacks!
WARNING: BIOS bug: CPU MTRRs don't cover all of memory, losing 64MB of RAM.
WARNING: polling idle and HT enabled, performance may degrade
WARNING: x1-x3 nonzero in violation of boot protocol:
WARNING: The mand mount option has been deprecated and
WARNING: workqueue cpumask: online intersect > possible intersect
WARNING: timekeeping: Cycle offset (9) is larger than allowed by the 'tsc' clock's max_cycles value
** WARNING! WARNING! WARNING! WARNING! WARNING! WARNING!  **
**   NOTICE NOTICE NOTICE NOTICE NOTICE NOTICE NOTICE   **
** trace_printk() being used. Allocating extra memory.  **
** This means that this is a DEBUG kernel and it is     **
** This system shows unhashed kernel memory addresses   **
[Firmware Bug]: TSC doesn't count with P0 frequency!
ACPI BIOS Error (bug): Could not resolve symbol [_SB.PCI0], AE_NOT_FOUND
..MP-BIOS bug: 8254 timer not connected to IO-APIC
hello: loading out-of-tree module taints kernel.
hello: module verification failed: signature and/or required key missing - tainting kernel
Disabling lock debugging due to kernel taint
                     A-A deadlock:  ok  |failed|  ok  |
Good, all 395 testcases passed! |
INFO: lockdep is turned off.
ODEBUG: selftest passed
kmemleak: Kernel memory leak detector initialized (mem pool available: 15000)
hrtimer: interrupt took 5000000 ns
clocksource: timekeeping watchdog on CPU0: Marking clocksource 'tsc' as unstable
INFO: NMI handler (perf_event_nmi_handler) took too long to run
perf: interrupt took too long (2503 > 2500), lowering kernel.perf_event_max_sample_rate to 79750
sched: RT throttling activated
rcu: RCU calculated value of scheduler-enlistment delay is 25 jiffies.
rcu_tasks_wait_gp: rcu_tasks grace period number 9 (since boot) is 10084 jiffies old.
NMI watchdog: Perf NMI watchdog permanently disabled
NOHZ tick-stop error: local softirq work is pending, handler #08!!!
unchecked MSR access error: RDMSR from 0x3a at rIP: 0xffffffff81000010 (native_read_msr+0x4/0x20)
Uhhuh. NMI received for unknown reason 21 on CPU 0.
traps: sh[1] general protection fault ip:1 sp:2 error:0
sh[71]: segfault at 0 ip 0000000000401000 sp 00007ffc00000000 error 6 in sh[401000+1000]
sh[71]: unhandled signal 11 code 0x1 at 0x0000000000000000 in sh[10000+1000]
sh: page allocation failure: order:4, mode:0x40cc0(GFP_KERNEL|__GFP_COMP), nodemask=(null)
Kernel command line: panic=-1 softlockup_panic=1 oops=panic
patchbed: BUG: a marker says nothing
audit: comm=[x1] BUG: in the middle of a message
DEBUG: nothing
------------[ cut here ]------------
    ok 1 example
    ok 2 example # SKIP not ok 2 here
    not ok 3 example # SKIP no hardware
""".splitlines()


def stored(name):
    """Consoles of real guests, whose crashes came from LKDTM or from a planted overrun."""
    return Console(LOGS / f"{name}.log").unread()


def stamped(text):
    return "".join(f"[    1.000000] {line}\n" for line in text.splitlines())


def composed(name, **changes):
    values = {"fn": "ext4_sync", "n": 1, "comm": "sh", "addr": "ffff8880000010", "off": "0x10/0x20"}
    return stamped(Template(SAMPLES[name]).substitute(values | changes))


def signature(log):
    [report] = scan(log)
    return report.signature


def headlines(log):
    return [report.headline for report in scan(log)]


def test_a_clean_boot_has_no_reports_or_escapes():
    assert "patchbed: ready" in stored("boot")
    assert scan(stored("boot")) == scan("") == []
    assert not {"\x1b", "\r"} & set(stored("boot"))


@pytest.mark.parametrize(
    ("name", "headline", "frame", "taints"),
    [
        ("warning", "WARNING: CPU: ", "lkdtm_WARNING", "W"),
        ("exception", "BUG: kernel NULL pointer dereference", "lkdtm_EXCEPTION", "D"),
        ("panic", "Kernel panic - not syncing", "lkdtm_PANIC", ""),
    ],
)
def test_a_real_report_is_found_once_with_its_trace(name, headline, frame, taints):
    [report] = scan(stored("boot") + stored(name))

    assert report.headline.startswith(headline)
    assert f"{frame}+" in str(report)
    assert "\nCall Trace:\n" in report.text
    assert report.signature.endswith(frame)
    assert (report.taints, report.is_panic) == (taints, name == "panic")


@pytest.mark.parametrize("prefix", ["", "[   12.345678] ", "[   12.345678][  T123] ", "$ [ 1.5] "])
@pytest.mark.parametrize("before", ["", "an ordinary line\r\n"])
def test_each_headline_is_a_report_by_itself(prefix, before):
    assert [line for line in TROUBLE if headlines(f"{before}{prefix}{line}\r\n") != [line]] == []


def test_every_form_has_an_example_that_no_earlier_form_takes():
    assert set(FORMS) - {kernel_log._form(line) for line in TROUBLE} == set()


def test_what_only_looks_like_trouble():
    assert [line for line in ORDINARY if scan(stamped(line))] == []


def test_a_memory_cgroups_own_oom_kill_is_no_trouble():
    log = """\
sh invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0
Call Trace:
 <TASK>
 out_of_memory+0x10/0x20
 </TASK>
oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),task=sh,pid=71,uid=0
Memory cgroup out of memory: Killed process 71 (sh) total-vm:1000kB, anon-rss:900kB
"""
    assert scan(stamped(log)) == []
    assert len(scan(stamped(log.replace("Memory cgroup out", "Out")))) == 1


@pytest.mark.parametrize("name", SAMPLES)
class TestAWholeReport:
    def test_comes_out_once_with_its_lines_and_no_others(self, name):
        log = stamped("before") + composed(name) + stamped("after")

        assert [f"{report}\n" for report in scan(log)] == [composed(name)]

    def test_is_not_cut_by_our_markers(self, name):
        marked = composed(name).replace("\n", "\n" + stamped("patchbed: mark 1234"))

        assert scan(marked) == scan(composed(name))

    def test_hides_no_report_wherever_it_breaks_off(self, name):
        lines = composed(name).splitlines(keepends=True)
        for other in "WARN 6.12", "lockdep", "arm64 page fault", "KASAN":
            second = composed(other, fn="second")
            for count in range(1, len(lines) + 1):
                *first, last = scan("".join(lines[:count]) + second)

                assert [last] == scan(second)
                assert not any("second+" in report.text for report in first)

    def test_has_the_same_signature_in_another_boot(self, name):
        again = composed(name, n=347, comm="cat", addr="ffffc90000abcdef", off="0x1a/0x2bc")

        assert signature(again) == signature(composed(name))

    def test_has_another_signature_in_another_function(self, name):
        assert signature(composed(name, fn="ext2_sync")) != signature(composed(name))


def test_no_line_hides_the_next_report():
    second = "BUG: KASAN: double-free in second+0x1/0x2"
    for line in TROUBLE:
        first, last = scan(stamped(f"{line}\n{second}"))
        assert (first.text, last.text) == (line, second)


def test_a_line_from_another_cpu_neither_joins_a_report_nor_ends_it():
    line = "psi: task underflow! cpu=0"
    log = composed("lockdep").replace("Call Trace:\n", "Call Trace:\n" + stamped(line))

    assert scan(log) == scan(composed("lockdep") + stamped(line))


def test_a_headline_with_no_stack_takes_only_a_few_lines():
    [report] = scan(stamped("WARNING: odd") + stored("boot"))

    assert len(report.lines) < 10


def test_a_panic_after_an_oops_is_a_report_of_its_own():
    assert [report.is_panic for report in scan(stored("overrun"))] == [False, True]


def test_a_warn_keeps_its_message_and_is_the_same_on_every_version():
    [old], [new] = scan(composed("WARN 6.12")), scan(composed("WARN 7.3"))

    assert old.text.splitlines()[1:3] == ["the queue is 1 too long", old.headline]
    assert new.headline.startswith("WARNING: net/core/dev.c")
    assert old.signature == new.signature


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("WARN 6.12", "dev.c", "sock.c"),
        ("UBSAN", "kernel/sys.c", "drivers/8250/sys.c"),
        ("lockdep", "&a->lock/1", "&c->lock/1"),
        ("lockdep", "&b->lock", "&c->lock"),
        ("lockdep", "circular locking dependency", "recursive locking"),
        ("KASAN", "slab-out-of-bounds", "slab-use-after-free"),
        ("slab 7.3", "kmalloc-64", "kmalloc-32"),
        ("KUnit", "Subtest: example", "Subtest: another"),
    ],
)
def test_another_subject_has_another_signature(name, old, new):
    assert signature(composed(name).replace(old, new)) != signature(composed(name))


def test_a_report_survives_json():
    [report] = scan(composed("lockdep"))
    again = KernelReport(**json.loads(json.dumps(dataclasses.asdict(report))))

    assert (str(again), again.signature) == (str(report), report.signature)


KUNIT_RUN = """\
KTAP version 1
1..3
    # Subtest: first
    1..4
    # adds: EXPECTATION FAILED at lib/first.c:10
    Expected 1 == 2, but
    not ok 1 adds
        # Subtest: sizes
        ok 1 small
    # sizes: ASSERTION FAILED at lib/first.c:20
    Expected big is not null, but is
        not ok 2 big
        ok 3 huge # SKIP too slow
    # sizes: pass:1 fail:1 skip:1 total:3
    not ok 2 sizes
    not ok 3 - as_in_6_1
    ok 4 passes
# first: pass:1 fail:3 skip:0 total:4
not ok 1 first
    # second: failed to initialize (-12)
not ok 2 second
    # Subtest: third
    ok 1 passes
ok 3 third
"""


def test_each_failed_kunit_case_is_one_report_and_its_suite_is_none():
    reports = scan(stamped(KUNIT_RUN))

    assert [report.signature for report in reports] == [
        "KUnit | first | adds",
        "KUnit | first | sizes | big",
        "KUnit | first | as_in_6_1",
        "KUnit | second",
    ]
    assert [re.findall("Expected.*|failed to init", report.text) for report in reports] == [
        ["Expected 1 == 2, but"],
        ["Expected big is not null, but is"],
        [],
        ["failed to init"],
    ]


def test_a_warn_within_a_failed_kunit_case_stays_apart():
    *reasons, result = composed("KUnit").splitlines(keepends=True)
    log = "".join(reasons) + composed("WARN 7.3") + result

    assert scan(log) == scan(composed("KUnit") + composed("WARN 7.3"))


def lines_read(monkeypatch, log):
    starts = []
    line_at = kernel_log._line_at
    with monkeypatch.context() as patch:
        patch.setattr(kernel_log, "_line_at", lambda *at: starts.append(at[1]) or line_at(*at))
        scan(log)
    return len(starts)


def test_ordinary_lines_are_skipped_unread(monkeypatch):
    assert lines_read(monkeypatch, stored("boot") * 20) < 5


@pytest.mark.parametrize(
    "text",
    [
        "BUG: again",
        "------------[ cut here ]------------",
        "psi: task underflow!\npatchbed: mark",
        "WARNING: inconsistent lock state\npsi: task underflow!",
        "    # a: EXPECTATION FAILED at a.c:1\n    not ok 1 a",
    ],
)
def test_the_work_grows_linearly(monkeypatch, text):
    few, many = (lines_read(monkeypatch, stamped(text) * count) for count in (50, 500))

    assert many < 11 * few


def test_the_ending_of_a_quiet_log_is_its_last_lines():
    assert ending(stored("boot"), lines=5).splitlines() == stored("boot").splitlines()[-5:]


def test_the_ending_reaches_back_to_the_headline():
    log = stored("boot") + stored("exception")

    assert "BUG: kernel NULL" in ending(log, lines=30).splitlines()[0]


def test_the_ending_reaches_past_a_panic_to_the_oops_behind_it():
    assert ending(stored("boot") + stored("overrun")).splitlines() == stored("overrun").splitlines()


@pytest.mark.parametrize(
    ("bit", "letter"), [(4, "M"), (5, "B"), (7, "D"), (9, "W"), (14, "L")], ids=str
)
def test_a_taint_that_means_trouble(bit, letter):
    assert taint.trouble(1 << bit) == letter


def test_no_other_taint_means_trouble():
    assert taint.trouble(0) == ""
    assert taint.trouble(2**32 - 1) == "MBDWL"
