"""Compiling the code that a patch can break, in the few configs that differ most for it."""
