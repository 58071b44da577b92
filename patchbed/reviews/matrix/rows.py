"""A row of the matrix: some objects, and a port, a compiler and a config to compile them for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from patchbed.kbuild.targets import Target
from patchbed.kconfig.fragments import Config, Option
from patchbed.reviews import recipes
from patchbed.reviews.matrix.ports import Port
from patchbed.toolchain import Toolchain

ALL, LEAST = "allmodconfig", "allnoconfig"
USUAL_OPTIONS = {
    # An old warning must not end the build. Symbol versions only cost time.
    ALL: (
        *("WERROR=n", "DRM_WERROR=n", "DRM_AMDGPU_WERROR=n", "DRM_I915_WERROR=n"),
        *("DRM_XE_WERROR=n", "KVM_WERROR=n", "OBJTOOL_WERROR=n", "MODVERSIONS=n"),
    ),
    LEAST: ("EXPERT=y",),  # Without it, many options have no prompt, and stay on.
}
NAMED = 6  # of a row's options, in its name


@dataclass(frozen=True)
class Row:
    port: Port
    target: Target
    objects: tuple[str, ...] = ()

    @classmethod
    def of(cls, port: Port, toolchain: Toolchain, start: str) -> "Row":
        usual = (text.split("=") for text in (*port.options, *USUAL_OPTIONS[start]))
        minimal = tuple(
            Option(name, to, start, required=False, pursued=False) for name, to in usual
        )
        config = Config(minimal, (), "", start=start)
        variant = "-".join([port.name, "clang" if "clang" in toolchain.cc else "gcc", start])
        return cls(port, Target(toolchain, replace(config, shared=config), variant))

    def with_options(self, values: Mapping[str, str]) -> "Row":
        """Kconfig may refuse any of them. Each that is to be on gets what it depends on."""
        options = (Option(name, value, "review", required=False) for name, value in values.items())
        return replace(self, target=self.target.with_options(options))

    def compiling(self, objects: Iterable[str]) -> "Row":
        return replace(self, objects=tuple(dict.fromkeys(objects)))

    @property
    def options(self) -> dict[str, str]:
        return {option.name: option.value for option in self.target.config.extra}

    @property
    def is_least(self) -> bool:
        return self.target.config.start == LEAST

    @property
    def compiler(self) -> str:
        return "clang" if "clang" in self.target.toolchain.cc else "gcc"

    @property
    def name(self) -> str:
        """Such as "x86_64 gcc allnoconfig + INPUT=y"."""
        options = [f"{name}={value}" for name, value in self.options.items()]
        shown = ["..."] * (len(options) > NAMED) + options[-NAMED:]
        words = self.port.name, self.compiler, self.target.config.start
        return " ".join([*words, *(["+", *shown] if shown else [])])

    def recipe(self, *goals: str) -> str:
        """Return the commands that do the same in a plain checkout."""
        config = self.target.config
        given = (one for one in (*config.minimal, *config.extra) if "_WERROR" not in one.name)
        options = (f"{one.name}={one.value}" for one in given)
        return recipes.make(self.target.toolchain, config.start, options, goals)
