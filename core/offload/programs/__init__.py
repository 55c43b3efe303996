"""Compiled images as programs: loading, launching, building and linking them."""
