"""The forms in which Linux 6.1 to 7.3 reports trouble, on x86_64, arm64 and riscv.

A headline is matched at the start of a message, and the first form that matches counts. Repeats in
a headline are bounded, so that a very long line cannot make the search slow.

Some messages are left out on purpose. These never come without a report that is listed:
"kthread starved", "note: ... exited with", "Fixing recursive fault". And a healthy kernel prints
these when memory is short, or the hypervisor is slow or quirky: "page allocation failure",
"Memory cgroup out of memory", "NOHZ tick-stop error", "non-responsive CSD lock",
"unchecked MSR access error", "NMI received for unknown reason".
"""

import re
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Form:
    """One kind of report. The patterns are regular expressions."""

    name: str
    source: str
    headline: str
    _: KW_ONLY
    # The taint flags that the kernel may set with it.
    taints: str = ""
    # Its stack trace begins within this many lines after the headline. 0 is a one-line report.
    reach: int = 60
    # Its last line. Without this, it ends where its stack trace does.
    end: str = ""
    # A further headline that is part of the same report, if it comes next.
    leads_to: str = ""
    # What tells two reports of this form apart, besides the function at fault: the groups of the
    # first three matches in the report.
    subject: str = ""
    # It begins at "cut here", and a message may stand between that and the headline.
    after_cut: bool = False
    # It can be such a message.
    can_be_message: bool = False
    # Its stack trace is taken in an interrupt, and the function at fault is the interrupted one.
    from_interrupt: bool = False

    @property
    def stops_lockdep(self) -> bool:
        """Lockdep turns itself off at its own reports, and when memory can no longer be trusted."""
        own = self.source.startswith("kernel/locking/") and "RCU" not in self.name
        return own or (self is not OTHER and bool({*self.taints} & {*"BDM"}))


CUT_HERE = r"-{12}\[ cut here \]-{12}"
END_TRACE = r"---\[ end "
RULE = r"={50,}$"

WHOLE_HEADLINE = r"\A(.*)"
SOURCE_FILE = r"\A.*?(\S+\.(?:[chS]|rs)):\d"
DEVICE = r"(?:\S{1,40}+ ){0,4}"
# A lock that lockdep is complaining about, and a lock in its list of those held.
LOCK = r"^ ?\w+ \((.+)\)\{\S+\}, at: (\w*)"
HELD_LOCK = r"^ #\d+: \w+ \((.+)\)\{\S+\}, at: (\w*)"

# fmt: off
# Any other message that calls itself a bug or a warning, such as one that a patch adds.
OTHER = Form("other", "anywhere",
             r"BUG(?::| at) |WARNING: ",
             taints="BW", reach=8, subject=WHOLE_HEADLINE, can_be_message=True)

FORMS = (
    Form("panic", "kernel/panic.c",
         r"Kernel panic - ",
         end=END_TRACE, subject=WHOLE_HEADLINE),

    # WARN(), and the checks that end in a WARN() or a BUG()
    Form("WARN", "kernel/panic.c",
         r"WARNING: (?:CPU: \d+ PID: \d+ at |(?:\S{1,300}:\d+ )?at .{1,300}, CPU#\d)",
         taints="W", end=END_TRACE, subject=SOURCE_FILE, after_cut=True),
    Form("list corruption", "lib/list_debug.c",
         r"list_(?:add|del) (?:corruption|double add)",
         taints="W", reach=0, leads_to=r"kernel BUG at lib/list_debug\.c", can_be_message=True,
         subject=r"\A([^(,\n]*)"),
    Form("refcount", "lib/refcount.c",
         r"refcount_t: ",
         taints="W", reach=0, subject=WHOLE_HEADLINE, can_be_message=True),
    Form("debugobjects", "lib/debugobjects.c",
         r"ODEBUG: (?:\w+ [a-z ]{1,20} \(active state|object \S{1,20} is (?:NOT )?on stack)",
         taints="W", reach=0, leads_to=r"WARNING: .*lib/debugobjects\.c", can_be_message=True,
         subject=WHOLE_HEADLINE),
    Form("usercopy", "mm/usercopy.c",
         r"usercopy: Kernel memory \w+ attempt detected",
         reach=0, leads_to=r"kernel BUG at mm/usercopy\.c", subject=WHOLE_HEADLINE),
    Form("fortify", "lib/string_helpers.c",
         r"detected buffer overflow in ",
         reach=0, leads_to=r"kernel BUG at lib/string_helpers\.c", subject=WHOLE_HEADLINE),
    Form("skb overrun", "net/core/skbuff.c",
         r"skbuff: skb_(?:over|under)_panic: ",
         reach=0, leads_to=r"kernel BUG at net/core/skbuff\.c", subject=r"\Askbuff: (\w+)"),
    Form("CFI failure", "kernel/cfi.c",
         r"CFI failure at ",
         taints="W", reach=0, leads_to=r"WARNING: .*\+0x|.*(?:invalid opcode|Oops - CFI|BUG \[#)"),
    Form("ftrace bug", "kernel/trace/ftrace.c",
         r"-{12}\[ ftrace bug \]",
         taints="W", leads_to=r"WARNING: .*kernel/trace/ftrace\.c", subject=r"^\[<\w+>\] (\w+)"),

    # An oops. Most have a first line that gives the cause, and then the line of die().
    Form("BUG()", "lib/bug.c",
         r"[kK]ernel BUG at |BUG: failure at ",
         taints="D", end=END_TRACE, leads_to=r".*(?:invalid opcode: |Oops - BUG: |Kernel BUG \[#)",
         subject=SOURCE_FILE, after_cut=True),
    Form("page fault", "arch/x86/mm/fault.c, arch/{arm64,riscv}/mm/fault.c",
         r"BUG: (?:kernel NULL pointer dereference|unable to handle )|Unable to handle kernel ",
         taints="D", end=END_TRACE, leads_to=r"(?:Oops: |Internal error: )?Oops(?:: \w+)? \[#",
         subject=WHOLE_HEADLINE),
    Form("stack overflow", "arch/x86/kernel/traps.c",
         r"BUG: (?:\S{1,20} )?stack guard page was hit",
         taints="D", end=END_TRACE, leads_to=r"(?:Oops: )?stack guard page: "),
    Form("stack overflow", "arch/{arm64,riscv}/kernel/traps.c",
         r"Insufficient stack space to handle exception"),
    Form("double fault", "arch/x86/kernel/traps.c",
         r"(?:traps: )?PANIC: double fault",
         taints="D", end=END_TRACE, leads_to=r"(?:Oops: )?double fault: "),
    Form("early exception", "arch/x86/mm/extable.c",
         r"PANIC: ",
         subject=WHOLE_HEADLINE),
    Form("unhandled exception", "arch/arm64/kernel/{entry-common,traps}.c",
         r"Unhandled .{1,40} exception on CPU|SError Interrupt on CPU",
         taints="M", subject=r"\A(.*?) on CPU"),
    Form("oops", "arch/{x86,arm64,riscv}/kernel/{dumpstack,traps}.c",
         r"Oops(?::| -| \[#)|Internal error: |Kernel BUG \[#"
         # Older x86 kernels begin with the name of the trap.
         r"|[^:\n]{1,100}+: [0-9a-f]{4} \[#\d+\]",
         taints="D", end=END_TRACE, subject=r"\A(?:Oops: |Internal error: )?([^,:\[\n]*)"),
    Form("machine check", "arch/x86/kernel/cpu/mce/core.c",
         r"mce: \[Hardware Error\]: CPU \d+: Machine Check",
         taints="M", reach=0),

    # Locking and context
    Form("lockdep", "kernel/locking/lockdep.c",
         r"WARNING: (?:possible .{1,40} detected|\S{1,40} -> \S{1,40} lock order detected"
         r"|inconsistent lock state|chain_key collision|Nested lock was not taken|held lock freed)"
         r"|\[ BUG: Invalid wait context \]",
         reach=1000, subject=rf"{WHOLE_HEADLINE}|{LOCK}"),
    Form("lockdep", "kernel/locking/lockdep.c",
         r"WARNING: bad (?:unlock balance|contention) detected",
         subject=rf"{WHOLE_HEADLINE}| lock \((.*)\) at:"),
    Form("lock held in user space", "kernel/locking/lockdep.c",
         r"WARNING: lock held when returning to user space",
         reach=8, subject=HELD_LOCK),
    Form("locks still held", "kernel/locking/lockdep.c",
         r"WARNING: .{1,40}/\d+ still has locks held",
         subject=HELD_LOCK),
    Form("suspicious RCU usage", "kernel/locking/lockdep.c",
         r"WARNING: suspicious RCU usage",
         subject=r"^(\S+):\d+ (.*)!$"),
    Form("lockdep key", "kernel/locking/lockdep.c",
         r"INFO: trying to register non-static key|BUG: key \w+ has not been registered",
         leads_to=r"WARNING: .*lockdep_init_map", subject=WHOLE_HEADLINE),
    Form("lockdep limit", "kernel/locking/lockdep.c",
         r"BUG: (?:MAX_\w+ too low|looking up invalid subclass)",
         subject=WHOLE_HEADLINE),
    Form("spinlock", "kernel/locking/spinlock_debug.c",
         r"BUG: (?:spinlock|rwlock) .{1,40} on CPU#",
         subject=r"\ABUG: (.*) on CPU#"),
    Form("sleep in atomic context", "kernel/sched/core.c",
         r"BUG: (?:sleeping function called from invalid|assuming [a-z -]{1,20}) context",
         taints="W", subject=SOURCE_FILE),
    Form("scheduling while atomic", "kernel/sched/{core,idle}.c",
         r"BUG: scheduling (?:while atomic|in a non-blocking)|bad: scheduling from the idle thread",
         taints="W"),
    Form("per-CPU access while preemptible", "lib/smp_processor_id.c",
         r"BUG: using \S{1,60} in preemptible",
         subject=r"\ABUG: using (\S+)"),
    Form("softirq left a preempt count", "kernel/softirq.c",
         r"(?:softirq: )?huh, entered softirq",
         reach=0, subject=r"entered softirq \d+ (\w+)"),
    Form("workqueue leak", "kernel/workqueue.c",
         r"BUG: workqueue leaked ",
         subject=r"(?:last function: |workfn=)(\w+)"),
    Form("schedule_timeout", "kernel/time/timer.c",
         r"schedule_timeout: wrong timeout"),
    Form("psi", "kernel/sched/psi.c",
         r"psi: (?:task underflow|inconsistent task state)!",
         reach=0, subject=r"\Apsi: (.*?)!"),

    # Lockups and stalls
    Form("soft lockup", "kernel/watchdog.c",
         r"(?:watchdog: )?BUG: soft lockup",
         taints="L", reach=100, from_interrupt=True),
    Form("hard lockup", "kernel/watchdog.c, kernel/watchdog_hld.c",
         r"(?:(?:NMI )?watchdog: )?(?:CPU\d+: )?Watchdog detected hard LOCKUP",
         from_interrupt=True),
    Form("RCU stall", "kernel/rcu/{tree_stall,tree_exp,tasks}.h",
         r"(?:rcu: )?INFO: rcu\w* (?:self-)?detected (?:expedited )?stall",
         from_interrupt=True),
    Form("hung task", "kernel/hung_task.c",
         r"INFO: task .{1,80} blocked (?:in I/O wait )?for more than",
         leads_to=r"INFO: task .* blocked on an? "),
    Form("hung task's blocker", "kernel/hung_task.c",
         r"INFO: task .{1,80} blocked on an? ",
         reach=4),
    Form("hung writeback", "fs/fs-writeback.c",
         r"INFO: The task .{1,80} has been waiting for writeback",
         reach=0),
    Form("workqueue lockup", "kernel/workqueue.c",
         r"BUG: workqueue lockup",
         reach=20),
    Form("unhandled interrupt", "kernel/irq/spurious.c",
         r"irq (?:\d+: nobody cared|event \d+: bogus return value)",
         subject=r"^\[<\w+>\] (\w+)$"),

    # Sanitizers
    Form("sanitizer", "mm/{kasan,kfence,kmsan}/report.c, kernel/kcsan/report.c",
         r"BUG: (?:KASAN|KFENCE|KMSAN|KCSAN): ",
         taints="B", reach=200, end=RULE, subject=WHOLE_HEADLINE),
    Form("UBSAN", "lib/ubsan.c",
         r"UBSAN: ",
         end=rf"{END_TRACE}|{RULE}", subject=WHOLE_HEADLINE, after_cut=True),

    # Memory
    Form("slab corruption", "mm/slub.c",
         r"\[[A-Za-z ]{1,30} overwritten\] 0x",
         taints="B", reach=2, leads_to=r"BUG \S+ \(", subject=r"\A\[(.*?)\]|^BUG (\S+) \("),
    Form("slab corruption", "mm/slub.c",
         r"BUG \S{1,80} \((?:Not tainted|Tainted: .{0,80})\): ",
         taints="BW", reach=1000, leads_to=r"WARNING: .*mm/slub\.c.* _*(?:object|slab)_err",
         subject=r"\ABUG (\S+) \(.*?\): (.*)"),
    Form("bad page", "mm/{page_alloc,memory,filemap}.c",
         r"BUG: Bad page \w+",
         taints="B", reach=150, subject=r"\ABUG: Bad page (\w+)|^page dumped because: (.*)"),
    Form("bad page table", "mm/pgtable-generic.c",
         r"\S{0,200}mm/pgtable-generic\.c:\d+: bad p\w+",
         reach=0, subject=r": bad (\w+)"),
    Form("bad memory counter", "kernel/fork.c",
         r"BUG: (?:Bad rss-counter state|non-zero pgtables_bytes)",
         reach=0, subject=r"type:(\w+)"),
    Form("page poison", "mm/page_poison.c",
         r"pagealloc: (?:memory corruption|single bit error)",
         reach=300),
    Form("memory leak", "mm/kmemleak.c",
         r"kmemleak: \d+ new suspected memory leaks",
         reach=0),
    Form("kmemleak", "mm/kmemleak.c",
         r"kmemleak: (?:Cannot insert 0x|Found object by alias|.{1,40} unknown object)",
         subject=WHOLE_HEADLINE),
    Form("out of memory", "mm/oom_kill.c",
         r"Out of memory(?: \(oom_kill_allocating_task\))?: Killed process",
         reach=0),
    Form("kobject", "lib/kobject.c",
         r"kobject\b.{1,200} something is seriously wrong",
         subject=r"(tried to [a-z ]+)"),
    Form("duplicate in sysfs", "fs/sysfs/dir.c",
         r"sysfs: cannot create duplicate filename ",
         subject=WHOLE_HEADLINE),

    # Networking
    Form("device still in use", "net/core/dev.c",
         r"unregister_netdevice: waiting for ",
         reach=0),
    Form("bad checksum", "net/core/dev.c",
         rf"{DEVICE}hw csum failure",
         reach=300),
    Form("transmit timeout", "net/sched/sch_generic.c",
         rf"{DEVICE}NETDEV WATCHDOG: ",
         taints="W", reach=0, can_be_message=True),
    Form("neighbour", "net/core/neighbour.c",
         r"NEIGH: BUG, |(?:neighbour: )?Destroying alive neighbour",
         subject=r"(double timer add|alive neighbour)"),

    OTHER,
)
# fmt: on

# Notices that begin like a report, but are about the machine or its settings.
NOTICES = (
    r"WARNING: polling idle and HT enabled",  # arch/x86/kernel/process.c
    r"WARNING: BIOS bug: ",  # arch/x86/kernel/cpu/mtrr/cleanup.c
    r"WARNING: bogus zero IO-APIC",  # arch/x86/kernel/apic/io_apic.c
    r"WARNING: .{0,200}(?:mitigation|data leaks possible)",  # arch/x86/kernel/cpu/bugs.c
    r"WARNING: (?:kernel not compiled with|CPU does not support|retbleed=)",  # the same
    r"WARNING: Unprivileged eBPF is enabled",  # arch/arm64/kernel/proton-pack.c
    r"WARNING: x1-x3 nonzero",  # arch/arm64/kernel/setup.c
    r"WARNING: [Tt]he mand mount option",  # fs/namespace.c
    r"WARNING: 'bootconfig' found",  # init/main.c
    r"WARNING: workqueue cpumask: ",  # kernel/workqueue.c
    r"WARNING: (?:timekeeping: |(?:Over|Under)flow in clocksource)",  # kernel/time/timekeeping.c
)

# What shows that lockdep has turned itself off, in a report of any form.
LOCKDEP_STOPS = re.compile(
    r"DEBUG_(?:LOCKS|RWSEMS)_WARN_ON|turning off the locking correctness|Disabling lock debugging"
)

# The signatures of reports that a sound kernel gives when its host is slow.
OF_A_SLOW_HOST = re.compile(
    r"(?:soft|hard|workqueue) lockup|RCU stall|hung (?:task|writeback)|transmit timeout"
    r"|other \| taint L"
)
# Those that prove no damage to memory or locking. One that comes once may be the base's own race.
MAY_BE_CHANCE = re.compile(
    rf"{OF_A_SLOW_HOST.pattern}|out of memory|unhandled interrupt"
    r"|WARN \|(?! \S*(?:lib/(?:list_debug|refcount|debugobjects|string_helpers)\.c|lockdep\.c))"
)

# Functions that find or print trouble on behalf of a caller, who is the one at fault.
MESSENGERS = (
    r"dump_(?:stack|backtrace)\w*|show_(?:stack|regs)|walk_stackframe|v?panic|nmi_\w+",
    r"check_panic_on_warn|warn_slowpath_fmt|warn|report_bug|stack_chk_fail",
    r"(?:print|check|validate|mark)_\w*(?:bug|lock|usage|chain|circular|prev|context)\w*",
    r"valid_state|lockdep_\w+|lock_(?:acquire|release|contended|sync)|register_lock_class",
    r"assign_lock_key|look_up_lock_class|add_chain_cache|debug_\w+|check_preemption_disabled",
    r"(?:do_)?(?:raw_)?(?:spin|read|write)_(?:bug|dump|(?:try|un)?lock)\w*|rcu_\w*lock\w*",
    r"(?:rt_)?mutex_\w+|rwsem_\w+|down(?:_\w+)?|up_(?:read|write)|this_cpu_preempt_check",
    r"\w*queued_\w+_slowpath|might_\w+|(?:io_)?schedule(?:_bug|_timeout\w*|_preempt_disabled)?",
    r"switch_to|wait_for_co\w+|msleep|\w*udelay|delay(?:_tsc|_loop|_halt\w*)?|sanitizer_cov_\w+",
    r"k?[acm]san_\w+|hwasan_\w+|ubsan_\w+|print_report|print_address_description\w*|handle_overflow",
    r"mem(?:cpy|move|set|cmp)\w*|str(?:n?len|n?cmp|[nsl]?cpy)|fortify_\w+|usercopy_abort",
    r"check_(?:heap_object|object\w*|bytes_and_report|slab)|print_trailer|(?:object|slab)_err",
    r"k[vz]?(?:free|[mz]alloc)(?:_\w+)?|kmem_cache_\w+|slab_\w+|(?:alloc|free)_debug_processing",
    r"free_to_partial_list|bad_page|print_bad_\w+|free_\w*(?:page|folio)\w*",
    r"list_(?:add|del)\w*|refcount_\w+|skb_(?:panic|put|push)|netdev_rx_csum_fault",
    r"el1h?_\w+|call_on_irq_stack|do_interrupt_handler|do_irq|\w+_exception|asm_sysvec_\w+",
)
