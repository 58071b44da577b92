"""A suite of your own. Copy it to suites/ in the workspace, and run `test --suite clocks`."""

from patchbed import Case, Kernel, Outcome, Shell, Suite

COMMANDS = {
    "time goes on": 'start=$(date +%s%N) && sleep 0.01 && test "$(date +%s%N)" -gt "$start"',
    "a timer fires": "timeout 0.1 sleep 60; test $? = 124",
}


class Clocks(Suite):
    name = "clocks"

    def tests(self, kernel: Kernel) -> list[str]:
        return list(COMMANDS)

    def run(self, test: str, shell: Shell) -> Case:
        output = shell.run(COMMANDS[test])
        if output.status == 0:
            return Case(test)
        return Case(test, Outcome.FAILED, f"it exits with {output.status}", output.text)


SUITE = Clocks()
