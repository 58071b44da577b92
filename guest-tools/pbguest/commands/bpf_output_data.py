"""Trace the time between a command's writes to files, through bpf_output_data().

The probe fetches the file position, and the program appends the interval to that record.
"""

import struct
import sys

from pbguest import perf, tracefs
from pbguest.commands import common
from pbguest.records import Field, Sample


def main() -> None:
    options = common.parser(__doc__, common.WRITE_THREE_BLOCKS).parse_args()
    with (
        common.errors(),
        common.load("output_data") as program,
        tracefs.Probe("generic_perform_write", "position=+8($arg1):s64") as probe,  # kiocb.ki_pos
        perf.Event(probe.event(), disabled=True) as holder,
    ):
        # A program belongs to the probe, whichever event attached it. Not one of those that
        # record: on 6.12, the first child to inherit such an event detaches it when it exits.
        holder.attach(program.program("on_write"))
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
            )
        )
