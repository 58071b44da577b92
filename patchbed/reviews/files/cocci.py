"""Running the base's Coccinelle rules in report mode."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import gate, sandbox, state, steps
from patchbed.kbuild.builder import Builder
from patchbed.reviews import linters
from patchbed.reviews.files import toolbox
from patchbed.reviews.results import Finding
from patchbed.source.tree import Tree
from patchbed.suites.selftests import treefiles
from patchbed.trust import Trust

FOLDER = "scripts/coccinelle"
SECONDS = 15  # for one rule on one file
# Only the changed files are there, so no rule can look into other headers.
OPTIONS = "-D", "report", "--no-show-diff", "--no-includes", "--include-headers", "--very-quiet"
REPORT = re.compile(r"^(?:\./)?(\S+?):(\d+):\d+-\d+: (.+)", re.MULTILINE)
TIMED_OUT = re.compile(r"EXN: .*Timeout|^timeout \(we abort\)", re.MULTILINE)
BODY = re.compile(r"^\{$.*?^\}", re.MULTILINE | re.DOTALL)
PROBE = """\
virtual report
@r@
position p;
@@
probe@p()
@script:python@
p << r.p;
@@
coccilib.report.print_report(p[0], "it works")
"""


@dataclass(frozen=True)
class Rule:
    file: str
    words: tuple[
        str, ...
    ] = ()  # It matches no text that lacks them all. Empty: they are not known.
    options: tuple[str, ...] = ()
    usable: bool = True  # spatch can load it.

    @property
    def name(self) -> str:
        return self.file.removeprefix(f"{FOLDER}/")

    def may_match(self, words: Collection[str]) -> bool:
        return not self.words or any(word in words for word in self.words)


@dataclass(frozen=True)
class Spatch:
    environment: Path
    rules: Path  # a folder with the base's FOLDER in it

    @classmethod
    def of(cls, builder: Builder, base: Tree) -> "Spatch":
        """Fetch it, and make sure that it works. It prints nothing for clean code."""
        spatch = cls(toolbox.fetch(toolbox.COCCINELLE, builder), treefiles.export(base, [FOLDER]))
        with gate.scratch() as scratch:
            scratch.write("probe.cocci", PROBE)
            scratch.write("probe.c", "void f(void) { probe(); }\n")
            arguments = *OPTIONS, "--cocci-file", "probe.cocci", "probe.c"
            status, output = spatch.run(arguments, scratch.root, base.trust)
        if status or "it works" not in output:
            raise linters.failure("spatch", status, output)
        return spatch

    def run(self, arguments: Sequence[str], cwd: Path, trust: Trust) -> tuple[int, str]:
        command, read = (
            [f"{self.environment}/bin/spatch", *arguments],
            [self.environment, self.rules],
        )
        return sandbox.attempt(command, cwd=cwd, trust=trust, read=read)

    def reports(
        self, rule: Rule, files: Sequence[str], cwd: Path, trust: Trust
    ) -> list[Finding] | None:
        """Return what a rule reports, or None if it fails or takes too long."""
        limit = f"--timeout={SECONDS}"
        arguments = *OPTIONS, *rule.options, limit, "--cocci-file", f"{self.rules}/{rule.file}"
        status, output = self.run([*arguments, *files], cwd, trust)
        if status or TIMED_OUT.search(output):
            return None
        rows = dict.fromkeys(REPORT.findall(output))
        return [Finding(f"{text} [{rule.name}]", file, int(line)) for file, line, text in rows]


def rules(spatch: Spatch, builder: Builder, base: Tree) -> list[Rule]:
    """Return the rules that have a report mode, but for those that doubt their own reports."""
    trust = steps.Unkeyed(base.trust)  # They are read, and none is run.
    return state.read(_parsed(spatch, builder, trust) / "rules", list[Rule])


@steps.cached("checks")
def _parsed(entry: Path, spatch: Spatch, builder: Builder, trust: steps.Unkeyed[Trust]) -> None:
    folder = gate.Directory(spatch.rules)
    texts = {name: folder.text(name) for name in folder.walk() if name.endswith(".cocci")}

    def parse(file: str) -> Rule:
        status, output = spatch.run(
            ["-D", "report", "--parse-cocci", file], folder.root, trust.value
        )
        if status < 0 or 128 < status < 255:  # It was killed, which says nothing of the rule.
            raise linters.failure("spatch", status, output)
        query = output.partition("\nGrep query\n")[2].partition("\n")[0]
        options = ("--no-loops",) if re.search("Options:.*--no-loops", texts[file]) else ()
        return Rule(file, tuple(re.findall(r"\w+", query)), options, usable=not status)

    wanted = (
        file
        for file, text in texts.items()
        if re.search(r"virtual\s.*\breport\b", text) and not re.search(r"Confidence: Low", text)
    )
    with builder.progress.step("reading the Coccinelle rules of this base"):
        state.save(entry / "rules", toolbox.on_all_cores(parse, wanted, builder))


def changed_functions(text: str, lines: Collection[int]) -> str:
    """Empty the body of each function that has none of some lines, and whose head has none."""
    pieces, done, line = [], 0, 1
    for body in BODY.finditer(text):
        before = text[done : body.start()]
        head = line + before.count("\n", 0, max(before.rfind("\n\n"), 0))
        line += before.count("\n") + (height := body[0].count("\n"))
        is_changed = any(number in lines for number in range(head, line + 1))
        pieces += [before, body[0] if is_changed else "{" + "\n" * height + "}"]
        done = body.end()
    return "".join([*pieces, text[done:]])
