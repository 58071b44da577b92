"""What the compilers make of each patch, for the checks that judge it."""
