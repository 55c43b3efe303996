"""Gradients of whole programs: a tape of NumPy calls and launches, and their rules."""
