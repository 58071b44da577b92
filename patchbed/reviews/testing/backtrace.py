"""Trimming a kernel report for a reader, as submitting-patches.rst asks for a backtrace."""

import re

from patchbed.guest import kernel_log

REGISTER = r"(?:R[A-Z0-9]{2}|E[A-Z]{2}|[CD]R\d|[C-GS]S|ORIG_RAX|PKRU|x\d+ ?|sp |[agst]\d+ |[gt]p )"
NOISE = re.compile(
    rf"(?!RIP|EIP) ?{REGISTER}: +[0-9a-f]{{4}}.*|Code: .*|Modules linked in:.*|Hardware name: .*"
    r"| +\? \S+\+0x.*| ?</?(TASK|IRQ)>|-+\[ (cut here|end trace \w+) \]-+|=+"
    r"|irq event stamp: .*|(hard|soft)irqs last +(en|dis)abled at .*"
)


def trimmed(text: str) -> str:
    """Begin at the first report. Drop its repeats, time stamps, registers and doubtful frames."""
    start = min((at for at, _ in kernel_log.located_reports(text)), default=0)
    lines = map(kernel_log.message_of, kernel_log.without_repeats(text[start:]).split("\n"))
    return "\n".join(line for line in lines if not NOISE.fullmatch(line)).strip()
