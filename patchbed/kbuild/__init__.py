"""Running kbuild: from a tree and a target to objects, modules and a kernel."""
