import pytest

from pbguest.perf import CPU_CLOCK


@pytest.mark.series("read-value")
def test_a_kprobe_reads_a_counter(guest, bpf):
    program = bpf("read_value.bpf.c")
    clock = guest.perf.Event(CPU_CLOCK, period=0)
    program.put_fd("counters", 0, clock.fileno())
    probe = guest.tracefs.Probe(guest.tracefs.syscall("getppid"))
    guest.perf.Event(probe.event()).attach(program.program("read_counter"))

    before = clock.count()
    guest.os.getppid()

    assert before < program.get("reading") < clock.count()
