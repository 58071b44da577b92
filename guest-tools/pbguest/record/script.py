"""A script in the kernel: its maps made, its programs attached, its events open."""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator

from pbguest import bpf, perf, tracefs
from pbguest.maps import PERF_EVENT_ARRAY, RINGBUF, Map
from pbguest.record.plan import Options, Plan, Probe, Refused
from pbguest.records import Field, Sample
from pbguest.ringbuf import RingBuffer
from pbguest.session import Rings

PRINTK = "bpf_trace:bpf_trace_printk"
OUTPUT_SAMPLE = "ftrace:bpf"
PSEUDO_MAP_FD = 1

Decode = Callable[[Sample], dict[str, object]]


class Script:
    """All that it opens goes onto `stack`. The rings must be closed before that unwinds.

    `decoders` has a function for each event, which turns a sample into a record.
    """

    def __init__(
        self, plan: Plan, options: Options, rings: Rings, stack: contextlib.ExitStack
    ) -> None:
        self._plan, self._rings, self._stack = plan, rings, stack
        self._probes: dict[str, tracefs.Probe] = {}  # by program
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
        for name in plan["samplers"]:
            self._sampler(name, options["event"])
        plain = (self.maps[spec["name"]] for spec in plan["maps"] if not spec["attr"])
        for each in (*plain, *self._object.maps()):
            self._listen(each)
        if plan["prints"]:
            self._printk()
        with contextlib.suppress(FileNotFoundError):  # Only the series output-sample has it.
            self._output_sample()

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        """Let the programs run. Before and after, the hooks have the maps to themselves."""
        with contextlib.ExitStack() as stack:
            for program, probe in self._probes.items():
                # Not through an event that records: a child that inherited it would detach it.
                holder = stack.enter_context(perf.Event(probe.event(), disabled=True))
                holder.attach(self._object.program(program))
            stack.callback(self._object.detach)
            for program in self._plan["others"]:
                self._object.attach(program)
            yield

    def _probe(self, spec: Probe) -> None:
        fetch = {f"arg{index}": argument for index, argument in enumerate(spec["fetch"].values())}
        definitions = (f"{field}={argument}" for field, argument in fetch.items())
        try:
            probe = tracefs.Probe(spec["function"], *definitions, returns=spec["returns"])
        except OSError as error:
            raise Refused(f"the kernel cannot probe {spec['function']}: {error.strerror}") from None
        self._probes[spec["program"]] = self._stack.enter_context(probe)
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
            return _record(spec["name"], sample, args=args, payload=sample.raw[end:].hex())

        self.decoders[spec["name"]] = decode

    def _sampler(self, name: str, event_name: str) -> None:
        event, period = perf.NAMED[event_name]
        try:
            self._rings.open(name, event, Field.IP | Field.ADDR, period=period)
        except OSError as error:
            raise Refused(f"the guest cannot sample {event_name}: {error.strerror}") from None
        self._rings.attach(name, self._object.program(name))  # It runs while they are enabled.
        self.decoders[name] = lambda sample: _record(name, sample, ip=sample.ip, addr=sample.addr)

    def _listen(self, output: Map) -> None:
        """Record what the programs send through a map, if it is of a kind for that."""
        name = output.name
        if output.type == PERF_EVENT_ARRAY:
            self._rings.open_outputs(output)
            self.decoders[name] = lambda sample: _record(name, sample, payload=sample.raw.hex())
        elif output.type == RINGBUF:
            self._rings.buffers[name] = RingBuffer(output)
            unknown = dict.fromkeys(("pid", "tid", "cpu"))
            self.decoders[name] = lambda s: _record(name, s, payload=s.raw.hex(), **unknown)

    def _printk(self) -> None:
        offset, _ = tracefs.layout(PRINTK)["bpf_string"]
        self._rings.trace(PRINTK)

        def decode(sample: Sample) -> dict[str, object]:
            (start,) = struct.unpack_from("=H", sample.raw, offset)
            text = sample.raw[start:].partition(b"\0")[0].decode(errors="replace")
            where = {"tid": sample.tid, "cpu": sample.cpu, "time": sample.time}
            return {"type": "printk", **where, "text": text.removesuffix("\n")}

        self.decoders[PRINTK] = decode

    def _output_sample(self) -> None:
        layout = tracefs.layout(OUTPUT_SAMPLE)
        self._rings.open(OUTPUT_SAMPLE, tracefs.event(OUTPUT_SAMPLE), Field.RAW)

        def decode(sample: Sample) -> dict[str, object]:
            (size,) = struct.unpack_from("=I", sample.raw, layout["size"][0])
            payload = sample.raw[layout["data"][0] :][:size]
            return _record(OUTPUT_SAMPLE, sample, size=size, payload=payload.hex())

        self.decoders[OUTPUT_SAMPLE] = decode


def _record(event: str, sample: Sample, **values: object) -> dict[str, object]:
    where = {"pid": sample.pid, "tid": sample.tid, "cpu": sample.cpu, "time": sample.time}
    return {"type": "sample", "event": event, **where, **values}
