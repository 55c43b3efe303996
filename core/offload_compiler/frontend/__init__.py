"""Python's syntax tree to typed IR, by running it on values that stand for run-time ones."""
