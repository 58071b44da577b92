"""Why Kconfig did not grant an option. Kconfig itself does not say."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import sandbox
from patchbed.arch import Arch
from patchbed.build.fragments import Option
from patchbed.errors import BadInput, unknown


@dataclass
class Entry:
    """A config, menu, choice or if block."""

    kind: str
    name: str
    place: str
    parents: list["Entry"]
    depends: list[str] = field(default_factory=list)
    selects: list[str] = field(default_factory=list)
    prompt: str | None = None  # The condition on the prompt: empty if always, None if never.


def check(options: Sequence[Option], final: Mapping[str, str], source: Path, arch: Arch) -> None:
    """Raise BadInput, with the reasons, unless every required option has its value.

    A tree may have renamed or dropped a shipped option. The boot then shows whether it mattered.
    """
    suspects = [o for o in options if o.required and final.get(o.name) != o.value]
    if not suspects:
        return
    entries, problems = _options(source, arch), []
    for option in suspects:
        actual = final.get(option.name, "n")
        if option.name not in entries:
            if option.shipped:
                continue
            spelled = [name for name in entries if name.lower() == option.name.lower()]
            error = unknown(f"Kconfig option for {arch.name}", option.name, spelled or entries)
            problems.append(f"{option} ({option.origin}): {error}")
        elif actual.lower() != option.value:
            reasons = dict.fromkeys(_reasons(option, entries, final))
            problems.append(f"{option} ({option.origin}) came out as {actual}:")
            problems += [f"  {reason}" for reason in reasons]
    if problems:
        raise BadInput("\n".join(["Kconfig did not grant what was asked for", *problems]))


def to_enable(
    names: Iterable[str], final: Mapping[str, str], source: Path, arch: Arch
) -> dict[str, list[str]]:
    """For each option that can be turned on, what to ask for: its dependencies, then itself.

    Of a dependency, only the plain symbols that `&&` joins are followed.
    """
    entries = _options(source, arch)

    def path(name: str, seen: frozenset[str]) -> list[str] | None:
        if final.get(name, "n") != "n" or name in seen:
            return []
        if not (entry := next(iter(entries.get(name, [])), None)):
            return None
        conditions = [c for block in (*entry.parents, entry) for c in block.depends]
        terms = [term.strip() for c in conditions for term in c.split("&&")]
        before = [path(term, seen | {name}) for term in terms if re.fullmatch(r"\w+", term)]
        if None in before or (entry.prompt is None and not any(before)):
            return None
        # An option with no prompt cannot be asked for. It follows from its dependencies.
        own = [] if entry.prompt is None else [name]
        return list(dict.fromkeys([*(step for steps in before for step in steps or ()), *own]))

    return {name: steps for name in names if (steps := path(name, frozenset()))}


def _options(source: Path, arch: Arch) -> dict[str, list[Entry]]:
    entries = defaultdict(list)
    for entry in _entries(source, "Kconfig", arch, [], set()):
        if entry.kind == "config":
            entries[entry.name].append(entry)
    return entries


def _reasons(
    option: Option, entries: Mapping[str, list[Entry]], final: Mapping[str, str]
) -> Iterator[str]:
    def with_values(condition: str) -> str:
        return re.sub(
            r"\b[A-Z0-9_]*[A-Z]\w*", lambda m: f"{m[0]} [={final.get(m[0], 'n')}]", condition
        )

    enabled = [e for name in entries if final.get(name, "n") != "n" for e in entries[name]]
    if selectors := [entry.name for entry in enabled if option.name in entry.selects]:
        yield f"it is selected by {', '.join(selectors)}"
    for entry in entries[option.name]:
        conditions = [c for block in (*entry.parents, entry) for c in block.depends]
        # A plain symbol that is built in cannot be the reason.
        if doubtful := [with_values(c) for c in conditions if final.get(c) != "y"]:
            yield f"it depends on {', and on '.join(doubtful)}"
        if entry.prompt is None:
            yield "it has no prompt, so only other options can change it"
        elif entry.prompt:
            yield f"it can be changed only if {with_values(entry.prompt)}"
        for choice in (block for block in entry.parents if block.kind == "choice"):
            for rival in (e for e in enabled if any(p is choice for p in e.parents)):
                yield f"it is one of a choice, which went to {rival.name}"
        yield f"see {entry.place} for its type and range"


def _entries(
    source: Path, file: str, arch: Arch, blocks: list[Entry], reading: Set[str]
) -> Iterator[Entry]:
    """Walk a Kconfig file and those that it sources, but none outside the tree.

    `blocks` holds the open menus and ifs, and `reading` the files that led to this one.
    """
    if file in reading or not sandbox.is_inside(source, file) or not (source / file).is_file():
        return
    entry = Entry("none", "", file, [])
    for number, keyword, rest in _statements((source / file).read_text(errors="replace")):
        if keyword in ("config", "menuconfig", "menu", "choice", "if", "comment"):
            kind = "config" if keyword == "menuconfig" else keyword
            entry = Entry(kind, rest, f"{file}:{number}", list(blocks))
            if kind == "if":
                entry.depends.append(rest)
            if kind in ("menu", "choice", "if"):
                blocks.append(entry)
            yield entry
        elif keyword in ("endmenu", "endchoice", "endif"):
            del blocks[-1:]
        elif keyword == "source":
            sourced = rest.strip('"').replace("$(SRCARCH)", arch.srcarch)
            yield from _entries(source, sourced, arch, blocks, {*reading, file})
        elif keyword == "depends":
            entry.depends.append(rest.removeprefix("on").strip())
        elif keyword == "select":
            entry.selects += rest.split()[:1]
        elif keyword in ("bool", "tristate", "int", "hex", "string", "prompt") and rest:
            entry.prompt = rest.rpartition(rest[0])[2].strip().removeprefix("if").strip()


def _statements(text: str) -> Iterator[tuple[int, str, str]]:
    """Each statement's line, keyword and arguments, without comments and help texts."""
    pending, in_help, help_indent = "", False, 0
    for number, raw in enumerate(text.expandtabs().splitlines(), start=1):
        if not (line := raw.strip()):
            continue
        if in_help:
            indent = len(raw) - len(raw.lstrip())
            help_indent = help_indent or indent
            if indent >= help_indent > 0:
                continue
        if line.endswith("\\"):
            pending += line[:-1]
            in_help = False
            continue
        statement = re.sub(r'\s*#[^"]*$', "", pending + line)
        keyword, _, rest = statement.partition(" ")
        pending, in_help, help_indent = "", keyword == "help", 0
        yield number, keyword, " ".join(rest.split())
