"""Whether the KUnit tests that a series adds or changes pass, and those nearest to its code."""

from patchbed.reviews.testing.judging import SuiteCheck


class KUnit(SuiteCheck):
    name = "kunit"
    rank = 0


CHECK = KUnit()
