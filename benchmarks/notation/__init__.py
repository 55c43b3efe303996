"""What it costs to write a kernel in NumPy's and Awkward's terms, and not in plain loops."""
