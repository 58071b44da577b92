"""The KUnit tests of a kernel's tree."""

from patchbed.suites.kunit.suite import KUnit

SUITE = KUnit()
