"""An Array's operations, and NumPy's functions of it, as kernels on its device."""
