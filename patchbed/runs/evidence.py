"""What the kernel's log and taint flags say against it."""

from collections.abc import Iterable, Sequence

from patchbed.guest import taint
from patchbed.guest.console import Console
from patchbed.guest.kernel_log import KernelReport
from patchbed.guest.loss import Loss
from patchbed.guest.machine import Machine
from patchbed.kbuild import symbols
from patchbed.kbuild.kernel import Kernel
from patchbed.runs.report import Case, Outcome, Site
from patchbed.settings import report_pattern
from patchbed.workspace import PROGRAM

BETWEEN = "since the last command"  # the name of the case for what a guest did while left alone


def is_allowed(report: KernelReport, patterns: Iterable[str]) -> bool:
    return not report.is_panic and any(report_pattern(p).search(report.text) for p in patterns)


def of_reports(
    name: str, reports: Sequence[KernelReport], patterns: Sequence[str], kernel: Kernel | None
) -> Case:
    """With the kernel, stack traces get their files and lines."""
    allowed = tuple(dict.fromkeys(r.headline for r in reports if is_allowed(r, patterns)))
    if not (others := [report for report in reports if not is_allowed(report, patterns)]):
        return Case(name, allowed=allowed)
    text = "\n\n".join(map(str, others))
    panic = next((report for report in others if report.is_panic), None)
    return Case(
        name,
        Outcome.CRASHED if panic else Outcome.KERNEL_REPORT,
        f"the kernel reported {(panic or others[0]).headline}",
        trouble=symbols.annotate(text, kernel) if kernel else text,
        signatures=tuple(dict.fromkeys(report.signature for report in others)),
        allowed=allowed,
        sites=tuple(dict.fromkeys(Site(r.signature, *r.place) for r in others if r.place)),
    )


def of_loss(name: str, loss: Loss, patterns: Sequence[str]) -> Case:
    reports = of_reports(name, loss.reports, patterns, None)
    return Case(
        name,
        Outcome.CRASHED if loss.crashed else Outcome.HUNG,
        loss.summary,
        trouble=str(loss),
        signatures=reports.signatures,
        allowed=reports.allowed,
        sites=reports.sites,
    )


def unjudged(machine: Machine, patterns: Sequence[str], kernel: Kernel | None = None) -> Case:
    """What a guest, running or not, has put on its console since a command last judged it.

    Its traces get files and lines if it ran `kernel`.
    """
    checkpoint, last = machine.history.checkpoint(), machine.last_state()
    if kernel and not (last and last.kernel == str(kernel.image)):
        kernel = None
    reports = Console(machine.console, checkpoint.offset).reports() if checkpoint else []
    return of_reports(BETWEEN, reports, patterns, kernel)


def unexplained_taints(flags: int | None, explained: str) -> list[KernelReport]:
    """The second line of defence: a report may be kept from the console, or have a new form."""
    if flags is None:
        headline = "no taint flags: /proc/sys/kernel/tainted cannot be read"
        return [KernelReport(headline, (headline,), "")]
    reports = []
    for letter in taint.trouble(flags):
        if letter not in explained:
            headline = f"taint {letter}: {taint.TROUBLE[letter]}"
            hint = f"Its report is not on the console, or has an unknown form. See: {PROGRAM} dmesg"
            reports.append(KernelReport(headline, (headline, hint), letter))
    return reports
