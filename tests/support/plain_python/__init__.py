"""Writes random modules whose kernel means the same to CPython and to offload.

They keep clear of the manual's exceptions: a variable has one type, Python's ints stay small,
nothing divides by zero, and each conversion is spelled out. A work-item writes only its own rows.
"""

from plain_python.modules import Case, generate

__all__ = ["Case", "generate"]
