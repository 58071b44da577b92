"""The command `exercise`, which uses parts of the kernel so that its checkers can judge them."""
