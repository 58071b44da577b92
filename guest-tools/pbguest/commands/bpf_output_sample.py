"""Trace the time between a command's writes to files, through bpf_output_sample().

The probe is not recorded. The program writes each interval to the event ftrace:bpf.
"""

import struct
import sys

from pbguest import tracefs
from pbguest.commands import common
from pbguest.records import Field, Sample


def main() -> None:
    options = common.parser(__doc__, common.WRITE_THREE_BLOCKS).parse_args()
    with common.errors(), common.load("output_sample") as program:
        program.attach("on_write")
        layout = tracefs.layout("ftrace:bpf")

        def decode(sample: Sample) -> dict[str, int]:
            (size,) = struct.unpack_from("=I", sample.raw, layout["size"][0])
            (interval,) = struct.unpack_from("=Q", sample.raw, layout["data"][0])
            return {"size": size, "interval_ns": interval}

        sys.exit(
            common.record(
                options,
                tracefs.event("ftrace:bpf"),
                decode,
                "ftrace:bpf: {size} bytes: {interval_ns} ns after the last write",
                fields=Field.RAW,
            )
        )
