from pathlib import Path

import pytest

from patchbed.guest import console
from patchbed.guest.console import Console


def stored(name):
    """Consoles of real guests, whose crashes came from LKDTM or from a planted overrun."""
    return Console(Path(__file__).with_name("logs") / f"{name}.log").peek()


def test_a_clean_boot_has_no_reports_or_escapes():
    assert console.READY in stored("boot")
    assert console.reports(stored("boot")) == []
    assert not {"\x1b", "\r"} & set(stored("boot"))


@pytest.mark.parametrize(
    ("name", "headline", "frame"),
    [
        ("warning", "WARNING: CPU: ", "lkdtm_WARNING+"),
        ("exception", "BUG: kernel NULL pointer dereference", "lkdtm_EXCEPTION+"),
        ("panic", "Kernel panic - not syncing", "lkdtm_PANIC+"),
    ],
)
def test_a_report_is_found_once_with_its_trace(name, headline, frame):
    [report] = console.reports(stored("boot") + stored(name))

    assert report.headline.startswith(headline)
    assert frame in str(report)
    assert "Call Trace:" in str(report)


def test_two_reports_stay_apart():
    assert len(console.reports(stored("warning") + stored("exception"))) == 2


@pytest.mark.parametrize("prefix", ["", "[   12.345678] ", "[   12.345678][  T123] ", "$ [ 1.5] "])
@pytest.mark.parametrize(
    "headline",
    [
        "WARNING: possible circular locking dependency detected",
        "WARNING: suspicious RCU usage",
        "BUG: KASAN: slab-out-of-bounds in f+0x1/0x2",
        "BUG: sleeping function called from invalid context at mm/slub.c:1",
        "BUG kmalloc-64 (Not tainted): Redzone overwritten",
        "UBSAN: shift-out-of-bounds in kernel/a.c:1:2",
        "kernel BUG at mm/slub.c:1!",
        "general protection fault, probably for non-canonical address 0xdead: 0000 [#1] SMP",
        "Unable to handle kernel paging request at virtual address dead",
        "Internal error: Oops - BUG: 00000000f2000800 [#1] SMP",
        "watchdog: BUG: soft lockup - CPU#0 stuck for 26s! [sh:1]",
        "rcu: INFO: rcu_sched self-detected stall on CPU",
        "INFO: task sh:1 blocked for more than 120 seconds.",
    ],
)
def test_kinds_of_trouble(prefix, headline):
    assert [report.headline for report in console.reports(prefix + headline)] == [headline]


@pytest.mark.parametrize(
    "line",
    [
        "RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable",
        "traps: sh[1] general protection fault ip:1 sp:2 error:0",
        "INFO: NMI handler (perf_event_nmi_handler) took too long to run",
        "DEBUG: nothing",
    ],
)
def test_what_only_looks_like_trouble(line):
    assert console.reports(f"[    1.000000] {line}") == []


def test_the_ending_reaches_back_to_the_headline():
    log = stored("boot") + stored("exception")

    assert "BUG: kernel NULL" in console.ending(log, lines=30).splitlines()[0]


def test_the_ending_reaches_past_a_panic_to_the_oops_behind_it():
    assert console.ending(stored("boot") + stored("overrun")).splitlines() == (
        stored("overrun").splitlines()
    )


def test_a_marker_that_has_not_come_takes_nothing(tmp_path):
    log = Console(tmp_path / "log")
    log.path.write_text("one\r\nmar")
    assert log.take("mark") is None

    log.path.write_text("one\r\nmark\r\ntwo")
    assert (log.take("mark"), log.peek()) == ("one\nmark", "\ntwo")
