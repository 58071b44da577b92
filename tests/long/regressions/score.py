#!/usr/bin/env python3
"""Review each case in a git checkout of Linux, with no flag, and count what `patchbed` catches.

A NAME is a case, or `a+b+c` for one series of several. With none, each case is reviewed alone.
Reports are kept in FOLDER, and a review that has one there is not repeated.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any


def review(name: str) -> dict[str, Any]:
    kept = args.folder / f"{name[:200]}{'.fix' if args.fix else ''}.json"
    if not kept.exists():
        mail = kept.with_suffix(".mbox")
        make = [
            Path(__file__).with_name("make_mail.py"),
            args.cases,
            args.checkout,
            *name.split("+"),
        ]
        mail.write_bytes(subprocess.check_output([*make, "--fix"] if args.fix else make))
        cost = kept.with_suffix(".cost").resolve()
        measured = sys.executable, Path(__file__).resolve().with_name("measured.py"), cost
        with kept.with_suffix(".log").open("w") as log:
            command = [*measured, "review", "--mail", mail.resolve(), "--json"]
            done = subprocess.run(command, cwd=args.checkout, stdout=subprocess.PIPE, stderr=log)
        if not done.stdout:
            sys.exit(f"{name}: review exits {done.returncode} with no report. See {log.name}")
        kept.write_text(
            json.dumps(json.loads(done.stdout) | {"cost": json.loads(cost.read_text())})
        )
    return json.loads(kept.read_text())


def caught_by(case: dict[str, Any], checks: list[dict[str, Any]]) -> str:
    """A fault at run time must fail the review. A static tool's complaint may be a warning."""
    counts = {"failed", "warned"} if case["stage"] == "static" else {"failed"}
    for check in checks:
        texts = [check["reason"], *(finding["text"] for finding in check["findings"])]
        if check["status"] in counts and any(re.search(case["match"], t, re.I) for t in texts):
            return check["name"]
    return ""


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", type=Path)
parser.add_argument("checkout", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", metavar="name")
parser.add_argument(
    "--fix", action="store_true", help="review the fixes, which must raise no alarm"
)
args = parser.parse_intermixed_args()
args.folder.mkdir(parents=True, exist_ok=True)
cases = {case["name"]: case for case in tomllib.loads(args.cases.read_text())["case"]}
right = total = 0
costs = {"static": [], "runtime": []}  # of the cases that were reviewed alone
for name in args.names or cases:
    report, parts = review(name), name.split("+")
    if len(parts) == 1:
        costs[cases[name]["stage"]].append(report["cost"])
    for part, patch in zip(parts[::-1] if args.fix else parts, report["patches"], strict=True):
        if args.fix:
            checks = patch["checks"] + report["checks"]
            alarms = [check["name"] for check in checks if check["status"] in ("failed", "not run")]
            alarms += filter(None, [caught_by(cases[part], checks)])
            good, result = not alarms, f"false alarm: {', '.join(alarms)}" if alarms else "no alarm"
        else:  # In a series of several, the finding must be on the right patch.
            by = caught_by(
                cases[part], patch["checks"] + (report["checks"] if not parts[1:] else [])
            )
            good, result = bool(by), f"caught by {by}" if by else "missed"
        right, total = right + good, total + 1
        seconds = report["cost"]["seconds"] / len(parts)
        print(
            f"{part:24} {cases[part]['kind']:18} {report['verdict']:10} {seconds:5.0f} s  {result}",
            flush=True,
        )
print(f"{right} of {total} {'raise no alarm' if args.fix else 'caught'}")
for stage, some in costs.items():
    for figure in some[0] if some else ():
        values = [cost[figure] for cost in some]
        print(
            f"{stage:8} {figure:12} median {statistics.median(values):.0f}, most {max(values):.0f}"
        )
