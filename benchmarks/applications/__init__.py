"""Kernels written as users write them, each beside Numba. None is tuned, and none has options."""
