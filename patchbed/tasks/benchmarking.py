"""The task that runs the benchmark."""

import contextlib
import dataclasses
import os
import platform
from json import dumps

from invoke.context import Context

from patchbed import cache, doctor, json_output
from patchbed.arch import find
from patchbed.errors import unknown
from patchbed.tasks.base import build_settings, given, task, vm_settings, whole_number, workspace
from patchbed.tasks.building import TREE_FLAGS
from patchbed.tasks.output import ShownProgress, say, table

SCENARIOS = (
    *("growth", "cold", "boot", "unchanged", "alone"),
    *("edit", "module", "beside", "review", "patches", "back"),
)


@task(
    only=f"some of {','.join(SCENARIOS)} (default: all, which takes two hours or more on 2 cores)",
    rounds="how often each scenario runs; cold, review, patches and back run once (default: 3)",
    base=TREE_FLAGS["base"],
    json="print bench.json in place of the table",
)
def bench(
    c: Context, only: str = "", rounds: str = "3", base: str = "", json: bool = False
) -> None:
    """Time patchbed beside plain virtme-ng, and compare with the targets."""
    from patchbed.kbuild import request
    from patchbed.workflows.bench import growth, rows
    from patchbed.workflows.bench.scenarios import Scenarios
    from patchbed.workflows.bench.track import Track

    chosen = only.lower().replace(",", " ").split() or SCENARIOS
    times = whole_number("--rounds", rounds)
    if wrong := [name for name in chosen if name not in SCENARIOS]:
        raise unknown("scenario", wrong[0], SCENARIOS)
    result, log = (workspace(c).results / f"bench.{suffix}" for suffix in ("json", "log"))
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")

    measured: list[rows.Row] = []
    with ShownProgress() as progress, contextlib.ExitStack() as stack:
        track = None
        for name in (name for name in SCENARIOS if name in chosen):
            say(f"measuring: {name} (log: {log})")
            if name == "growth":
                measured += growth.measure(times)
            else:
                if not track:
                    wanted = build_settings(c, source="", ref="", **given(base=base))
                    tree, vm = request.base_tree(workspace(c), wanted, progress), vm_settings(c)
                    track = Track(tree, vm, log=log, progress=progress)
                    stack.enter_context(cache.locked(track.folder, progress))
                    stack.callback(track.stop)
                measured += getattr(Scenarios(track, times), name)()
            report = json_output.head(all(row.met for row in measured), None) | {
                "host": _host() | {"accel": track and track.patchbed.accel},
                "rows": [
                    dataclasses.asdict(r) | {"value": r.value, "met": r.met} for r in measured
                ],
            }
            result.write_text(dumps(report, indent=2) + "\n")

    if json:
        print(result.read_text(), end="", flush=True)
    else:
        table([rows.HEADINGS, *(row.cells() for row in measured)])
    if track:
        say("the kernels differ in config: virtme-ng's is its default, with tracing and BPF")
    say(f"{sum(row.met for row in measured)} of {len(measured)} targets met. Results: {result}")


def _host() -> dict[str, object]:
    from importlib import metadata

    return {
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        "qemu": ".".join(map(str, doctor.qemu(find(platform.machine())).version())),
        "virtme-ng": metadata.version("virtme-ng"),
    }
