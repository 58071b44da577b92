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
FIREWALL = "nft|ip6?tables|ebtables|conntrack"
# For each family of options, the tools with which a test names one by the rest of its name.
FAMILIES = {
    "NET_(SCH|CLS|ACT|EMATCH)_": "tc",
    "(NETFILTER_XT|IP6?_NF|BRIDGE_EBT)_(MATCH_|TARGET_)?|NFT?_(TABLES_)?|NETFILTER_": FIREWALL,
    "(NET|INET6?|IP|IPV6|CRYPTO|BLK_DEV|TEST|SAMPLE)_": r"\w+",
}
# What tests type for the options whose names they never spell. Keys and values are patterns.
KEYWORDS = {
    "VLAN_8021Q": "vlan",
    "NF_TABLES(_INET|_IPV[46])?": FIREWALL,
    "NFT_COMPAT|NETFILTER_XTABLES": "ip6?tables",
    "INET(_UDP|_MPTCP)?_DIAG": "ss",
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
    words = {*re.findall(r"\w+", code.lower().replace("-", "_"))}
    text = f"_{'_ _'.join(words)}_"

    @functools.cache
    def has(pattern: str) -> bool:
        return any(map(re.compile(pattern).fullmatch, words))

    def is_named(name: str) -> bool:
        if f"_{name.removeprefix('BPF_').lower()}_" in text:
            return collection == BPF or "_" in name or name.lower() in words
        found = ((re.match(family, name), tools) for family, tools in FAMILIES.items())
        rests = (name[family.end() :] for family, tools in found if family and has(tools))
        typed = (word for option, word in KEYWORDS.items() if re.fullmatch(option, name))
        return collection != BPF and (
            any(r.lower() in words for r in rests) or any(map(has, typed))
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
