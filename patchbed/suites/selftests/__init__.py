"""A kernel tree's own selftests: built from that tree, run in the guest, and compared."""
