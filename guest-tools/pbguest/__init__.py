"""Perf events, probes and BPF programs, for the guest: the standard library and libbpf only."""
