"""Running changed code with no test, for the kernel's checkers to judge."""
