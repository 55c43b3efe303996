"""The thread pool and the replay of graphs, in the kernel language. Never run as Python."""
