"""Reviewing a series: a plan, the checks that it asks for, and a verdict from their results."""
