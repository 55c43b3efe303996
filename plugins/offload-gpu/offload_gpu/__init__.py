"""What GPUs share at run time: a driver in the manner of CUDA's, and how our kernels are called."""
