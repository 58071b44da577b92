"""Does the PMU work? A counter can open and read 0, or count and never overflow."""

import json

from pbguest import perf
from pbguest.records import Field
from pbguest.workload import spin


def probe() -> dict[str, bool]:
    steps = dict.fromkeys(("open", "count", "sample"), False)
    try:
        with perf.Event(perf.CYCLES, period=0) as counter:
            steps["open"] = True
            before = counter.count()
            spin(0.01)
            steps["count"] = counter.count() > before
        with perf.Event(perf.CYCLES, fields=Field.IP, period=2_000_000) as sampler:
            for _ in range(50):
                spin(0.01)
                if sampler.samples():
                    steps["sample"] = True
                    break
    except OSError:
        pass  # The step that failed, and those after it, stay False.
    return steps


if __name__ == "__main__":
    print(json.dumps(probe()))
