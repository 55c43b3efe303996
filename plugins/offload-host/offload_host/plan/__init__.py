"""What the host decides about a kernel, and the analyses behind that. Imported only to compile."""
