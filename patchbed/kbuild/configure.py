"""From the options that were asked for to an object tree's .config."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from patchbed import cache
from patchbed.kbuild.kbuild import Kbuild
from patchbed.kconfig import fragments, refusals, solving
from patchbed.kconfig.fragments import Option
from patchbed.kconfig.layers import Layers
from patchbed.kconfig.parsing import Kconfig
from patchbed.source.tree import Tree

NOTES = "config.notes"  # what was added, and what was not granted
ROUNDS = 4  # of adding dependencies, since what is added can change what else is needed

# The files that cannot change the config. Kconfig's own programs are under scripts/.
ONLY_CODE = re.compile(r"(?!scripts/).*\.[chS]")


def configure(kbuild: Kbuild, layers: Layers, tree: Tree) -> None:
    """Work out the config in a trial file. Replace .config only if that is good, and differs."""

    def work_out() -> None:
        notes = _Trial(kbuild, layers, tree).run()
        kbuild.files.write(NOTES, _lines(notes))

    _unless_known(kbuild, tree, repr(layers), ["trial", NOTES], work_out)
    if (trial := kbuild.files.text("trial")) != kbuild.files.text(".config") or not trial:
        kbuild.files.write(".config", kbuild.files.read("trial"))


def inherit(tree: Tree, *, source: str, copy: str) -> None:
    """Tell the copy of an object tree what is known of the answers in it. Both are named."""
    for answer in ("first", "trial"):
        tree.repo.remember(f"{answer}{copy}", tree.repo.recall(f"{answer}{source}") or "")


def _unless_known(
    kbuild: Kbuild, tree: Tree, question: str, answer: Sequence[str], ask: Callable[[], None]
) -> None:
    """Kconfig takes seconds, so the files of its last answer stay if only code has changed."""

    def fingerprint() -> str:
        texts = [kbuild.files.is_file(name) and kbuild.files.read(name) for name in answer]
        return cache.digest(question, kbuild.toolchain.variables, texts)

    note = f"{answer[0]}{kbuild.name}"
    earlier, _, then = (tree.repo.recall(note) or "").partition(" ")
    if then != fingerprint() or not _only_code_differs(tree, earlier):
        ask()
    tree.repo.remember(note, f"{tree.id} {fingerprint()}")


class _Trial:
    """Asks Kconfig, adds what the refused options depend on, and asks again."""

    def __init__(self, kbuild: Kbuild, layers: Layers, tree: Tree) -> None:
        self._kbuild, self._layers, self._tree = kbuild, layers, tree
        self._added: dict[str, Option] = {}
        self._at_first: Mapping[str, str] = {}
        self._final: Mapping[str, str] = {}

    def run(self) -> list[str]:
        """Return the notes, or raise BadInput if a required option cannot be had."""
        kbuild, layers = self._kbuild, self._layers
        wanted = _lines([layers.preamble, *layers.first])

        def ask(text: str, answer: str) -> None:
            kbuild.files.write("wanted", text)
            files = (
                f"KCONFIG_ALLCONFIG={kbuild.objects}/wanted",
                f"KCONFIG_CONFIG={kbuild.objects}/{answer}",
            )
            kbuild.make(*files, layers.start)

        ask_for_the_first = functools.partial(ask, wanted, "first")
        _unless_known(kbuild, self._tree, layers.start + wanted, ["first"], ask_for_the_first)
        kbuild.files.write("trial", start := kbuild.files.read("first"))
        self._at_first = self._final = kbuild.config("trial")

        def ask_for_the_rest() -> None:
            if not (rest := _lines([*layers.later, *self._added.values()])):
                return
            if layers.with_defaults:
                kbuild.files.write("trial", start + os.fsencode(rest))
                kbuild.make(f"KCONFIG_CONFIG={kbuild.objects}/trial", "olddefconfig")
            else:
                ask(wanted + rest, "trial")
            self._final = kbuild.config("trial")

        ask_for_the_rest()
        for _ in range(ROUNDS):
            if not self._add_dependencies():
                break
            ask_for_the_rest()
        return self._verdict()

    @functools.cached_property
    def _kconfig(self) -> Kconfig:
        return Kconfig.of(self._tree, self._kbuild.toolchain.arch)

    def _refused(self) -> list[Option]:
        """A tree may have renamed or dropped a shipped option. The boot shows if that matters."""
        final = self._final
        return [
            option
            for option in self._layers.asked.values()
            if final.get(option.name, "").lower() != option.value.lower()
            and (option.pursued or option.listed)
            and (not option.shipped or option.name in self._kconfig.entries)
            and not (option.listed and (option.value, final.get(option.name)) == ("m", "y"))
            and not (option.value == "n" and self._is_hidden(option))
        ]

    def _is_hidden(self, option: Option) -> bool:
        """Kconfig leaves out an option that is off and has no prompt. A user's may be a typo."""
        known = not option.required or option.name in self._kconfig.entries
        return known and option.name not in self._final

    def _is_derived(self, option: Option) -> bool:
        """A whole config also records what nobody chose, such as its compiler's version."""
        entries = self._kconfig.entries.get(option.name)
        return not option.pursued and bool(entries and all(e.prompt is None for e in entries))

    def _gives_way(self, option: Option) -> bool:
        """Whether something that outranks it has taken its place, or what it depends on."""
        if option.name in fragments.TO_BOOT:
            return False
        order = [*self._layers.asked, *self._added]
        rivals = self._kconfig.chosen_over(option.name, self._final)
        return bool({*rivals} & {*order[order.index(option.name) :]}) or (
            option.shipped
            and (option.name in self._added or self._at_first.get(option.name) == option.value)
        )

    def _add_dependencies(self) -> bool:
        before, asked = dict(self._added), self._layers.asked
        # Several options may need one another, so take those that are to be on as granted.
        wanted = [o for o in self._refused() if o.pursued and o.value != "n"]
        wanted = [option for option in wanted if not self._gives_way(option)]
        values = {**self._final, **{option.name: option.value for option in wanted}}
        pursued = {name for name, o in asked.items() if o.pursued}
        firm = {name for name in pursued if not (asked[name].shipped or asked[name].listed)}
        firm |= fragments.TO_BOOT & asked.keys()
        for option in wanted:
            fixed = pursued if option.listed else firm
            rest = {**values, option.name: self._final.get(option.name, "n")}
            changes = solving.to_grant(option.name, option.value, self._kconfig, rest, fixed)
            for name, value in (changes or {}).items():
                if name != option.name:
                    self._added[name] = Option(name, value, f"CONFIG_{option.name}")
                    values[name] = value
        return self._added != before

    def _verdict(self) -> list[str]:
        refused, final = self._refused(), self._final
        if fatal := [o for o in refused if o.required and not self._gives_way(o)]:
            raise refusals.error(fatal, self._kconfig, final)
        added = [o for o in self._added.values() if final.get(o.name, "n") == o.value]
        listed = [o for o in refused if o.required or (o.listed and not self._is_derived(o))]
        return [
            *self._layers.notes,
            *(f"added {option}, for {option.origin}" for option in added),
            *(f"not granted: {refusals.in_brief(o, self._kconfig, final)}" for o in listed),
        ]


def _only_code_differs(tree: Tree, earlier: str) -> bool:
    return all(map(ONLY_CODE.fullmatch, tree.repo.changed_files(earlier, tree.id)))


def _lines(items: Iterable[object]) -> str:
    return "".join(f"{item}\n" for item in items)
