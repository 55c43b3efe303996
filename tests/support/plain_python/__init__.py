"""Writes random modules whose kernel means the same to CPython and to offload.

Nothing divides by zero, and no variable has two of NumPy's types. A work-item writes only its own
rows, but for the updates that may come in any order. Each module has some of the `KINDS`: the
statements whose meaning takes a rule of its own.
"""

from plain_python.modules import KINDS, Case, generate

__all__ = ["KINDS", "Case", "generate"]
