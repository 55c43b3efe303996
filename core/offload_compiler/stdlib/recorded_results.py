"""How a region hands its floats to Python under a gradient: as floats, which have derivatives.

`words` are those of `results.py`. `reals` has the same slots, and after them the floats of arrays
and containers, one after another. `gradients/tracing/outputs.py` reads them.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.results import (
    ARRAY,
    COMPLEX,
    CURSOR,
    DICT,
    FLOAT,
    NONE,
    SET,
    TUPLE,
    class_code,
    own_code,
    put_number,
    require,
)

NOT_A_NUMBER = "only numbers can leave this loop"


def put_real(words: Any, reals: Any, at: int, value: Any) -> None:
    if value is None or class_code(value) < FLOAT:
        put_number(words, at, value)
        return
    require(class_code(value) < NONE, NOT_A_NUMBER)
    words[at], words[at + 1] = own_code(value), 0
    if own_code(value) < FLOAT:
        words[at + 1] = np.int64(value.real)
    reals[at + 1] = value.real
    if class_code(value) >= COMPLEX:
        reals[at + 2] = value.imag


def put_reals(words: Any, reals: Any, _: int, value: Any) -> None:
    """Only the floats. Another launch has told how many there are, and what holds them."""
    if value is None or class_code(value) < FLOAT or class_code(value) == SET:
        return
    code, at = class_code(value), words[CURSOR]
    if code < NONE:
        if own_code(value) >= FLOAT:
            reals[at], reals[at + 1] = value.real, value.imag
            words[CURSOR] = at + 2
    elif code == ARRAY:
        require(value.dtype.names is None, "an array of records cannot leave this loop")
        if value.dtype.kind == "f":
            reals[at : at + value.size] = value.ravel()
            words[CURSOR] = at + value.size
        elif value.dtype.kind == "c":
            reals[at : at + value.size] = value.real.ravel()
            reals[at + value.size : at + 2 * value.size] = value.imag.ravel()
            words[CURSOR] = at + 2 * value.size
    elif code == TUPLE:
        __ = tuple(put_reals(words, reals, 0, item) for item in value)  # type: ignore[func-returns-value]
    else:
        for item in value.values() if code == DICT else value:
            put_reals(words, reals, 0, item)
