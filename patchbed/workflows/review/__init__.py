"""series -> review: every check that we can make of it, and the reports."""
