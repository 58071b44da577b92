"""A suite in one file, which the tests drop among patchbed's own."""

from patchbed.run.report import Case, Outcome
from patchbed.run.suite import Suite


class Trivial(Suite):
    name = "trivial"

    def tests(self, kernel):
        return ["workload", "true"]

    def run(self, test, shell):
        return Case(test, Outcome.FAILED if shell.run(test).status else Outcome.PASSED)


SUITE = Trivial()
