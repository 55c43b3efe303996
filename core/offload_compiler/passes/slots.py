"""Lets lists of values of different types share one list of variables."""

from collections import Counter
from collections.abc import Sequence

from offload_compiler import ir

Slot = tuple[ir.Type, int]
"""For a value: its type, and how many of that type come before it."""


def slots_for(values: Sequence[ir.Value]) -> list[Slot]:
    seen, slots = Counter[ir.Type](), []
    for value in values:
        slots.append((value.type, seen[value.type]))
        seen[value.type] += 1
    return slots
