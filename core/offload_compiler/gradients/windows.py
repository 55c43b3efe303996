"""The bytes of a NumPy array, by their addresses."""

import ctypes
import sys
from typing import Any

import numpy as np

from offload.runtime.host_arrays import HostArray, is_writeable

_WORD = ctypes.sizeof(ctypes.c_void_p)
_DATA = object.__basicsize__
"""In NumPy's C interface, `data` is the first field after the object's header."""
_WORDS = memoryview((ctypes.c_char * (sys.maxsize // _WORD * _WORD)).from_address(_DATA))
_WORDS = _WORDS.cast("B").cast("P")


def address_of(array: HostArray) -> int:
    """At a twentieth of the cost of `__array_interface__`."""
    return _WORDS[id(array) // _WORD]


class _Window:
    def __init__(self, base: HostArray, low: int, high: int) -> None:
        self.base = base
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "data": (address_of(base) + low, not is_writeable(base)),
            "shape": (high - low,),
            "typestr": "|u1",
        }


def window(array: HostArray, low: int, high: int) -> HostArray:
    """The bytes between those offsets from its first element. Views of them have it as `base`."""
    return np.asarray(_Window(array, low, high))
