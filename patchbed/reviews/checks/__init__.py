"""The checks that patchbed ships. Each file sets CHECK, as a file in a workspace's checks/ does."""
