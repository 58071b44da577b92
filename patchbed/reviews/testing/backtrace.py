"""Trimming a kernel report for a reader, as submitting-patches.rst asks for a backtrace."""

import itertools
import re

from patchbed.guest import kernel_log

REGISTER = r"(?:R[A-Z0-9]{2}|E[A-Z]{2}|[CD]R\d|[C-GS]S|ORIG_RAX|PKRU|x\d+ ?|sp |[agst]\d+ |[gt]p )"
NOISE = re.compile(
    rf"(?!RIP|EIP) ?{REGISTER}: +[0-9a-f]{{4}}.*|Code: .*|Modules linked in:.*|Hardware name: .*"
    r"| +\? \S+\+0x.*| ?</?(TASK|IRQ)>|-+\[ (cut here|end trace \w+) \]-+|=+"
    r"|irq event stamp: .*|(hard|soft)irqs last +(en|dis)abled at .*"
)


def trimmed(text: str) -> str:
    """Drop time stamps, registers, frames that the unwinder doubts, and a report's repeats."""
    signatures = {at: report.signature for at, report in kernel_log.located_reports(text)}
    pieces: dict[str, str] = {}
    for start, end in itertools.pairwise([*sorted({0, *signatures}), len(text)]):
        pieces.setdefault(signatures.get(start, ""), text[start:end])
    lines = map(kernel_log.message_of, "".join(pieces.values()).split("\n"))
    return "\n".join(line for line in lines if not NOISE.fullmatch(line)).strip()
