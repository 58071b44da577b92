"""Which complaints of the base's validator of Documentation/ABI are new."""

import re

from patchbed import gate, sandbox
from patchbed.reviews import linters
from patchbed.reviews.check import Check, Stage
from patchbed.reviews.context import Context
from patchbed.reviews.files import toolbox
from patchbed.reviews.patches import Patch
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result
from patchbed.source.tree import Tree
from patchbed.suites.selftests import treefiles

FOLDER = "Documentation/ABI"
SCRIPTS = "tools/docs/get_abi.py", "scripts/get_abi.py", "scripts/get_abi.pl"  # the newest first
LIBRARIES = "tools/lib/python", "scripts/lib"
COMPLAINT = re.compile(r"^(?:\[WARNING\]|Warning:) (?:file )?(.*(?:\n\t.*)*)", re.MULTILINE)
PLACE = re.compile(rf"\S*?({FOLDER}/[^\s:#;]+?)(?:[:#]|lines )(\d+):?")
PROBE = f"{FOLDER}/testing/patchbed-probe"  # A validator that works complains of this file.


class Abi(Check[Patch]):
    name = "ABI docs"
    stage = Stage.FILES
    tools = ("perl", "python3")

    def why(self, patch: Patch, plan: Plan) -> str | None:
        changes = any(file.startswith(f"{FOLDER}/") for file in patch.files)
        applies = changes and toolbox.has(plan.submission.base, *SCRIPTS)
        return f"it changes {FOLDER}" if applies else None

    def run(self, patch: Patch, context: Context) -> Result:
        base = context.submission.base
        now = _complaints(base, patch.after, patch)
        old = now and _complaints(base, patch.before, patch)
        return linters.outcome(linters.not_before(patch, old, now))


def _complaints(base: Tree, tree: Tree, patch: Patch) -> list[Finding]:
    scripts, name = treefiles.export(base, [*SCRIPTS, *LIBRARIES]), toolbox.has(base, *SCRIPTS)
    interpreter = ["perl"] if str(name).endswith(".pl") else ["python3", "-B"]
    with gate.scratch() as scratch:
        tree.repo.extract(tree.id, list(tree.repo.entries(tree.id, [FOLDER])), scratch.root)
        scratch.write(PROBE, "Where: /sys/patchbed\nDescription: A probe.\n")
        command = [*interpreter, f"{scripts}/{name}", "--dir", f"./{FOLDER}", "validate"]
        status, output = sandbox.attempt(
            command, cwd=scratch.root, trust=tree.trust, read=[scripts]
        )
    if status or PROBE not in output:
        raise linters.failure(str(name), status, output)
    return [_finding(text, patch) for text in COMPLAINT.findall(output) if PROBE not in text]


def _finding(text: str, patch: Patch) -> Finding:
    """One about a symbol that is defined twice has several places, and goes on the patch's."""
    places = [(file, int(line)) for file, line in PLACE.findall(text)]
    file, line = max(places, key=patch.added.__contains__, default=("", 0))
    if first := PLACE.match(text):
        return Finding(text[first.end() :].strip(), file, line)
    # Only the first line tells one complaint from another, and a file may be renamed.
    return Finding(PLACE.sub(r"\1:\2", text).replace(" times: ", " times:\n", 1), file, line)


CHECK = Abi()
