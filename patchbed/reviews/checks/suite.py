"""Whether the suites that --suite names pass as well as on the base."""

from patchbed.reviews.testing.judging import SuiteCheck


class NamedSuites(SuiteCheck):
    name = "suite"
    rank = 2


CHECK = NamedSuites()
