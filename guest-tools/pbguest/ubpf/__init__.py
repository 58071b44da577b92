"""BPF in user space: an interpreter, and the hooks of a script that it runs."""
