"""Argument adapters. Each is imported only when a value comes from its library."""
