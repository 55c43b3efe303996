"""NumPy's arrays as values in a kernel, with no heap."""
