"""source + series -> tree: a git tree object, in a repository that the cache owns."""
