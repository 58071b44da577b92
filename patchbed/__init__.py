"""A test bed for Linux kernel patches. docs/architecture.md has the map."""
