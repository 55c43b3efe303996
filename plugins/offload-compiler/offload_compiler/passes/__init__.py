"""Passes from IR to IR, and the analyses that they rest on. One to a file."""
