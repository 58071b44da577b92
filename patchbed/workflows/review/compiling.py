"""Whether a patch builds alone, and which warnings it brings."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from patchbed import cache, doctor, process
from patchbed.build.builder import Builder
from patchbed.build.kbuild import Kbuild
from patchbed.build.make import BuildFailed
from patchbed.errors import BadInput
from patchbed.toolchain import version
from patchbed.workflows.review.model import Check, Finding, Status, counted
from patchbed.workflows.review.step import Step

BUILD = "build"
LINTERS = {"W=1": "W=1", "sparse": "C=2"}  # by name, the variable for make
DIAGNOSTIC = re.compile(r"(?:\.+/)*([^\s:]+):(\d+):(?:\d+:)? ((?:warning|(?:fatal )?error): .*)")


@dataclass
class Evidence:
    unbuilt: list[str] = field(default_factory=list)  # sources that this config does not use
    before: dict[str, list[str]] = field(default_factory=dict)  # by linter, what make printed
    after: dict[str, list[str]] = field(default_factory=dict)


def check(step: Step, builder: Builder) -> list[Check]:
    sources = step.files(".c", ".h", ".S")
    linters = [name for name in LINTERS if step.files(".c", ".h")]
    usable = [name for name in linters if name != "sparse" or not doctor.SPARSE.problem()]

    def fill(entry: Path) -> None:
        evidence = _gather(step, builder, sources, usable)
        (entry / "evidence").write_text(json.dumps(asdict(evidence)))

    tools = version("sparse") if "sparse" in usable else ""
    try:
        entry = cache.entry("checks", builder.key(step.after, BUILD, step.before.id, tools), fill)
    except (BuildFailed, BadInput) as error:
        text = error.error if isinstance(error, BuildFailed) else str(error)
        errors = [found for found in _diagnostics(text.splitlines()) if "error: " in found.text]
        failed = Check(
            BUILD, Status.FAILED, "it does not build", (*errors[:1],) or (Finding(text),)
        )
        return [failed, *(Check(name, Status.NOT_RUN, "it does not build") for name in linters)]

    evidence = Evidence(**json.loads((entry / "evidence").read_text()))
    return [_built(evidence, sources), *(_linted(name, evidence, usable) for name in linters)]


def _built(evidence: Evidence, sources: list[str]) -> Check:
    if not evidence.unbuilt:
        return Check(BUILD, Status.PASSED, "it builds and links")
    findings = tuple(Finding("not used in this config", file) for file in evidence.unbuilt)
    status = Status.NOT_RUN if evidence.unbuilt == sources else Status.WARNED
    reason = f"this config leaves out {counted(len(findings), 'file')} of it. See --config"
    return Check(BUILD, status, reason, findings)


def _linted(name: str, evidence: Evidence, usable: list[str]) -> Check:
    if name not in usable:
        return Check(name, Status.NOT_RUN, f"{name} is not installed")
    if name not in evidence.after:
        return Check(name, Status.NOT_RUN, "this config compiles none of its C files")
    output = evidence.after[name]
    if name == "sparse" and not any(line.startswith("  CHECK ") for line in output):
        return Check(name, Status.NOT_RUN, "kbuild did not run it: the tree may want a newer one")
    if new := new_diagnostics(evidence.before[name], output):
        return Check(name, Status.WARNED, counted(len(new), "new warning"), new)
    if broken := next((line for line in output if "***" in line), None):
        return Check(name, Status.NOT_RUN, f"it stops, as it does without the patch: {broken}")
    return Check(name, Status.PASSED, "no new warning")


def new_diagnostics(before: Iterable[str], after: Iterable[str]) -> tuple[Finding, ...]:
    """Lines move, so a warning is old if its file had one more of the same words."""
    old = Counter((found.file, found.text) for found in _diagnostics(before))
    new = []
    for found in _diagnostics(after):
        old[found.file, found.text] -= 1
        if old[found.file, found.text] < 0:
            new.append(found)
    return tuple(new)


def _diagnostics(lines: Iterable[str]) -> list[Finding]:
    """Once each, though a header's come again with each file that includes it."""
    matches = filter(None, map(DIAGNOSTIC.match, lines))
    return list(dict.fromkeys(Finding(match[3], match[1], int(match[2])) for match in matches))


def _gather(step: Step, builder: Builder, sources: list[str], linters: list[str]) -> Evidence:
    evidence = Evidence()
    own = {name: name[:-1] + "o" for name in sources if not name.endswith(".h")}
    c_objects = [target for name, target in own.items() if name.endswith(".c")]
    stand_ins: list[str] = []
    if linters:
        with builder.configured_tree(step.before) as kbuild:
            # A header is checked as a part of some file that includes it.
            for users in (_users(kbuild, name) for name in step.files(".h")):
                stand_ins += users[:1] if not {*users} & {*c_objects, *stand_ins} else []
            evidence.before = _lint(kbuild, linters, c_objects + stand_ins)

    with builder.configured_tree(step.after) as kbuild:
        _remove(kbuild, own.values())  # Those that come back are in this config.
        builder.compile(kbuild)
        made = [target for target in own.values() if kbuild.file(target).exists()]
        evidence.unbuilt = [n for n in sources if own.get(n) not in made and not _users(kbuild, n)]
        if targets := [target for target in c_objects if target in made] + stand_ins:
            evidence.after = _lint(kbuild, linters, targets)
    return evidence


def _lint(kbuild: Kbuild, linters: list[str], targets: list[str]) -> dict[str, list[str]]:
    output: dict[str, list[str]] = {name: [] for name in linters}
    if targets := [name for name in targets if (kbuild.source / f"{name[:-1]}c").exists()]:
        _remove(kbuild, targets)
        for name in linters:
            # W=1 again, so that nothing is compiled again and only sparse speaks.
            output[name] = kbuild.make("-k", "W=1", LINTERS[name], *targets, check=False)
    return output


def _remove(kbuild: Kbuild, targets: Iterable[str]) -> None:
    """With the records of how they were made, which _users() would take for a use."""
    for target in map(Path, targets):
        kbuild.file(target).unlink(missing_ok=True)
        kbuild.file(target.with_name(f".{target.name}.cmd")).unlink(missing_ok=True)


def _users(kbuild: Kbuild, source: str) -> list[str]:
    """The objects that kbuild remembers making from a file, or with its help."""
    search = ["sh", "-c", 'grep -rlE --include=".*.o.cmd" -e "$0" .; true']
    pattern = rf" \.\./{re.escape(source)}( |$)"
    records = map(Path, process.run([*search, pattern], cwd=kbuild.file(".")).splitlines())
    return sorted(str(path.with_name(path.name[1:].removesuffix(".cmd"))) for path in records)
