"""What can be run in a guest."""
