"""Random numbers in the regions of `ol.jit`: what a generator and its methods are there."""
