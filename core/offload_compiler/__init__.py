"""The Python kernel language and its compiler: one way of making images for offload."""
