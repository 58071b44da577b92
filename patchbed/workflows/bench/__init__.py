"""The benchmark, which compares patchbed's speed with that of plain virtme-ng."""
