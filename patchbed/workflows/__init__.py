"""Workflows choose kernels and suites, and read the reports."""
