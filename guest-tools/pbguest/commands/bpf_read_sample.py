"""Sample a command, and keep the samples whose code and data addresses are in range.

The program decides in the kernel, through bpf_perf_event_read_sample().
"""

import sys

from pbguest import perf
from pbguest.commands import common
from pbguest.records import Field


def address_range(text: str) -> tuple[int, int]:
    first, last = (int(bound, 16) for bound in text.split("-"))
    if not first <= last < 2**64:
        raise ValueError(text)
    return first, last


def main() -> None:
    parser = common.parser(__doc__, "busybox true")
    parser.add_argument("--event", choices=perf.NAMED, default="page-faults")
    for flag, kind in (("--ip", "code"), ("--addr", "data")):
        parser.add_argument(
            flag,
            type=address_range,
            default=(0, 2**64 - 1),
            metavar="FIRST-LAST",
            help=f"the {kind} addresses to keep, in hexadecimal",
        )
    options = parser.parse_args()
    event, period = perf.NAMED[options.event]

    with common.errors(), common.load("read_sample") as program:
        program.set(first_ip=options.ip[0], last_ip=options.ip[1])
        program.set(first_addr=options.addr[0], last_addr=options.addr[1])

        status = common.record(
            options,
            event,
            lambda sample: {"ip": sample.ip, "addr": sample.addr},
            "ip {ip:#018x} addr {addr:#018x}",
            fields=Field.IP | Field.ADDR,
            period=period,
            program=program.program("filter"),
        )
        print(f"kept {program.get('kept')} of {program.get('seen')} samples", file=sys.stderr)
    sys.exit(status)
