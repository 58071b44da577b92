"""The jobs that exercise a series: first in the ordinary way, and then with failing allocations."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from patchbed.kbuild.kernel import Build
from patchbed.reviews.exercise import interfaces, layout
from patchbed.reviews.patches import Patch
from patchbed.reviews.testing.touched import Touched

MOST_TRIES = 200  # for each step of an action
FEW_ALLOCATIONS = 40  # If a file has no more, its changed functions need not come first.
MOST_FUNCTIONS, MOST_EVENTS = 3, 8
# Allocations cannot be failed in these, or not in a way that could be repeated.
NEVER_FAILED = "load", "events", "stress"
TRACEPOINT = re.compile(r"\btrace_(\w+)\(")
EVENT = re.compile(
    r"(?ms)^(?:TRACE_EVENT\(|DEFINE_EVENT\(\w+,\s*)(\w+).*?^(?:\);|\tTP_ARGS[^\n]*\)\);)"
)


@dataclass(frozen=True)
class Unit:
    """A source file that is in the booted kernel, and that the series changes."""

    file: str
    functions: frozenset[str]  # all of its own, before the series and after it
    changed: tuple[str, ...]  # those that the series adds or changes


@dataclass(frozen=True)
class Job:
    action: str  # with its arguments
    units: tuple[Unit, ...] = ()  # whose allocations are counted, or fail
    function: str = ""  # of the one unit, if only its allocations do
    in_modules: bool = False  # Those of all modules do, in place of the units'.
    tries: int = 0  # With none, allocations are only counted.

    def __str__(self) -> str:
        name, *arguments = self.action.split()
        what = " ".join([name, *arguments[:3], *(["..."] if arguments[3:] else [])])
        if not self.tries:
            return what
        code = f"{self.function}()" if self.function else " ".join(one.file for one in self.units)
        return f"{what}, with a failed allocation under {code or 'the module'}"

    def word(self, kernel: Build) -> str:
        """Return it as the guest takes it. Each kernel has the code at other addresses."""
        spans = [span for one in self.units if (span := layout.locate(kernel, one.functions))]
        if not (self.in_modules or spans) or self.action.startswith(NEVER_FAILED):
            return self.action
        code, tries = "modules" if self.in_modules else layout.hull(spans), self.tries
        if self.function:
            own = layout.function(kernel, self.function, spans[0])
            code, tries = (own, tries) if own else (code, MOST_TRIES)
        return f"{self.action} --fail={code}" + (f" --tries={tries}" if tries else "")


def units(series: Patch, sources: Sequence[str]) -> list[Unit]:
    touched, old = Touched.by(series), {change.path: change for change in series.changes}
    return [
        Unit(
            file,
            layout.function_names(series.read(file))
            | layout.function_names(series.read_old(old[file]) if file in old else ""),
            tuple(touched.functions(file)),
        )
        for file in sources
    ]


def ordinary(
    series: Patch, kernel: Build, changed: Sequence[Unit], modules: Sequence[str]
) -> list[Job]:
    """Return the jobs that are most likely to run the changed code first."""
    spans = {unit: layout.locate(kernel, unit.functions) for unit in changed}
    images = {unit: span.image for unit, span in spans.items() if span}
    users = defaultdict[str, list[Unit]](list)
    for unit in changed:
        image = images.get(unit, layout.VMLINUX)
        module = "" if image == layout.VMLINUX else image
        is_linked = functools.partial(layout.has_file, kernel, image)
        for use in interfaces.uses(
            series.after, unit.file, module=module, is_linked_with=is_linked
        ):
            users[use.action].append(unit)
    built_in = [unit for unit in images if images[unit] == layout.VMLINUX]
    users["cpus"] += built_in or changed
    for action in interfaces.EVERYDAY if built_in or not modules else ():
        users[action] += built_in

    found = [Job(action, tuple(dict.fromkeys(some))) for action, some in users.items()]
    if events := " ".join(_events(series, kernel, changed)):
        found = [Job(f"events on {events}"), *found, Job(f"events off {events}")]
    for name in modules:
        own = tuple(unit for unit in images if images[unit] == name)
        found = [job for job in found if job.action not in (f"served {name}", f"reload {name}")]
        found += Job(f"served {name}", own), Job(f"reload {name}", in_modules=True)
    return found


def failing(kernel: Build, counts: Mapping[Job, int]) -> list[Job]:
    """Return jobs that fail what the ordinary ones allocated. Every other is for one function."""
    first, later = list[Job](), list[Job]()
    for job in (replace(job, tries=MOST_TRIES) for job, count in counts.items() if count):
        later += [replace(job, units=(unit,)) for unit in job.units] or [job]
        if counts[replace(job, tries=0)] > FEW_ALLOCATIONS:
            first += _for_each_function(kernel, job)
    in_turns = itertools.chain(*itertools.zip_longest(first, later))
    return list(filter(None, in_turns))


def _for_each_function(kernel: Build, job: Job) -> Iterator[Job]:
    for unit in job.units:
        if span := layout.locate(kernel, unit.functions):
            outlined = [name for name in unit.changed if layout.function(kernel, name, span)]
            for name in outlined[:MOST_FUNCTIONS]:
                yield replace(job, units=(unit,), function=name)


def _events(series: Patch, kernel: Build, changed: Sequence[Unit]) -> list[str]:
    """Return the trace events that the changed functions fire, and those that it defines anew."""
    touched = Touched.by(series)
    texts = (text for unit in changed for text in touched.functions(unit.file).values())
    names = [name for text in texts for name in TRACEPOINT.findall(text)]
    for change in (one for one in series.changes if one.path.endswith(".h")):
        old, new = series.read_old(change), series.read(change.path)
        names += (event[1] for event in EVENT.finditer(new) if event[0] not in old)
    real = (name for name in dict.fromkeys(names) if layout.locate(kernel, {f"__traceiter_{name}"}))
    return list(real)[:MOST_EVENTS]
