"""A few seconds' check that a kernel can do the basics."""

from patchbed.kbuild.kernel import Kernel
from patchbed.runs.report import Case, Outcome
from patchbed.runs.shell import Shell
from patchbed.runs.suite import Suite

COMMANDS = {
    "pipes": "seq 1000 | sort -n | tail -n 1 | grep -x 1000",
    "files": 'cd "$(mktemp -d)" && seq 1000 >one && cp one two && cmp one two && rm -r "$PWD"',
    "signals": "sleep 60 & kill -9 $!; wait $!; test $? = 137",
}


class Smoke(Suite):
    name = "smoke"

    def tests(self, kernel: Kernel) -> list[str]:
        return list(COMMANDS)

    def run(self, test: str, shell: Shell) -> Case:
        output = shell.run(COMMANDS[test])
        if output.status == 0:
            return Case(test)
        return Case(test, Outcome.FAILED, f"it exits with {output.status}", output.text)


SUITE = Smoke()
