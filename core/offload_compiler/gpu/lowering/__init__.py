"""The passes that leave of a kernel only what a GPU has instructions for."""
