"""Runs in the guest: `load.py RECORDS steady|flicker`. An emulated CPU is too slow to check the
rings' bytes, so they go to standard output as they are, in frames. The totals go to standard error.
"""

import contextlib
import json
import multiprocessing
import os
import random
import struct
import sys
import time
from pathlib import Path

from pbguest import bpf, perf, tracefs
from pbguest.records import Field

FRAME = struct.Struct("=??2xI")  # from bpf_output_sample, from a producer's own ring, length
FIELDS = Field.CPU | Field.RAW
PAGES, LONGEST_BURST = 32, 600  # So a ring overflows now and then.


class Load:
    def __init__(self, records, steady):
        self.records, self.steady, self.cpus = records, steady, perf.online_cpus()
        self.program = bpf.Object(Path("stress.o").read_bytes())
        self.program.set(pattern=bytes(byte or 1 for byte in os.urandom(4336)))
        self.probe = tracefs.Probe(tracefs.syscall("getppid"))
        self.sources = self.probe.event(), tracefs.event("ftrace:bpf")
        self.output, self.done = multiprocessing.Lock(), multiprocessing.Event()
        self.lost = multiprocessing.RawArray("Q", 2 * len(self.cpus))
        self.turns = dict.fromkeys(["events", "programs", "hotplugs"], 0)

    def run(self):
        with self.probe, self.attached("produce") if self.steady else contextlib.nullcontext():
            producers = [multiprocessing.Process(target=self.produce, args=[n]) for n in self.cpus]
            for producer in producers:
                producer.start()
            self.program.set(pids=struct.pack(f"={len(producers)}I", *(p.pid for p in producers)))
            try:
                while sum(self.produced()) - sum(self.lost) < self.records or self.too_calm():
                    if not all(producer.is_alive() for producer in producers):
                        sys.exit("a producer died")
                    self.disturb()
            finally:
                self.done.set()
                for producer in producers:
                    producer.join()
            totals = {name: self.program.get(name) for name in ("reads", "misreads")}
            totals |= {"produced": self.produced(), "lost": list(self.lost), **self.turns}
            print(json.dumps(totals | {"offset": self.probe.fixed_size()}), file=sys.stderr)

    def too_calm(self):
        return self.turns["hotplugs"] < 3

    def produced(self):
        return struct.unpack_from(f"={len(self.lost)}I", self.program.read("produced"))

    def produce(self, cpu):
        """Its events follow the task, and so outlive a CPU that goes offline."""
        options = {"fields": FIELDS, "pages": PAGES, "count_lost": True}
        rings = [perf.Event(source, **options) for source in self.sources] if self.steady else []
        while not self.done.is_set():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, {cpu})
            for _ in range(random.randrange(LONGEST_BURST)):
                os.getppid()
            for index, ring in enumerate(rings):
                self.send(index, True, ring.take())
                self.lost[2 * cpu + index] = ring.lost()

    def disturb(self):
        """One round. If not steady, these are the first and last users of events and program."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.attached("bystander" if self.steady else "produce"))
            rings = []
            for cpu in self.cpus:
                options = {"pid": perf.EVERYONE, "cpu": cpu, "pages": 8}
                clock = perf.Event(perf.CPU_CLOCK, fields=Field.CALLCHAIN, period=10**7, **options)
                stack.enter_context(clock).attach(self.program.program("interrupt"))
                for index, source in enumerate(self.sources):
                    event = stack.enter_context(perf.Event(source, fields=FIELDS, **options))
                    rings.append((index, event))
            time.sleep(random.uniform(0, 0.3))
            if random.random() < 0.2:
                self.hotplug()
            for index, ring in rings:
                self.send(index, False, ring.take())
        self.turns["events"] += len(rings)
        self.turns["programs"] += 1 + len(self.cpus)
        time.sleep(random.uniform(0, 0.5 if self.steady else 0.05))

    def hotplug(self):
        switch = Path(f"/sys/devices/system/cpu/cpu{random.choice(self.cpus[1:])}/online")
        switch.write_text("0")
        time.sleep(0.1)
        switch.write_text("1")
        self.turns["hotplugs"] += 1

    def attached(self, name):
        event = perf.Event(self.probe.event(), disabled=True)
        event.attach(self.program.program(name))
        return event

    def send(self, sample, own, data):
        with self.output:
            sys.stdout.buffer.write(FRAME.pack(sample, own, len(data)) + data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    Load(int(sys.argv[1]), steady=sys.argv[2] == "steady").run()
