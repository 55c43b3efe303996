"""NumPy's arrays as values in a kernel."""
