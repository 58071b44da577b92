"""Dividing a guest's CPUs and memory evenly among NUMA nodes."""

from collections.abc import Iterator

from patchbed.errors import BadInput
from patchbed.settings import VmSettings


def topology(settings: VmSettings) -> str:
    """For QEMU's -smp. Linux warns of a cache that two nodes share, so each node is a socket."""
    cpus, nodes = settings.cpus, settings.numa
    if cpus % nodes:
        raise BadInput(f"{nodes} nodes cannot share {cpus} CPUs evenly. Add --cpus {nodes}")
    return f"{cpus},sockets={nodes}" if nodes > 1 else str(cpus)


def qemu_options(settings: VmSettings) -> Iterator[str]:
    nodes = settings.numa
    size, rest = divmod(settings.memory, nodes)
    cpus = settings.cpus // nodes
    for node in range(nodes) if nodes > 1 else ():
        yield from ("-object", f"memory-backend-ram,id=node{node},size={size + rest * (not node)}M")
        own = f"{node * cpus}-{(node + 1) * cpus - 1}"
        yield from ("-numa", f"node,memdev=node{node},cpus={own}")
