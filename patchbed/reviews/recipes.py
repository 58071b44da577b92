"""The commands with which an author sees a finding in their own checkout."""

import shlex
import textwrap
from collections.abc import Iterable

from patchbed.kbuild.targets import Target
from patchbed.reviews.plan import PROFILE
from patchbed.toolchain import Toolchain

WIDTH = 66  # A mail indents them, and has 72 columns.


def make(toolchain: Toolchain, start: str, options: Iterable[str], goals: Iterable[str]) -> str:
    """Return the lines that configure a tree and make some goals. They leave .config alone."""
    tools = {**toolchain.choice, **toolchain.given}
    tools["CROSS_COMPILE"] = tools.get("CROSS_COMPILE", "").rpartition("/")[2]
    variables = [f"{name}={value}" for name, value in tools.items() if value]
    configs = "KCONFIG_ALLCONFIG=mini.config", "KCONFIG_CONFIG=repro.config"
    wanted = wrapped(["printf", "CONFIG_%s\\n", *options], end=" >mini.config")
    return f"{wanted}\n{wrapped(['make', *variables, *configs, start, *goals])}"


def review(check: str, patches: int, target: Target, *more: str) -> str:
    """Return the command that runs one check on the last commits of a checkout."""
    config = target.config
    flags = ["--profile", config.profile or "none"] if config.profile != PROFILE else []
    flags += [] if target.arch.native else ["--arch", target.arch.name]
    flags += (f"--config={option}" for option in config.extra if option.origin == "--config")
    commits = f"HEAD~{patches}.."
    return wrapped(["patchbed", "review", "--range", commits, "--checks", check, *flags, *more])


def wrapped(words: Iterable[str], *, end: str = "") -> str:
    """Quote a command for the shell, and break it between its words."""
    quoted = (word if word.startswith("HEAD~") else shlex.quote(word) for word in words)
    text = " ".join(word.replace(" ", "\0") for word in quoted) + end
    lines = textwrap.wrap(text, WIDTH, break_long_words=False, break_on_hyphens=False)
    return " \\\n  ".join(lines).replace("\0", " ")
