"""Building what the review's kernel leaves out: tools/, scripts/, samples/ and Rust."""
