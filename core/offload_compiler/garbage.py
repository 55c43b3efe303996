"""Keeps Python's collector of cycles from taking a large share of a compilation.

A kernel's IR is tens of thousands of small objects that outlive the youngest generation. At the
usual threshold they soon bring on a collection of all that the process holds.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 50_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()
    if not 0 < usual[0] < _YOUNG_OBJECTS:  # 0 is never; and another block may be open already
        yield
        return
    try:
        gc.set_threshold(_YOUNG_OBJECTS)
        yield
    finally:
        if gc.get_threshold()[0] == _YOUNG_OBJECTS:
            gc.set_threshold(usual[0])
