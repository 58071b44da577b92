"""A script in the kernel: its maps made, its programs attached, its events open."""

import contextlib
import os
import struct
from collections.abc import Callable

from pbguest import bpf, perf, tracefs
from pbguest.maps import Map
from pbguest.record.plan import Options, Plan, Probe
from pbguest.records import Field, Sample
from pbguest.session import Rings

PRINTK = "bpf_trace:bpf_trace_printk"
PSEUDO_MAP_FD = 1

Decode = Callable[[Sample], dict[str, object]]


class Script:
    """All that it opens goes onto `stack`. The rings must be closed before that unwinds."""

    def __init__(
        self, plan: Plan, options: Options, rings: Rings, stack: contextlib.ExitStack
    ) -> None:
        self._rings, self._stack = rings, stack
        self.decoders: dict[str, Decode] = {}
        self.maps: dict[str, Map] = {}

        elf = bytearray(plan["elf"])
        for spec in plan["maps"]:
            sizes = spec["key_size"], spec["value_size"], spec["max_entries"]
            made = self.maps[spec["name"]] = Map.create(
                spec["name"], spec["type"], *sizes, spec["flags"]
            )
            stack.callback(os.close, made.fd)
            for offset in spec["uses"]:
                elf[offset + 1] |= PSEUDO_MAP_FD << 4
                struct.pack_into("=I", elf, offset + 4, made.fd)

        kprobes, hooks = [probe["program"] for probe in plan["probes"]], plan["hooks"]
        self._object = stack.enter_context(
            bpf.Object(bytes(elf), kprobes=kprobes, skip=hooks["programs"])
        )
        for name in {*hooks["maps"], *hooks["shared"]} - self.maps.keys():
            self.maps[name] = self._object.map(name)

        for probe in plan["probes"]:
            self._probe(probe)
        for name in plan["others"]:
            self._object.attach(name)
        for name in plan["samplers"]:
            event, period = perf.NAMED[options["event"]]
            rings.open(
                name,
                event,
                Field.IP | Field.ADDR,
                period=period,
                program=self._object.program(name),
            )
            self.decoders[name] = lambda sample: {"ip": sample.ip, "addr": sample.addr}
        self._trace_event(PRINTK, _printk)
        with contextlib.suppress(FileNotFoundError):  # Only the series output-sample has it.
            self._trace_event("ftrace:bpf", _bpf_sample)

    def _probe(self, spec: Probe) -> None:
        fetch = {f"arg{index}": argument for index, argument in enumerate(spec["fetch"].values())}
        definitions = (f"{field}={argument}" for field, argument in fetch.items())
        probe = self._stack.enter_context(
            tracefs.Probe(spec["function"], *definitions, returns=spec["returns"])
        )
        # Not through an event that records: a child that inherited it would detach the program.
        holder = self._stack.enter_context(perf.Event(probe.event(), disabled=True))
        holder.attach(self._object.program(spec["program"]))
        self._rings.open(spec["name"], probe.event(), Field.RAW)

        layout, end = tracefs.layout(probe.name()), probe.fixed_size()
        places = [
            (name, *layout[field], ":s" in fetch[field])
            for name, field in zip(spec["fetch"], fetch, strict=True)
        ]

        def decode(sample: Sample) -> dict[str, object]:
            args = {
                name: int.from_bytes(sample.raw[offset : offset + size], "little", signed=signed)
                for name, offset, size, signed in places
            }
            return {"args": args, "payload": sample.raw[end:].hex()}

        self.decoders[spec["name"]] = decode

    def _trace_event(
        self, name: str, decode: Callable[[bytes, dict[str, int]], dict[str, object]]
    ) -> None:
        offsets = {field: offset for field, (offset, _) in tracefs.layout(name).items()}
        self._rings.open(name, tracefs.event(name), Field.RAW)
        self.decoders[name] = lambda sample: decode(sample.raw, offsets)


def _printk(raw: bytes, offsets: dict[str, int]) -> dict[str, object]:
    start, _ = struct.unpack_from("=HH", raw, offsets["bpf_string"])
    text = raw[start:].partition(b"\0")[0].decode(errors="replace")
    return {"type": "printk", "text": text.removesuffix("\n")}


def _bpf_sample(raw: bytes, offsets: dict[str, int]) -> dict[str, object]:
    (size,) = struct.unpack_from("=I", raw, offsets["size"])
    return {"size": size, "payload": raw[offsets["data"] :][:size].hex()}
