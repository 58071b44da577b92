#!/usr/bin/env python3
"""Run patchbed, and write what that cost to a file.

    measured.py FILE review --mail ...

The CPU time is that of the whole host, since no parent is told of what runs in the sandbox.
"""

import json
import os
import re
import resource
import sys
import time
from pathlib import Path

from patchbed.__main__ import main
from patchbed.kbuild.make import Make

COMPILED = re.compile(r"  (CC|AS)( \[M\])? ")
BUSY = 1, 2, 3, 6, 7  # columns of /proc/stat: user, nice, system, irq and softirq


def host_cpu() -> float:
    ticks = Path("/proc/stat").read_text().split()
    return sum(int(ticks[column]) for column in BUSY) / os.sysconf("SC_CLK_TCK")


def counting(make, *arguments, on_line=lambda _: None, **options):
    def see(line):
        if COMPILED.match(line):
            objects.append(line)
        on_line(line)

    return run(make, *arguments, on_line=see, **options)


file, objects, began, cpu_before = Path(sys.argv.pop(1)), [], time.monotonic(), host_cpu()
run, Make.run = Make.run, counting
try:
    main()
finally:
    cost = {
        "seconds": time.monotonic() - began,
        "objects": len(objects),
        "own CPU, %": 100 * time.process_time() / (host_cpu() - cpu_before),
        "own MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    file.write_text(json.dumps(cost))
