"""Other libraries' arrays on the host as NumPy's own, where they lose no meaning by that."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError

HostArray = np.ndarray[Any, Any]

_PLAIN = (np.ndarray, np.memmap, np.recarray, object)
# What a subclass may define while its elements, indexing and arithmetic stay NumPy's.
_HARMLESS = frozenset(
    f"__{name}__"
    for name in """
    new init doc module dict weakref class_getitem init_subclass hash dir sizeof repr str format
    array_finalize array_priority copy deepcopy reduce reduce_ex getstate setstate
    """.split()  # noqa: SIM905
)
_WRITEABLE = 0x400
"""NumPy's NPY_ARRAY_WRITEABLE."""


class Table:
    """An array that is built into a kernel or a graph, as it was then."""

    def __init__(self, array: HostArray) -> None:
        self._array, self._shape = array, array.shape
        self._dtype, self._data = copy.deepcopy(array.dtype), array.tobytes()

    @property
    def is_current(self) -> bool:
        array = self._array
        is_alike = array.shape == self._shape and array.dtype == self._dtype
        return is_alike and array.tobytes() == self._data

    def frozen(self) -> HostArray:
        stored = np.frombuffer(self._data, self._dtype).reshape(self._shape)
        return stored.astype(in_native_order(self._dtype), copy=False)


@functools.lru_cache(256)
def _own_rule(kind: type) -> str | None:
    """The first of ndarray's methods that a subclass replaces, the most telling ones first."""
    names = {name for base in kind.__mro__ if base not in _PLAIN for name in vars(base)}
    replaced = {name for name in names - _HARMLESS if hasattr(np.ndarray, name)}
    return min(replaced, key=lambda name: (name != "__getitem__", name), default=None)


def is_plain_array(value: object) -> bool:
    kind: Any = type(value)
    return isinstance(value, np.ndarray) and _own_rule(kind) is None


def as_host_array(value: Any) -> HostArray | None:
    """A NumPy or DLPack array as a NumPy view, or None if `value` is neither."""
    if isinstance(value, np.ndarray):
        check_meaning(value)
        return np.asarray(value)
    if not hasattr(type(value), "__dlpack__"):  # a wrapper with units may pass on the question
        return None
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(
            f"cannot use this {type(value).__name__} on the host ({error}); copy it there first"
        ) from error


def check_meaning(data: object) -> None:
    """Refuses an array, or nested sequences of them, that is more than its stored numbers."""
    if isinstance(data, np.ndarray):
        if not is_plain_array(data):
            raise LaunchError(_refusal(data))
    elif isinstance(data, list | tuple) and _may_hold_arrays(data):
        for item in data:
            check_meaning(item)


def _may_hold_arrays(items: Sequence[object]) -> bool:
    return any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, items)))


def _refusal(array: HostArray) -> str:
    kind: Any = type(array)
    if any(base.__name__ == "MaskedArray" for base in kind.__mro__):
        return "a masked array would lose its mask; pass .filled() or .data"
    if getattr(array, "unit", None) is not None:
        return f"this {kind.__name__} would lose its unit; pass its values in the unit you mean"
    cure = "its columns one by one" if array.dtype.names else "np.asarray() of it"
    return (
        f"a {kind.__name__} has its own {_own_rule(kind)}, which offload would bypass; pass "
        f"{cure}, if plain numbers are what you mean"
    )


def in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The very same dtype, if it is. `isnative` overlooks the fields that are arrays."""
    if dtype.isnative and dtype.names is None:
        return dtype
    return dtype if (native := dtype.newbyteorder("=")) == dtype else native


def is_swapped(value: object) -> bool:
    return isinstance(value, np.ndarray) and in_native_order(value.dtype) is not value.dtype


def is_writeable(array: HostArray) -> bool:
    """To ask `flags.writeable` of what `np.broadcast_arrays` gives is to get a warning."""
    return bool(array.flags.num & _WRITEABLE)
