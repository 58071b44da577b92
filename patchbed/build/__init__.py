"""tree -> kernel: configured, compiled, and kept in the cache by content."""
