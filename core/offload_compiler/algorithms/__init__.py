"""Ready-made operations on whole arrays, as kernels in our own language."""
