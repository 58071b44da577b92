"""history + test -> the first commit that breaks the test."""
