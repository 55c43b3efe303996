"""How a region of an `ol.jit` function hands its variables to Python. `jit/results.py` reads them.

`words` holds a header, a slot for each variable, and then a stream of slots for all that is not a
number. A slot is the code of a class, and two words.
"""

from typing import Any

import numpy as np

from offload_compiler.api.bits import bitcast
from offload_compiler.api.callables import mark_intrinsic
from offload_compiler.api.intrinsics import atomic_cas, group_sum

INTEGERS = (
    *(bool, int, np.bool_, np.int8, np.int16, np.int32, np.int64),
    *(np.uint8, np.uint16, np.uint32, np.uint64),
)
REALS = (float, np.float16, np.float32, np.float64)
COMPLEXES = (complex, np.complex64, np.complex128)
CLASSES: tuple[Any, ...] = (
    object,
    *INTEGERS,
    *REALS,
    *COMPLEXES,
    type(None),
    np.ndarray,
    tuple,
    list,
    dict,
    set,
)
"""A class's code is its place here. The first is for a variable that was not assigned."""
BOOL, INT, UINT64, FLOAT, COMPLEX, NONE, ARRAY, TUPLE, LIST, DICT, SET = map(
    CLASSES.index,
    (bool, int, np.uint64, float, complex, type(None), np.ndarray, tuple, list, dict, set),
)
INPUT = len(CLASSES)
"""The code of an array that is one of the inputs. Its word counts those from 1."""
WITHIN_AN_INPUT = -1
"""The identity of an array in a tuple or a record that is an input. New ones have lesser ones."""
INT64 = CLASSES.index(np.int64)
AS_FLOAT = 32
"""Added to the code of an integer whose word is a float's."""
EXIT, CALLBACK, CURSOR, HEADER = range(4)
SLOT = 3
GROUPS = {1: (128,), 2: (8, 16), 3: (2, 4, 16)}
"""For a launch of each rank that adds within its groups."""
_GREATEST_TERM = 1 << 55
"""A group's sum of these cannot overflow."""


def class_code(value: Any) -> int:
    """A constant. For a number whose class differs among paths, that of one that holds it."""
    raise NotImplementedError


def hand_over(callback: int, array: Any = None) -> None:
    """Lets Python take the stream so far, and see an array while its memory lasts."""
    raise NotImplementedError


def require(condition: bool, problem: str) -> None:
    """A CompileError, unless the constant is true."""
    raise NotImplementedError


def keep_integers() -> None:
    """From here on, an integer that meets a float stays an integer on its own path."""
    raise NotImplementedError


def identified(value: Any, identity: int) -> Any:
    """With that identity for each array in it that has none."""
    raise NotImplementedError


def identity_of(value: Any) -> int:
    """Of an array, or 0 if it has none. A list's, a set's or a dict's is its address."""
    raise NotImplementedError


for _primitive in (class_code, hand_over, require, keep_integers, identified, identity_of):
    mark_intrinsic(_primitive, f"results.{_primitive.__name__}")


def put(words: Any, at: int, value: Any, is_alone: bool = False) -> None:
    """`is_alone`: no other output can be the same container, which may so stay in registers."""
    if value is None or class_code(value) < NONE:
        put_number(words, at, value)
    elif class_code(value) == ARRAY and identity_of(value) > 0:
        words[at], words[at + 1] = INPUT, identity_of(value)
    else:
        words[at] = TUPLE
        _stream(words, value, is_alone)


def put_number(words: Any, at: int, value: Any) -> None:
    if value is None:
        words[at] = NONE
        return
    code = class_code(value)
    require(code < NONE, "only numbers can leave this loop")
    own = own_code(value)
    if code >= FLOAT and own < FLOAT and abs(float(value.real)) < 2.0**63:
        words[at], words[at + 1] = own, np.int64(value.real)
    elif code >= FLOAT:
        words[at] = own + AS_FLOAT * (own < FLOAT)
        words[at + 1] = bitcast(np.float64(value.real), np.int64)
        words[at + 2] = bitcast(np.float64(value.imag), np.int64)
    else:
        words[at], words[at + 1] = own, np.int64(value) if code == UINT64 else int(value)


def require_number(value: Any) -> None:
    require(class_code(value) < NONE, "the rounds of the inner loop share what is not a number")


def own_code(value: Any) -> int:
    if isinstance(value, np.generic):
        return sum(tuple(k * isinstance(value, CLASSES[k]) for k in _NUMPYS))
    if isinstance(value, int):
        return BOOL if isinstance(value, bool) else INT
    return FLOAT if isinstance(value, float) else COMPLEX


_NUMPYS = tuple(code for code, kind in enumerate(CLASSES) if issubclass(kind, np.generic))


def _next_slot(words: Any) -> int:
    if words[CURSOR] + SLOT > len(words):
        hand_over(words[CALLBACK])
    words[CURSOR] += SLOT
    return int(words[CURSOR]) - SLOT


def _stream(words: Any, value: Any, is_alone: bool = False) -> None:
    at = _next_slot(words)
    if value is None or class_code(value) < NONE:
        put_number(words, at, value)
        return
    code = words[at] = class_code(value)
    if code == ARRAY:
        words[at + 1] = identity_of(value)
        hand_over(words[CALLBACK], value)
        return
    words[at + 1], words[at + 2] = len(value), 0 if is_alone else identity_of(value)
    if code == TUPLE:
        _ = tuple(_stream(words, item) for item in value)  # type: ignore[func-returns-value]
    elif code == DICT:
        for pair in value.items():
            _stream(words, pair)
    else:
        for item in sorted(value) if code == SET else value:
            _stream(words, item)


def is_first_to_leave(words: Any, exit: int) -> bool:
    return bool(atomic_cas(words, EXIT, 0, exit) == 0)


def _reduced_code(value: Any, may_be_float: bool) -> int:
    code = class_code(value)
    require(code < NONE and code != UINT64, "such a variable cannot be reduced")
    require(code < FLOAT or may_be_float, "it sums floats, whose order is kept")
    return code


def _reduce_if_whole(integers: Any, value: Any, combine: Any, is_sum: bool) -> bool:
    """For a float that is an integer on some paths."""
    is_pythons, is_numpys = isinstance(value, int), isinstance(value, np.int64)
    if is_pythons and not (is_sum and value == 0):
        integers[INT] = combine(integers[INT], int(value.real))
    if is_numpys:
        integers[INT64] = combine(integers[INT64], int(value.real))
    return is_pythons or is_numpys


def add_within_group(
    integers: Any, floats: Any, value: Any, add: Any, may_be_float: bool, is_leader: bool
) -> None:
    """On a GPU, where the updates of one cell would take turns."""
    code = _reduced_code(value, may_be_float)
    if code < FLOAT:
        is_small = -_GREATEST_TERM < int(value) < _GREATEST_TERM
        total = group_sum(int(value) if is_small else 0)
        if not is_small:
            integers[code] = add(integers[code], int(value))
        if is_leader:
            integers[code] = add(integers[code], total)
        return
    is_whole = _reduce_if_whole(integers, value, add, True)
    real = group_sum(floats.dtype.type(-0.0 if is_whole else value.real))
    if is_leader:
        floats[2 * (code - FLOAT)] += real
    if code >= COMPLEX:
        imaginary = group_sum(floats.dtype.type(value.imag))
        if is_leader:
            floats[2 * (code - FLOAT) + 1] += imaginary


def reduce_into(
    integers: Any, floats: Any, value: Any, combine: Any, may_be_float: bool, is_sum: bool
) -> None:
    """Each class has a cell of its own, so those that change tell the result's."""
    code = _reduced_code(value, may_be_float)
    require(code < COMPLEX or is_sum, "complex numbers can only be summed")
    if code < FLOAT:
        integers[code] = combine(integers[code], int(value))
    elif not _reduce_if_whole(integers, value, combine, is_sum):
        floats[2 * (code - FLOAT)] = combine(floats[2 * (code - FLOAT)], value.real)
        if code >= COMPLEX:
            floats[2 * (code - FLOAT) + 1] += value.imag
