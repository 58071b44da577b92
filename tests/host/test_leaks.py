import pytest

from patchbed.guest import leaks
from patchbed.kbuild.kernel import Kernel


def leak(address, function, pid=71):
    return (
        f"unreferenced object {address} (size 64):\n"
        f'  comm "insmod", pid {pid}, jiffies 4294\n'
        "  backtrace (crc 0):\n"
        "    __kmalloc_cache_noprof+0x10/0x40\n"
        f"    {function}+0x1c/0x30 [mine]\n"
    )


def test_only_what_both_scans_find_is_reported_once_for_each_place():
    lasting = leak("0xa0", "start") + leak("0xb0", "start") + leak("0xc0", "probe")

    reports = leaks.in_both(lasting + leak("0xd0", "early"), leak("0xe0", "late") + lasting)

    assert [report.headline for report in reports] == [
        "kmemleak: memory that start allocated has leaked",
        "kmemleak: memory that probe allocated has leaked",
    ]
    assert "objects from this place: 2" in reports[0].text
    assert reports[0].signature != reports[1].signature


def test_a_stack_excuses_only_what_a_living_task_or_an_interrupt_allocated():
    hidden, lost = leak("0xa0", "start", pid=71), leak("0xb0", "work", pid=7)
    in_use = leak("0xc0", "poll", pid=7) + leak("0xd0", "receive", pid=0)

    assert leaks.not_on_a_stack(hidden + in_use + lost, lost, ["1", "7"]) == hidden + lost


@pytest.mark.parametrize(
    ("release", "config", "has_sheaves"),
    [
        ("6.9.0", "", False),
        ("6.18.0-rc1", "", True),
        ("7.3.8", "CONFIG_SLUB_DEBUG=y\n", True),
        ("7.3.8", "CONFIG_SLUB_DEBUG_ON=y\n", False),  # Our flag would replace its four.
        ("7.3.8", "CONFIG_SLUB_TINY=y\n", False),
    ],
)
def test_only_a_kernel_with_sheaves_needs_slab_debugging(tmp_path, release, config, has_sheaves):
    kernel = Kernel(tmp_path, release, "", "x86_64")
    kernel.dot_config.write_text(config)

    assert ("slub_debug=F" in leaks.parameters(kernel)) == has_sheaves
    assert ("SLUB_DEBUG" in leaks.options(kernel)) == has_sheaves
