"""From the name that --base gives to a tree: a local tarball, kernel.org or Debian's archive."""
