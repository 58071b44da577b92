"""Guest tests: pytest runs on the host, and its fixtures reach the guest."""
