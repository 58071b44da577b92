"""vm -> results: pytest on the host, with fixtures that reach the guest."""
