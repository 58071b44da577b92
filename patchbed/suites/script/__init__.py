"""A BPF script, as perf once took them -> a plan that libbpf and our interpreter can carry out."""
