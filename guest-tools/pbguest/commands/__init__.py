"""The commands on the guest's PATH: each bpf_*.py here, with dashes in its name."""
