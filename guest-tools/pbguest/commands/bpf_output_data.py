"""Trace the time between a command's writes to files, through bpf_output_data().

The probe fetches the file position, and the program appends the interval to that record.
"""

import struct
import sys

from pbguest import tracefs
from pbguest.commands import common
from pbguest.records import Field, Sample


def main() -> None:
    options = common.parser(__doc__, common.WRITE_THREE_BLOCKS).parse_args()
    with (
        common.errors(),
        common.load("output_data") as program,
        tracefs.Probe("generic_perform_write", "position=+8($arg1):s64") as probe,  # kiocb.ki_pos
    ):
        offset, _ = tracefs.layout(probe.name())["position"]

        def decode(sample: Sample) -> dict[str, int]:
            position, interval = struct.unpack_from("=qQ", sample.raw, offset)
            return {"position": position, "interval_ns": interval}

        sys.exit(
            common.record(
                options,
                probe.event(),
                decode,
                "write at {position}, {interval_ns} ns after the last",
                fields=Field.RAW,
                # Programs belong to the probe, which the CPUs' events share.
                attach=lambda events: events[0].attach(program.program("on_write")),
            )
        )
