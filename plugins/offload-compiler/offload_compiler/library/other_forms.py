"""The rarer ways of calling functions that the front end expands, in terms of the usual ones."""

from typing import Any

import numpy as np

from offload_compiler.library.composed import as_line


def _written(result: Any, out: Any) -> Any:
    return result if out is None else np.positive(result, out)


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None) -> Any:
    raised = a if a_min is None else np.maximum(a, a_min)
    return _written(np.positive(raised) if a_max is None else np.minimum(raised, a_max), out)


def dot(a: Any, b: Any, out: Any) -> Any:
    return _written(np.dot(a, b), out)


def rounded(a: Any, decimals: Any, out: Any) -> Any:
    return _written(np.round(a, decimals), out)


def trace(a: Any, offset: Any) -> Any:
    return np.sum(np.diag(a, offset))


def arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        return np.arange(0, start, step, dtype=dtype)
    return np.arange(start, stop, step, dtype=dtype)


def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return np.full_like(a, fill_value, dtype)


def cumsum(a: Any) -> Any:
    return np.cumsum(as_line(a))


def sort(a: Any) -> Any:
    """Along the last axis."""
    made = np.array(a)
    for index in np.ndindex(made.shape[:-1]):
        made[index].sort()
    return made


def item(a: Any) -> Any:
    if a.size != 1:
        raise ValueError("item() takes an array of one element")
    number = a[(0,) * a.ndim]
    return complex(number) if np.iscomplexobj(number) else number.item()
