"""Whether bpf_doc.py accepts bpf.h. The base's script has a say too, so it cannot be disarmed."""

from patchbed import gate
from patchbed.kbuild.bpf import declare_helpers
from patchbed.process import CommandFailed
from patchbed.reviews.bpf_header import HEADER, BpfCheck
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.results import Culprit, Finding, Result
from patchbed.trust import Trust

SCRIPT = "scripts/bpf_doc.py"


class BpfDocs(BpfCheck):
    name = "bpf docs"
    rank = 4
    tools = ("python3",)

    def run(self, patch: Patch, context: Context) -> Result:
        base, trust, header = context.submission.base, patch.after.trust, patch.read(HEADER)
        original = base.repo.read(base.id, SCRIPT)
        if not (script := patch.read(SCRIPT) or original):
            return Result.moot("the tree has no bpf_doc.py")
        if error := _complaint(script, header, trust):
            findings = [Finding(error, HEADER)]
            if original and error == _complaint(original, base.repo.read(base.id, HEADER), trust):
                reason = "bpf_doc.py refuses the base's header too"
                return Result.not_run(reason, findings, at_fault=Culprit.BASE)
            if error == _complaint(script, base.repo.read(patch.before.id, HEADER), trust):
                context.require_no_failure(self.name)
            return Result.failed("bpf_doc.py refuses the header", findings)
        if original not in ("", script) and (error := _complaint(original, header, trust)):
            reason = "the series changes bpf_doc.py, and the base's version refuses the header"
            return Result.not_run(reason, [Finding(error, HEADER)], at_fault=Culprit.SERIES)
        return Result.passed("bpf_doc.py accepts the header").having_read([SCRIPT])


def _complaint(script: str, header: str, trust: Trust) -> str | None:
    """Return why a bpf_doc.py refuses a header, if it does."""
    with gate.scratch() as scratch:
        scratch.write("bpf_doc.py", script)
        scratch.write("bpf.h", header)
        try:
            declare_helpers(scratch.root, trust)
        except CommandFailed as error:
            return error.stderr.rpartition("\n")[2] or f"it ended with status {error.returncode}"
    return None


CHECK = BpfDocs()
