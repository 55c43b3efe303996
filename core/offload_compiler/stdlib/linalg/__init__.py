"""`np.linalg` in the kernel language.

The front end hands each function a copy of one matrix, in the type to work in, which it may spoil.
"""
