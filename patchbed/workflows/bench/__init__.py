"""Our speed, beside that of plain virtme-ng."""
