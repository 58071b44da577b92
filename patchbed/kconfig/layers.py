"""The order in which a config's sources are put to Kconfig, for one tree."""

from dataclasses import dataclass
from functools import cached_property

from patchbed.arch import Arch
from patchbed.errors import BadInput
from patchbed.kconfig import fragments, vetting
from patchbed.kconfig.fragments import TO_BOOT, Config, Option
from patchbed.source.tree import Tree


@dataclass(frozen=True)
class Layers:
    start: str  # such as allnoconfig, which gives a value to what `first` does not name
    preamble: str  # the tree's own fragments that a profile lists, which are not checked
    first: tuple[Option, ...]
    later: tuple[Option, ...]  # Options that these make visible get their defaults.
    whole: bool  # whether a whole config has taken the place of the shipped fragments
    notes: tuple[str, ...]
    with_defaults: bool = True  # If not, `start` also decides what `later` makes visible.

    @classmethod
    def of(cls, config: Config, tree: Tree, arch: Arch) -> "Layers":
        preamble = "\n".join(filter(None, (tree.repo.read(tree.id, p) for p in config.in_tree)))
        if config.in_tree and not preamble:
            raise BadInput(f"{tree.origin} has none of the profile's {', '.join(config.in_tree)}")
        files = [file.found_in(tree, arch) for file in config.files]
        if len(whole := [file.name for file in files if file.whole]) > 1:
            raise BadInput(f"{' and '.join(whole)} are both whole configs. Give one of them.")

        minimal = fragments.last_of_each(fragments.with_new_names(config.minimal))
        needs = {name: option for name, option in minimal.items() if name in TO_BOOT}
        first = [] if whole else list(minimal.values())
        later, notes = list[Option](), list[str]()
        for given, file in zip(config.files, files, strict=True):
            of_a_machine = file.whole and given.text is not None  # not the tree's own defconfig
            options = vetting.usable_options(file, tree, notes, of_a_machine=of_a_machine)
            (first if file.whole else later).extend(options)
        later += fragments.with_new_names(config.extra)

        def keeps(option: Option) -> bool:
            """Only a user who names an option that the guest needs may turn it off."""
            if not (need := needs.get(option.name)) or option is need:
                return True
            if option.value != need.value and (option.value == "m" or option.listed):
                notes.append(f"kept {need}, which the guest needs to boot")
                return False
            return not option.listed

        first = [*filter(keeps, first), *(needs.values() if whole else ())]
        later = list(filter(keeps, later))
        start = config.start or ("alldefconfig" if whole or preamble else "allnoconfig")
        layers = tuple(first), tuple(later)
        return cls(start, preamble, *layers, bool(whole), tuple(notes), not config.start)

    @cached_property
    def asked(self) -> dict[str, Option]:
        """The last value given to each option, in the order in which they were given."""
        return fragments.last_of_each(self.first + self.later)

    @property
    def wants_rust(self) -> bool:
        return "CONFIG_RUST=y" in [*self.preamble.split(), *map(str, self.asked.values())]
