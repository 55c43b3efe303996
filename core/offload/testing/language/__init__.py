"""The kernel language and its math."""
