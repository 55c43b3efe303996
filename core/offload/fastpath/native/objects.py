"""CPython's objects, as native code reads and calls them."""

from typing import Any

import numpy as np

from offload.fastpath.layout import WORD
from offload_compiler.api.native import c_call, stack, words_at

BODY = object.__basicsize__
ITEMS = tuple.__basicsize__
BYTES = bytes.__basicsize__ - 1
TYPE = BODY - WORD
"""Where these lie in an object."""
_EQUAL = 2


def are_equal(first: int, second: int) -> bool:
    if first == 0 or second == 0 or first == second:
        return first == second
    return bool(np.int32(c_call("PyObject_RichCompareBool", first, second, _EQUAL)) == 1)


def new_reference(item: int) -> int:
    c_call("Py_IncRef", item)
    return int(item)


def attribute(holder: int, name: int) -> Any:
    """Borrowed from its holder. 0 if there is none."""
    found = c_call("PyObject_GetAttr", holder, name)
    if not found:
        c_call("PyErr_Clear")
    c_call("Py_DecRef", found)
    return found


def integer(item: int) -> int:
    return int(c_call("PyLong_AsLongLong", item))


def vector(first: int, second: int, third: int) -> Any:
    arguments = stack(3 * WORD)
    words_at(arguments)[0], words_at(arguments)[1], words_at(arguments)[2] = first, second, third
    return arguments


def call_function(function: int, first: int, second: int) -> Any:
    """`second` may be 0. The result is borrowed, and good only for comparing. 0 if it raised."""
    result = c_call(
        "PyObject_Vectorcall", function, vector(first, second, 0), 2 if second else 1, 0
    )
    c_call("Py_DecRef", result)
    return result


def call_method(holder: int, name: int, first: int, second: int) -> int:
    """With both arguments, or with two zeros for none."""
    arguments, count = vector(holder, first, second), 3 if first else 1
    return int(c_call("PyObject_VectorcallMethod", name, arguments, count, 0))
