"""The thread pool and the launch path, in the kernel language. Compiled once and cached; never run
as Python."""
