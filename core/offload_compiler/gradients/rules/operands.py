"""From a call's arguments, which may be nested lists, to the numbers and arrays of a primitive."""

import enum
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload.runtime.state import Placed
from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.registry import Caller, Level

SCALARS: tuple[type, ...] = (
    float,
    complex,
    int,
    bool,
    *dict.fromkeys(np.dtype(c).type for c in "?bBhHiIlLqQefdgFDG"),
)
ARRAYS: tuple[type, ...] = (np.ndarray, np.memmap, np.recarray, Array)
READY = frozenset([*SCALARS, Array, type(None)])
"""The types that need no second look."""

_NUMBERS = (float, complex, int, np.generic)
_INERT = (type(None), type(...), str, range, type, np.dtype, np.ufunc, enum.Enum, Placed)


class _Slot:
    """Where a leaf stood."""


def is_leaf(value: Any) -> bool:
    if type(value) in ARRAYS:
        return not value.dtype.hasobject
    return isinstance(value, _NUMBERS)


def _foreign(value: Any) -> NoRule:
    what = "an array of objects" if type(value) in ARRAYS else f"a {type(value).__name__}"
    return NoRule(f"gradients do not pass through {what}", "convert it to an array of numbers")


def flattened(value: Any, leaves: list[Any]) -> Any:
    """Its form, with its floats and arrays moved to `leaves`."""
    if type(value) is int or isinstance(value, _INERT):
        return value
    if type(value) is slice:
        return slice(*flattened((value.start, value.stop, value.step), leaves))
    if is_leaf(value):
        leaves.append(value)
        return _Slot
    if isinstance(value, list | tuple):
        items = [flattened(item, leaves) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if type(value) is dict:
        return {key: flattened(item, leaves) for key, item in value.items()}
    raise _foreign(value)


def rebuilt(form: Any, leaves: Iterator[Any]) -> Any:
    if form is _Slot:
        return next(leaves)
    if type(form) in (list, tuple):
        return type(form)([rebuilt(item, leaves) for item in form])
    if type(form) is slice:
        return slice(*rebuilt((form.start, form.stop, form.step), leaves))
    if type(form) is dict:
        return {key: rebuilt(item, leaves) for key, item in form.items()}
    return form


def holds_active(level: Level, value: Any) -> bool:
    leaves: list[Any] = []
    flattened(value, leaves)
    return any(map(level.is_active, leaves))


def operand(level: Level, site: Caller, value: Any) -> Any:
    """A number, an array or None."""
    if type(value) in READY or is_leaf(value):
        return value
    if isinstance(value, list | tuple | range):
        return assembled(level, site, value)
    raise _foreign(value)


def operands(level: Level, site: Caller, values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([v if type(v) in READY else operand(level, site, v) for v in values])


def assembled(level: Level, site: Caller, nested: Any, dtype: Any = None) -> Any:
    """`np.array` of nested lists."""
    leaves: list[Any] = []
    form = flattened(nested, leaves)
    if not any(map(level.is_active, leaves)):
        return np.array(nested, dtype)
    array = level.apply(_ASSEMBLY, tuple(leaves), {"form": _Form(form), "dtype": dtype}, site)
    return of_numbers(array)


def of_numbers(result: Any) -> Any:
    """A cast to text, to bytes or to objects would lose the gradient in silence."""
    is_numpys = type(result) is np.ndarray or isinstance(result, np.flexible)
    if is_numpys and result.dtype.kind in "OSUTV" and result.dtype.names is None:
        raise NoRule(f"gradients do not pass through {result.dtype}", "keep them as floats")
    return result


class _Form:
    """Hides a form from the tape, which would search it for arrays."""

    def __init__(self, nested: Any) -> None:
        self.nested = nested


def _assemble(*leaves: Any, form: _Form, dtype: Any) -> Any:
    return np.array(rebuilt(form.nested, iter(leaves)), dtype)


def _parts(g: Any, nested: Any) -> list[Any]:
    if nested is _Slot:
        return [g]
    if type(nested) not in (list, tuple):
        return []
    keys = range(len(nested)) if g.shape else g.dtype.names
    return [part for key, item in zip(keys, nested, strict=True) for part in _parts(g[key], item)]


def _of_assembly(g: Any, wanted: Wanted, result: Any, *leaves: Any, form: _Form, dtype: Any) -> Any:
    return tuple(_parts(g, form.nested))


def _assembled_tangent(tangents: Any, result: Any, *leaves: Any, form: _Form, dtype: Any) -> Any:
    given = iter(tangents)

    def filled(nested: Any) -> Any:
        if type(nested) in (list, tuple):
            return type(nested)([filled(item) for item in nested])
        leaf, tangent = (next(remaining), next(given)) if nested is _Slot else (nested, None)
        return np.zeros(np.shape(leaf)) if tangent is None else tangent

    remaining = iter(leaves)
    return np.array(filled(form.nested), result.dtype)


_ASSEMBLY = Rule(_assemble, _of_assembly, _assembled_tangent, needs=())
