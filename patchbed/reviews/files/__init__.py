"""Checking the files that no kernel build reads: device trees, documentation and scripts."""
