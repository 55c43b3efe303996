"""`ol.jit`: a function stays a Python program, and its regions are outlined into kernels."""
