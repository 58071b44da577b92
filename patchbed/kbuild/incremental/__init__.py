"""What one build takes over from the last in the same object tree, and what it must not."""
