"""The programs that selftests call, and the Debian packages that have them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from patchbed.runs.report import Case, Outcome

# Beyond what every guest has. Its own awk, grep and the like are busybox's, which lack many flags.
PROGRAMS = {
    "bc": "bc",
    "binutils": "readelf objdump",
    "bpftool": "bpftool",
    "conntrack": "conntrack",
    "diffutils": "cmp diff",
    "findutils": "find xargs",
    "gawk": "awk gawk",
    "grep": "grep egrep",
    "iperf3": "iperf3",
    "ipset": "ipset",
    "iputils-arping": "arping",
    "ipv6toolkit": "ra6 rd6",
    "ipvsadm": "ipvsadm",
    "jq": "jq",
    "libc-bin": "getconf getent ldd",
    "libteam-utils": "teamd teamdctl teamnl",
    "ndisc6": "ndisc6",
    "net-tools": "ifconfig netstat",
    "netcat-openbsd": "nc",
    "netsniff-ng": "mausezahn",
    "numactl": "numactl",
    "procps": "pgrep pkill",
    "psmisc": "killall",
    "python3-jsonschema": "jsonschema",
    "python3-pyroute2": "pyroute2",
    "python3-scapy": "scapy",
    "python3-yaml": "yaml",
    "sed": "sed",
    "smcroute": "smcrouted smcroutectl",
    "socat": "socat",
    "tcpdump": "tcpdump",
    "traceroute": "traceroute traceroute6",
    "udev": "udevadm",
    "uuid-runtime": "uuidgen",
    "xfsprogs": "mkfs.xfs",
}
PACKAGES = {name: package for package, names in PROGRAMS.items() for name in names.split()}
# Each set of packages costs a guest image. So there are two sets: these small ones, and all.
COMMON = {
    *("bc", "diffutils", "findutils", "gawk", "grep", "jq", "libc-bin", "procps", "psmisc"),
    *("python3-yaml", "sed", "udev", "uuid-runtime"),
}
SCRIPTS = ".sh", ".py", ".tc"
COMMENT = re.compile(r"(?m)(?:^|\s)#.*")
# As bash, dash and the programs that run another, such as `ip netns exec`, say it.
NOT_FOUND = re.compile(
    r"([\w.+-]+): command not found$|: \d+: (?:\w+: )?([\w.+-]+): not found$"
    r"|(?:exec of|failed to run command|env:) [\"']([\w.+-]+)[\"'](?: failed)?: No such file",
    re.MULTILINE,
)
NO_MODULE = re.compile(r"No module named '(\w+)")


def called_by(files: Iterable[Path]) -> list[str]:
    """The packages of the programs that are named in the scripts among these files."""
    texts = (file.read_text(errors="replace") for file in filter(_is_script, files))
    return sorted({package for text in texts for package in named_in(COMMENT.sub("", text))})


def named_in(code: str) -> set[str]:
    return {PACKAGES[word] for word in PACKAGES.keys() & re.findall(r"\w[\w.]*", code)}


def missed_by(test: Case) -> set[str]:
    """Return the packages of the programs and the Python modules that a test did not find."""
    names = *map("".join, NOT_FOUND.findall(test.log)), *NO_MODULE.findall(test.log)
    return {PACKAGES[name] for name in names if name in PACKAGES}


def rounded_up(packages: Iterable[str]) -> list[str]:
    wanted = {*packages}
    return sorted(wanted and (COMMON if wanted <= COMMON else PROGRAMS))


def with_missing_program(test: Case) -> Case:
    """A script goes on without a program that it calls, and may then pass for that very reason."""
    if not (missing := dict.fromkeys(map("".join, NOT_FOUND.findall(test.log)))):
        return test
    reason = f"it calls {', '.join(missing)}, which the guest lacks. See: boot --packages"

    def doubted(case: Case) -> Case:
        if case.outcome is Outcome.PASSED:
            return replace(case, outcome=Outcome.SKIPPED, reason=reason)
        return case

    return replace(doubted(test), reason=reason, subtests=tuple(map(doubted, test.subtests)))


def _is_script(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix in SCRIPTS or stream.read(2) == b"#!"
