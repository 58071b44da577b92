"""Guessing which options a test wants, from its code and from what it printed."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from patchbed.arch import ARCHES, Arch
from patchbed.kconfig import fragments, solving
from patchbed.kconfig.parsing import Kconfig
from patchbed.runs.report import Case
from patchbed.source.tree import Tree
from patchbed.suites.selftests.builder import SELFTESTS, SelftestBuilder
from patchbed.suites.selftests.collection import BPF

NAMED = re.compile(r"\bCONFIG_(\w+)")
# Never a string, which make would expand. Another format of debug info would rebuild every object.
LISTED = re.compile(r"^CONFIG_(?!DEBUG_INFO_DWARF)(\w+)=([ym])\b", re.MULTILINE)
# These begin or end many an option's name, and say nothing of which feature it is.
FILLERS = {"bpf", "core", "dev", "fs", "net", "test"}
# What tests type for the options whose names they never spell. Each key is a pattern.
KEYWORDS = {
    "VLAN_8021Q": "vlan",
    "NF_TABLES.*": "nft",
    "NFT_COMPAT|NETFILTER_XTABLES": "ip6?tables",
    "INET.*_DIAG": "ss",
    "IP.*_MULTIPLE_TABLES": "rule",
    "NET_IPGRE|IPV6_GRE": "(ip6)?gre(tap)?",
    "BONDING": "bond",
}


def listed(tree: Tree, collection: str, arch: Arch | None = None) -> dict[str, str]:
    """Return the options that a collection asks for, or those around it, with their values."""
    parts = collection.split("/")
    folders = ("/".join(parts[: depth + 1]) for depth in range(len(parts)))
    ends = ["", f".{arch.machine}"] if arch else [""]
    files = (f"{SELFTESTS}/{folder}/config{end}" for folder in folders for end in ends)
    return dict(LISTED.findall("\n".join(tree.repo.read(tree.id, file) for file in files)))


def named_in(code: str, options: Mapping[str, str], collection: str) -> dict[str, str]:
    """Pick the options that some code names, as `tc qdisc add ... netem` does NET_SCH_NETEM.

    BPF's tests have every word of the kernel's in them, so there only a whole name counts.
    """
    text = " ".join({*re.findall(r"\w+", code.lower().replace("-", "_"))})
    whole, words = {*text.split()}, f"_{text.replace(' ', '__')}_"

    def is_named(name: str) -> bool:
        parts = name.lower().split("_")
        if f"_{name.lower().removeprefix('bpf_')}_" in words:
            return True
        typed = (word for option, word in KEYWORDS.items() if re.fullmatch(option, name))
        while parts[1:] and parts[-1] in FILLERS:
            parts.pop()
        tails = {"_".join(parts[start:]) for start in range(len(parts))} - FILLERS
        return collection != BPF and bool(
            tails & whole or any(re.search(rf"\b{word}\b", text) for word in typed)
        )

    return {name: value for name, value in options.items() if is_named(name)}


def printed_by(result: Case) -> list[str]:
    """Return the options that a test's output names."""
    return NAMED.findall(_log(result))


def wanted(builder: SelftestBuilder, collection: str, result: Case, source: str) -> tuple[str, ...]:
    """Return the options that a test's output names, or else those that its code does.

    Each comes after what it depends on, so that Kconfig will grant it.
    """
    final, arch = fragments.values(builder.kernel.dot_config), builder.kernel.toolchain.arch
    names = [name for name in printed_by(result) if final.get(name, "n") == "n"]
    if not names:
        asked = named_in(source + _log(result), listed(builder.tree, collection, arch), collection)
        names = [name for name in asked if final.get(name, "n") == "n"]
    if not names:
        return ()
    kconfig = _kconfig(builder.kconfigs, arch.name)
    ways = (solving.to_grant(name, "y", kconfig, final) or {} for name in names)
    return tuple(dict.fromkeys(f"CONFIG_{k}={v}" for way in ways for k, v in way.items()))


def _log(result: Case) -> str:
    return result.log + "".join(case.log for case in result.subtests if case.reason)


@functools.lru_cache(1)
def _kconfig(export: Path, arch: str) -> Kconfig:
    return Kconfig(export, ARCHES[arch])
