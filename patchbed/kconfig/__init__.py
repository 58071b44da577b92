"""Kconfig: what the fragments ask for, what the tree allows, and which options reach a line."""
