"""The order in which a config's sources are put to Kconfig, for one tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from patchbed.arch import Arch
from patchbed.errors import BadInput
from patchbed.kconfig import fragments
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.fragments import TO_BOOT, Config, Option
from patchbed.source.tree import Tree

# A distribution's config names files that only its own build has.
FILE_OPTIONS = {
    "SYSTEM_TRUSTED_KEYS",
    "SYSTEM_REVOCATION_KEYS",
    "MODULE_SIG_KEY",
    "INITRAMFS_SOURCE",
}


@dataclass(frozen=True)
class Layers:
    start: str  # allnoconfig or alldefconfig, which gives a value to what `first` does not name
    preamble: str  # the tree's own fragments that a profile lists, which are not checked
    first: tuple[Option, ...]
    later: tuple[Option, ...]  # Options that these make visible get their defaults.
    whole: bool  # whether a whole config has taken the place of the shipped fragments
    notes: tuple[str, ...]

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
        for file in files:
            (first if file.whole else later).extend(_options(file, tree, notes))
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
        start = "alldefconfig" if whole or preamble else "allnoconfig"
        return cls(start, preamble, tuple(first), tuple(later), bool(whole), tuple(notes))

    @cached_property
    def asked(self) -> dict[str, Option]:
        """The last word on each option, in the order in which they were said."""
        return fragments.last_of_each(self.first + self.later)

    @property
    def wants_rust(self) -> bool:
        return "CONFIG_RUST=y" in [*self.preamble.split(), *map(str, self.asked.values())]


def _options(file: ConfigFile, tree: Tree, notes: list[str]) -> Iterator[Option]:
    """As kbuild takes them: a line that cannot be read is passed over."""
    pursued = not file.whole
    for number, line in enumerate((file.text or "").split("\n"), start=1):
        try:
            options = fragments.parse(line, f"{file.name}:{number}")
        except BadInput:
            notes.append(f"not granted: {file.name}:{number} cannot be read")
            continue
        for option in options:
            if option.name in FILE_OPTIONS and _names_absent_file(option, tree):
                notes.append(f"not granted: {option}: the tree has no such file")
            else:
                yield replace(option, required=False, pursued=pursued, listed=True)


def _names_absent_file(option: Option, tree: Tree) -> bool:
    path = option.value.strip('"')
    if path in ("", "n", "certs/signing_key.pem"):  # kbuild makes that key.
        return False
    return path.startswith(("/", "..")) or not tree.repo.entries(tree.id, [path])
