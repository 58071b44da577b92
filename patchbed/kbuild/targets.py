"""What a tree is built for: an architecture, a compiler and a config. It is only data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import fingerprints
from patchbed.arch import Arch
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.fragments import Config, Option
from patchbed.toolchain import Toolchain


@dataclass(frozen=True)
class Target:
    toolchain: Toolchain
    config: Config
    variant: str = ""  # the name of a target that is only compiled for, such as 32-bit

    @property
    def arch(self) -> Arch:
        return self.toolchain.arch

    @property
    def boots(self) -> bool:
        return not self.variant

    @property
    def cache_key(self) -> object:
        """Where an option was asked for, and in which object tree, changes no result."""
        config = self.config
        options = [
            [(str(o), o.required, o.shipped, o.pursued, o.listed) for o in part]
            for part in (config.minimal, config.extra)
        ]
        files = [(f.name, f.required if f.text is None else f.text) for f in config.files]
        pahole = fingerprints.of_tool("pahole")
        return self.toolchain, pahole, config.start, options, config.in_tree, files

    @property
    def shared(self) -> "Target":
        """This target without what was added for one series."""
        return replace(self, config=self.config.shared or self.config)

    def sharing(self, config: Config) -> "Target":
        """Return this target, to be built from a copy of the objects of a more usual config."""
        return self._configured(shared=config)

    def with_options(self, options: Iterable[Option]) -> "Target":
        return self._configured(extra=(*self.config.extra, *options))

    def with_files(self, files: Iterable[ConfigFile]) -> "Target":
        """Add the files that a suite needs. An option that the user named keeps its value."""
        new = [file for file in files if file not in self.config.files]
        apart = not self.config.shared
        return self._configured(files=(*self.config.files, *new), for_suite=apart) if new else self

    def lenient(self, fragments: Iterable[Path] | None = None) -> "Target":
        """Still ask for the extra options, but build even if Kconfig refuses them.

        With `fragments`, this holds only for the options of those files.
        """
        only = None if fragments is None else set(fragments)
        extra = tuple(
            replace(option, required=False) if only is None or option.fragment in only else option
            for option in self.config.extra
        )
        files = tuple(replace(file, required=only is not None) for file in self.config.files)
        return self._configured(extra=extra, files=files)

    def as_variant(self, name: str, options: Iterable[Option] = ()) -> "Target":
        """Return a compile-only target with more options. Kconfig may refuse any of its options."""
        minimal = tuple(replace(option, required=False) for option in self.config.minimal)
        more = self.with_options(options).lenient()._configured(minimal=minimal, for_suite=False)
        shared = self.config.shared and self.shared.as_variant(name).config
        return replace(more._configured(shared=shared), variant=name)

    def for_seed(self) -> "Target":
        """Return the target for the trusted tree that lies under a stranger's series.

        make would expand a string from that series' fragment, so strings are left out.
        """
        extra = tuple(option for option in self.shared.config.extra if not option.is_string)
        return self.shared._configured(extra=extra).lenient()

    def _configured(self, **changes: object) -> "Target":
        return replace(self, config=replace(self.config, **changes))  # type: ignore[arg-type]
