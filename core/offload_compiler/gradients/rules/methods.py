"""The methods of arrays, numbers and ufuncs, most of which have their function's rule."""

import operator
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.gradients.rules import (
    arithmetic,
    choices,
    gathers,
    indexing,
    lengths,
    operators,
    ordering,
    products,
    reductions,
    scans,
    shapes,
    statistics,
    values,
)
from offload_compiler.gradients.rules.declaring import OWN_METHODS, method, procedure
from offload_compiler.gradients.rules.operands import ARRAYS, SCALARS
from offload_compiler.gradients.rules.registry import METHODS, handler_of, register

__all__ = [  # the rules that methods share
    "arithmetic",
    "choices",
    "gathers",
    "indexing",
    "lengths",
    "operators",
    "ordering",
    "products",
    "reductions",
    "scans",
    "shapes",
    "statistics",
    "values",
]

_LIKE_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max mean min
    nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var
"""


@procedure(method("clip"))
def _clip(a: Any, min: Any = None, max: Any = None, **options: Any) -> Any:
    return np.clip(a, min, max, **options)


@procedure(method("compress"))
def _compress(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return np.compress(condition, a, axis, out)


_HANDLERS = {name: handler_of(getattr(np, name)) for name in _LIKE_FUNCTIONS.split()}
_HANDLERS |= {name: handler_of(function) for name, function in OWN_METHODS.items()}
for _name in ("getitem", "setitem"):
    _HANDLERS[f"__{_name}__"] = handler_of(getattr(operator, _name))

for _kind in (*ARRAYS, *SCALARS):
    METHODS[_kind] = {name: found for name, found in _HANDLERS.items() if hasattr(_kind, name)}
for _kind in (np.ndarray, Array):  # as in np.ndarray.sum(a)
    for _name, _handler in METHODS[_kind].items():
        register(getattr(_kind, _name), _handler)

METHODS[np.ufunc] = {
    name: handler_of(getattr(np.ufunc, name))
    for name in ("accumulate", "at", "outer", "reduce", "reduceat")
}
