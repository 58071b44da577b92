"""Guessing which options a test wanted, when it failed or skipped."""

import re

from patchbed.kconfig import fragments, solving
from patchbed.kconfig.parsing import Kconfig
from patchbed.runs.report import Case
from patchbed.suites.selftests.builder import SELFTESTS, SelftestBuilder

NAMED = re.compile(r"\bCONFIG_(\w+)")


def wanted(builder: SelftestBuilder, collection: str, result: Case, source: str) -> tuple[str, ...]:
    """The options that its output names, or else those in the collection's config that its code
    mentions.

    Each comes after what it depends on, so that Kconfig will grant it.
    """
    kernel, tree = builder.kernel, builder.tree
    final = fragments.values(kernel.dot_config)
    log = result.log + "".join(case.log for case in result.subtests if case.reason)
    if not (names := [name for name in NAMED.findall(log) if final.get(name, "n") == "n"]):
        asked = tree.repo.read(tree.id, f"{SELFTESTS}/{collection}/config")
        words = f"_{re.sub(r'[^A-Z0-9]+', '_', (source + log).upper())}_"
        names = [
            name
            for name in re.findall(r"^CONFIG_(\w+)=[ym]", asked, re.MULTILINE)
            if final.get(name, "n") == "n" and f"_{name.removeprefix('BPF_')}_" in words
        ]
    if not names:
        return ()
    kconfig = Kconfig(builder.kconfigs, kernel.toolchain.arch)
    ways = (solving.to_grant(name, "y", kconfig, final) or {} for name in names)
    return tuple(dict.fromkeys(f"CONFIG_{k}={v}" for way in ways for k, v in way.items()))
