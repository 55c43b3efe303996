"""Functions and algorithms that are written in the kernel language."""
