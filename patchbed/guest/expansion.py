"""Remembering the QEMU command that virtme-ng makes of some arguments, which saves its start."""

import importlib.util
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, doctor, process, state
from patchbed.arch import ARCHES
from patchbed.kbuild.kernel import Kernel

FORWARDED = re.compile(r"(?<=hostfwd=tcp:127\.0\.0\.1:)\d+")
KERNEL = "\0"  # It stands for the kernel's cache entry. No argument can hold it.


@dataclass(frozen=True)
class Expansion:
    """Only the kernel and the port may differ from one boot to the next."""

    key: str
    qemu: list[str]


def key_of(arguments: Sequence[str], kernel: Kernel) -> str:
    virtme = importlib.util.find_spec("virtme")
    programs = virtme and virtme.origin, _qemu(kernel)
    installed = [(path, Path(path).stat().st_ctime_ns) for path in programs if path]
    return cache.digest(_general(arguments, kernel), installed, os.environ.get("TERM"))


def remember(file: Path, key: str, qemu: Sequence[str], kernel: Kernel) -> None:
    """Not if a script stands in front of QEMU, or virtme-ng has made an image of its own."""
    if str(kernel.image) in qemu and qemu[0] == _qemu(kernel):
        state.save(file, Expansion(key, _general(qemu, kernel)))


def recall(file: Path, key: str, kernel: Kernel) -> list[str]:
    known = state.load(file, Expansion)
    words = known.qemu if known and known.key == key else []
    return [word.replace(KERNEL, str(kernel.path)) for word in words]


def on_port(words: Sequence[str], port: int) -> list[str]:
    return [FORWARDED.sub(str(port), word) for word in words]


def _qemu(kernel: Kernel) -> str | None:
    return process.which(doctor.qemu(ARCHES[kernel.arch]).name)


def _general(words: Sequence[str], kernel: Kernel) -> list[str]:
    return [word.replace(str(kernel.path), KERNEL) for word in on_port(words, 0)]
