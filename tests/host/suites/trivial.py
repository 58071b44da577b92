"""A suite in one file, which the tests put into a workspace."""

from patchbed import Case, Outcome, Suite


class Trivial(Suite):
    name = "trivial"

    def tests(self, kernel):
        return ["workload", "true"]

    def run(self, test, shell):
        return Case(test, Outcome.FAILED if shell.run(test).status else Outcome.PASSED)


SUITE = Trivial()
