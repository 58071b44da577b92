"""Sockets, links and traffic control, each in a new namespace, away from the guest's link."""

import contextlib
import fcntl
import functools
import socket as sockets
import struct
from collections.abc import Iterator
from pathlib import Path
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM

from pbguest.exercise.system import Step, attempt, batch, libc, listed, read, write

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
NETLINK_ROUTE, NETLINK_GENERIC, DUMP_REQUEST, FIRST_GENERIC_FAMILY = 0, 16, 0x301, 16
DEFAULT_QDISC = Path("/proc/sys/net/core/default_qdisc")
PATIENCE = 0.3  # seconds that a socket may wait
OPTIONS = 48  # numbers that are tried at a socket's own level
ADDRESSES: dict[int, str | tuple[object, int]] = {
    sockets.AF_UNIX: "\0exercise",
    AF_INET: ("127.0.0.1", 0),
    AF_INET6: ("::1", 0),
    sockets.AF_NETLINK: (0, 0),
    sockets.AF_PACKET: ("lo", 3),
    sockets.AF_VSOCK: (1, 0xFFFFFFFF),
}
# What `ip` and `tc` must be told of some kinds. The others need no arguments.
TUNNEL, TUNNEL6 = "local 10.9.0.1 remote 10.9.0.2", "local fd09::1 remote fd09::2"
LINKS = {
    **dict.fromkeys(("gre", "gretap", "ipip", "sit", "vti"), TUNNEL),
    **dict.fromkeys(("ip6gre", "ip6gretap", "ip6tnl", "vti6"), TUNNEL6),
    "erspan": f"{TUNNEL} seq key 1",
    "geneve": "id 1 remote 10.9.0.2",
    "vlan": "id 1",
    "vrf": "table 10",
    "vxlan": "id 1 remote 10.9.0.2 dstport 4789",
    "xfrm": "if_id 1",
}
STACKED = "ipvlan", "ipvtap", "macsec", "macvlan", "macvtap", "virt_wifi", "vlan"
RED = "limit 100000 min 10000 max 30000 avpkt 1000 burst 20 bandwidth 10mbit"
QDISCS = {
    "cbs": "idleslope 1000 sendslope -1000 hicredit 10 locredit -10",
    "choke": "limit 100 bandwidth 10mbit",
    "ets": "bands 2",
    "gred": "setup vqs 2 default 0",
    "netem": "delay 1ms duplicate 20% loss 10%",
    "red": RED,
    "tbf": "rate 1mbit burst 5000 limit 10000",
}
CLASSES = {"drr": "", "hfsc": "sc rate 1mbit", "htb": "rate 1mbit", "qfq": "weight 1"}
FILTERS = {"flow": "handle 1 flow hash keys src", "fw": "handle 1 fw", "u32": "u32 match u8 0 0"}
TC_ACTIONS = {
    "csum": "ip4h",
    "gact": "pass",
    "mirred": "egress mirror dev lo",
    "mpls": "dec_ttl",
    "nat": "egress 10.9.0.1 10.9.0.3",
    "pedit": "munge ip ttl set 9",
    "police": "rate 1mbit burst 5000",
    "sample": "rate 2 group 1",
    "simple": "sdata text",
    "skbedit": "mark 1",
    "skbmod": "swap mac",
    "tunnel_key": "unset",
    "vlan": "push id 1",
}


def socket(*pairs: str) -> Iterator[Step]:
    """Open and use a socket of each type, for each FAMILY/PROTOCOL in numbers."""
    _isolate()
    for family, protocol in (map(int, pair.split("/")) for pair in pairs):
        for kind in (SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_RAW):
            if _exists(family, kind, protocol):
                yield functools.partial(_converse, family, kind, protocol)
                yield functools.partial(_try_options, family, kind, protocol)


def congestion(name: str) -> Iterator[Step]:
    _isolate()
    yield functools.partial(_converse, AF_INET, SOCK_STREAM, 0, name)


def link(kind: str) -> Iterator[Step]:
    """Make a device, send through it, give it a port, and delete it."""
    _isolate()
    _add_veth()
    lower = "link near" if kind in STACKED else ""

    add = f"link add {lower} name it up type {kind} {LINKS.get(kind, '')}"

    def use() -> None:
        attempt(batch, "ip", add, "address add 10.8.0.1/24 dev it", "link set far master it")
        attempt(_broadcast, "it")
        batch("ip", "link show it", "link set it mtu 1300", "link del it")

    yield use


def qdisc(kind: str) -> Iterator[Step]:
    """Attach a qdisc, by hand and as the default, and send through it."""
    usual = read(DEFAULT_QDISC)
    with DEFAULT_QDISC.open("wb", buffering=0) as default:  # Only the first namespace has it.
        _isolate()
        _add_veth()
        place = "" if kind in ("clsact", "ingress") else "root handle 1:"
        spec = f"dev near {place} {kind} {QDISCS.get(kind, '')}"

        classes = (
            [f"class add dev near classid 1:1 {kind} {CLASSES[kind]}"] if kind in CLASSES else []
        )

        def attach() -> None:
            attempt(batch, "tc", f"qdisc add {spec}", *classes)
            attempt(_broadcast, "near")
            delete = f"qdisc del dev near {place or kind}"
            attempt(batch, "tc", f"qdisc replace {spec}", "qdisc show dev near", delete)

        def as_default() -> None:
            batch("tc", "qdisc add dev near root mq", "qdisc del dev near root")

        if attempt(default.write, kind.encode()):
            try:
                yield as_default
            finally:
                default.seek(0)
                default.write(usual)
        yield attach


def classifier(kind: str, action: str = "") -> Iterator[Step]:
    """Send through a filter, which may have an action."""
    _isolate()
    _add_veth()
    then = f"action {action} {TC_ACTIONS.get(action, '')}" if action else "classid 1:1"
    where = "dev near egress"

    def use() -> None:
        add = f"filter add {where} protocol ip {FILTERS.get(kind, kind)} {then}"
        attempt(batch, "tc", "qdisc add dev near clsact", add)
        attempt(_broadcast, "near")
        batch("tc", f"filter show {where}", f"filter del {where}", "qdisc del dev near clsact")

    yield use


def netlink() -> Iterator[Step]:
    """Ask for every dump that rtnetlink and the generic families have, and read /proc/net."""
    _isolate()
    _add_veth()
    yield lambda: [attempt(_dump, NETLINK_ROUTE, kind, bytes(16)) for kind in range(18, 124, 4)]
    for family in range(FIRST_GENERIC_FAMILY, FIRST_GENERIC_FAMILY + 16):
        yield functools.partial(_dump_each_command, family)
    yield lambda: [attempt(read, entry.path) for entry in listed("/proc/self/net")]


def _dump_each_command(family: int) -> None:
    for command in range(1, OPTIONS):
        with contextlib.suppress(OSError):
            error = _dump(NETLINK_GENERIC, family, struct.pack("BBH", command, 1, 0))
            if error == -2:  # ENOENT: there is no such family.
                return


def _dump(protocol: int, kind: int, header: bytes) -> int:
    """Return the first word of the answer, which is the error if there is one."""
    with sockets.socket(sockets.AF_NETLINK, SOCK_RAW, protocol) as channel:
        channel.send(struct.pack("IHHII", 16 + len(header), kind, DUMP_REQUEST, 1, 0) + header)
        first = channel.recv(1 << 15, sockets.MSG_DONTWAIT)
        while attempt(channel.recv, 1 << 15, sockets.MSG_DONTWAIT):
            pass
    return int.from_bytes(first[16:20], "little", signed=True)


def _isolate() -> None:
    libc("unshare", CLONE_NEWNET)
    with sockets.socket(AF_INET, SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    attempt(write, "/proc/sys/net/ipv4/ping_group_range", "0 0")


def _add_veth() -> None:
    add = "link add near up numtxqueues 2 type veth peer name far"
    batch("ip", add, "link set far up", "address add 10.9.0.1/24 dev near")


def _broadcast(device: str) -> None:
    with sockets.socket(AF_INET, SOCK_DGRAM | sockets.SOCK_NONBLOCK) as sender:
        sender.setsockopt(sockets.SOL_SOCKET, sockets.SO_BROADCAST, 1)
        sender.setsockopt(sockets.SOL_SOCKET, sockets.SO_BINDTODEVICE, device.encode())
        sender.setsockopt(sockets.SOL_SOCKET, sockets.SO_PRIORITY, 0x10001)  # the class 1:1
        for size in (10, 1000, 4000):
            attempt(sender.sendto, bytes(size), ("255.255.255.255", 9))


def _exists(family: int, kind: int, protocol: int) -> bool:
    return attempt(lambda: sockets.socket(family, kind, protocol).close())


def _converse(family: int, kind: int, protocol: int, congestion: str = "") -> None:
    with contextlib.ExitStack() as stack:
        server, client = (stack.enter_context(sockets.socket(family, kind, protocol)) for _ in "ab")
        for end in (server, client):
            end.settimeout(PATIENCE)
            if congestion:
                end.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_CONGESTION, congestion.encode())
        if family in ADDRESSES:
            attempt(server.bind, ADDRESSES[family])
        listens = attempt(server.listen)
        if family in ADDRESSES and attempt(client.connect, server.getsockname()) and listens:
            server = stack.enter_context(server.accept()[0])
            server.settimeout(PATIENCE)
        for size in (100, 30000, 30000):
            if attempt(client.send, bytes(size)):
                attempt(server.recv, 1 << 16, sockets.MSG_PEEK)
                attempt(server.recvmsg, 1 << 16, 256)
        attempt(server.send, b"x")
        attempt(client.shutdown, sockets.SHUT_RDWR)


def _try_options(family: int, kind: int, protocol: int) -> None:
    """Read each option, and set it to what it was."""
    with sockets.socket(family, kind, protocol) as one:
        own = one.getsockopt(sockets.SOL_SOCKET, sockets.SO_PROTOCOL)
        levels = {own, sockets.IPPROTO_IPV6 if family == AF_INET6 else sockets.IPPROTO_IP}
        for level in levels if family in (AF_INET, AF_INET6) else {sockets.SOL_SOCKET}:
            for option in range(1, OPTIONS):
                with contextlib.suppress(OSError):
                    one.setsockopt(level, option, one.getsockopt(level, option, 256))


ACTIONS = socket, congestion, link, qdisc, classifier, netlink
