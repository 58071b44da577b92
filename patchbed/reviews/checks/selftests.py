"""Whether the selftests that a series adds or changes pass, and those nearest to its code."""

from patchbed.reviews.testing.judging import SuiteCheck


class Selftests(SuiteCheck):
    name = "selftests"
    rank = 1


CHECK = Selftests()
