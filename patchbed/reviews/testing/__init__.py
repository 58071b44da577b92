"""Choosing the tests for a series, running them on both kernels, and judging the difference."""
