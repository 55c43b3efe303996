"""Lowering the typed IR to LLVM's, and running LLVM on it."""
