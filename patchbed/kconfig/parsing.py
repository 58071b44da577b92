"""A tree's Kconfig files, read as far as it takes to explain and to meet dependencies."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

from patchbed import gate
from patchbed.arch import Arch
from patchbed.source.tree import Tree

TYPES = "bool", "tristate", "int", "hex", "string"
Conditional = tuple[str, str]  # A and B of `A if B`. B is empty if there is no `if`.


@dataclass(eq=False)
class Entry:
    """A config, menu, choice or if block."""

    kind: str
    name: str
    place: str
    parents: list["Entry"]
    type: str = ""
    prompt: str | None = None  # The condition on the prompt: empty if always, None if never.
    depends: list[str] = field(default_factory=list)
    visible: list[str] = field(default_factory=list)  # a menu's conditions on the prompts in it
    defaults: list[Conditional] = field(default_factory=list)
    selects: list[Conditional] = field(default_factory=list)
    members: list[str] = field(default_factory=list)  # of a choice

    @property
    def conditions(self) -> list[str]:
        """All that it depends on, outermost first."""
        return [condition for block in (*self.parents, self) for condition in block.depends]

    @property
    def prompt_conditions(self) -> list[str]:
        """What else must hold for it to be set by hand."""
        menus = (condition for block in self.parents for condition in block.visible)
        return list(filter(None, [*menus, self.prompt]))


class Kconfig:
    def __init__(self, source: Path, arch: Arch) -> None:
        self.arch = arch
        self.entries: dict[str, list[Entry]] = {}
        # For each option, those that select it, and on what condition.
        self.selectors: dict[str, list[Conditional]] = defaultdict(list)
        self.files: set[str] = set()  # all that Kconfig reads for this architecture
        directory = gate.Directory(source, inner_links=True)
        for entry in list(_entries(directory, "Kconfig", arch, [], set())):
            if entry.kind == "file":
                self.files.add(entry.name)
                continue
            self.entries.setdefault(entry.name, []).append(entry)
            for name, condition in entry.selects:
                self.selectors[name].append((entry.name, condition))
            for choice in (block for block in entry.parents if block.kind == "choice"):
                choice.members.append(entry.name)

    @staticmethod
    def of(tree: Tree, arch: Arch) -> "Kconfig":
        """Read a tree that is checked out. That takes a second or two, so the last one is kept."""
        return _parsed(tree.repo.checkout, tree.id, arch)

    def is_tristate(self, name: str) -> bool:
        return any(entry.type == "tristate" for entry in self.entries.get(name, ()))

    def selected_with(self, name: str) -> list[str]:
        """It, and all that it selects whatever else is set."""
        found = [name]
        for one in found:
            selects = (pair for entry in self.entries.get(one, ()) for pair in entry.selects)
            found += {other for other, condition in selects if not condition} - {*found}
        return found

    def chosen_over(self, name: str, values: Mapping[str, str]) -> list[str]:
        """If it is one of a choice, the other member that is on."""
        blocks = (block for entry in self.entries.get(name, ()) for block in entry.parents)
        members = (member for block in blocks for member in block.members)
        return [member for member in members if member != name and values.get(member) == "y"]


@functools.lru_cache(maxsize=1)
def _parsed(checkout: Path, _tree: str, arch: Arch) -> Kconfig:
    return Kconfig(checkout, arch)


def _entries(
    source: gate.Directory, file: str, arch: Arch, blocks: list[Entry], reading: Set[str]
) -> Iterator[Entry]:
    """Yield a Kconfig file and its options, and so for each file of the tree that it sources.

    `blocks` holds the open menus and ifs, and `reading` the files that led to this one.
    """
    if file in reading or not source.is_file(file):
        return
    yield (entry := Entry("file", file, file, []))
    for number, keyword, rest in statements(source.text(file)):
        if keyword in ("config", "menuconfig"):
            yield (entry := Entry("config", rest, f"{file}:{number}", list(blocks)))
        elif keyword in ("menu", "choice", "if", "comment"):
            entry = Entry(keyword, rest, f"{file}:{number}", list(blocks))
            entry.depends += [rest] if keyword == "if" else []
            blocks += [] if keyword == "comment" else [entry]
        elif keyword in ("endmenu", "endchoice", "endif"):
            del blocks[-1:]
        elif keyword == "source":
            sourced = os.path.normpath(rest.strip('"').replace("$(SRCARCH)", arch.srcarch))
            yield from _entries(source, sourced, arch, blocks, {*reading, file})
        else:
            _add_attribute(entry, keyword, rest)


def _add_attribute(entry: Entry, keyword: str, rest: str) -> None:
    first, _, condition = rest.partition(" if ")
    if keyword == "depends":
        needed = first.removeprefix("on").strip()
        entry.depends.append(f"({needed}) || !({condition})" if condition else needed)
    elif keyword == "visible":
        entry.visible.append(rest.removeprefix("if").strip())
    elif keyword == "select":
        entry.selects.append((first, condition))
    elif keyword in ("default", "def_bool", "def_tristate"):
        entry.defaults.append((first, condition))
    elif keyword in (*TYPES, "prompt") and rest:
        entry.prompt = rest.rpartition(rest[0])[2].strip().removeprefix("if").strip()
    if keyword.removeprefix("def_") in TYPES:
        entry.type = keyword.removeprefix("def_")


def statements(text: str) -> Iterator[tuple[int, str, str]]:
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
