"""Where an array's elements lie in its memory, and the views that indexing makes of them."""

import functools
import math
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from offload.errors import LaunchError, OutOfMemoryError, ViewError, did_you_mean
from offload.runtime.host_arrays import in_native_order

BASIC_INDICES = frozenset([int, slice, type(None), type(...), np.int64, np.int32])
"""The commonest types of them."""


def is_basic(key: object) -> bool:
    """Whether an index is made of those that select a view."""
    parts = key if isinstance(key, tuple) else (key,)
    return BASIC_INDICES.issuperset(map(type, parts)) or all(
        type(part) in BASIC_INDICES or _is_integer(part) for part in parts
    )


def _is_integer(part: object) -> bool:
    is_array = hasattr(part, "__len__")
    return hasattr(part, "__index__") and not is_array and not isinstance(part, bool | np.bool_)


class Layout(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Layout":
        if len(shape) == 1:
            return cls(dtype, shape, (dtype.itemsize,))
        strides = (dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(dtype, shape, tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        return self._dense_tail()[0] == 0

    @property
    def repeats(self) -> bool:
        """Whether it is broadcast, so that several indices lead to one element."""
        pairs = zip(self.shape, self.strides, strict=True)
        return 0 in self.strides and self.size > 0 and any(n > 1 and not s for n, s in pairs)

    def span(self) -> tuple[int, int]:
        """The offsets of the first byte, and of the one after the last. Not for empty layouts."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return (
            self.offset + sum(min(reach, 0) for reach in reaches),
            self.offset + sum(max(reach, 0) for reach in reaches) + self.dtype.itemsize,
        )

    def rows(self) -> Iterator[tuple[int, int, int, int]]:
        """The elements in order, as evenly spaced runs: their offset, pitch, size and number."""
        outer, size = self._dense_tail()
        pitch, count = (self.strides[outer - 1], self.shape[outer - 1]) if outer else (size, 1)
        for index in np.ndindex(self.shape[: max(outer - 1, 0)]):
            yield self.offset + sum(map(operator.mul, index, self.strides)), pitch, size, count

    def _dense_tail(self) -> tuple[int, int]:
        """The first of the trailing axes that are dense together, and their size in bytes."""
        axis, size = len(self.shape), self.dtype.itemsize
        while axis and (self.shape[axis - 1] == 1 or self.strides[axis - 1] == size):
            axis -= 1
            size *= self.shape[axis]
        return axis, size

    def fields(self, key: str | list[str]) -> "Layout":
        """Of records: one field, or records of several."""
        known: Any = self.dtype.fields or {}
        for name in [key] if isinstance(key, str) else key:
            if name not in known:
                raise LaunchError(f"no field of name {name}; {did_you_mean(name, known)}")
        if not isinstance(key, str):
            return self._replace(dtype=self.dtype[key])
        field, start = known[key][:2]
        dtype, shape, strides, _ = Layout.dense(field.shape, field.base)
        return Layout(dtype, self.shape + shape, self.strides + strides, self.offset + start)

    def retyped(self, dtype: np.dtype[Any]) -> "Layout":
        old, new = self.dtype.itemsize, dtype.itemsize
        if old == new:
            return self._replace(dtype=dtype)
        is_packed = self.shape and (self.strides[-1] == old or self.shape[-1] == 1 or not self.size)
        if not is_packed or self.shape[-1] * old % new:
            raise LaunchError(
                f"to view {self.dtype} as {dtype}, the last axis must be contiguous and hold whole "
                f"elements; the shape is {self.shape}, and the strides are {self.strides}"
            )
        shape = (*self.shape[:-1], self.shape[-1] * old // new)
        return Layout(dtype, shape, (*self.strides[:-1], new), self.offset)

    def view(self, key: object) -> "Layout":
        """NumPy's basic indexing."""
        parts: list[Any] = list(key) if isinstance(key, tuple) else [key]
        spare = len(self.shape) - sum(part is not None and part is not ... for part in parts)
        ellipses = [place for place, part in enumerate(parts) if part is ...]
        if spare < 0 or len(ellipses) > 1:
            raise ViewError(f"too many indices for an array of shape {self.shape}")
        place = ellipses[0] if ellipses else len(parts)
        parts[place : place + 1] = [slice(None)] * spare

        axes, kept, offset = zip(self.shape, self.strides, strict=True), [], self.offset
        for part in parts:
            if part is None:
                kept.append((1, 0))
                continue
            extent, stride = next(axes)
            if isinstance(part, slice):
                try:
                    chosen = range(extent)[part]
                except (TypeError, ValueError):
                    raise ViewError(
                        f"a slice takes integers, and a step other than 0; not {part}"
                    ) from None
                kept.append((len(chosen), stride * chosen.step if len(chosen) > 1 else stride))
                offset += stride * chosen.start if chosen else 0
            elif -extent <= (index := operator.index(part)) < extent:
                offset += stride * (index % extent)
            else:
                raise ViewError(f"index {index} is out of bounds for shape {self.shape}")
        return Layout(self.dtype, tuple(n for n, _ in kept), tuple(s for _, s in kept), offset)


@functools.lru_cache(1024, typed=True)
def _dense(shape: Any, dtype: Any) -> tuple[Layout, int]:
    layout = Layout.dense(as_shape(shape, "an array's shape"), as_dtype(dtype))
    if layout.nbytes > sys.maxsize // 2:
        raise OutOfMemoryError(f"no device can hold {layout.dtype} {layout.shape}")
    return layout, layout.nbytes


def dense_layout(shape: Any, dtype: Any) -> tuple[Layout, int]:
    """From what a user gave, with its size in bytes."""
    try:
        if (found := _dense(shape, dtype))[0].dtype.names is None:  # fields can be renamed
            return found
    except TypeError:  # a list is no key
        pass
    return _dense.__wrapped__(shape, dtype)


def as_shape(value: object, what: str) -> tuple[int, ...]:
    """An int or several, as a tuple of Python ints."""
    if type(value) is int and value >= 0:
        return (value,)
    if type(value) is tuple and all(type(item) is int and item >= 0 for item in value):
        return value
    try:
        items: Any = value if isinstance(value, Iterable) and np.ndim(value) else (value,)  # type: ignore[arg-type]
        if any(isinstance(item, bool) for item in items):
            raise TypeError
        shape = tuple(map(operator.index, items))
    except (TypeError, ValueError):
        raise LaunchError(f"{what} must be an int or a tuple of ints, not {value!r}") from None
    if any(extent < 0 for extent in shape):
        raise LaunchError(f"{what} cannot be negative: {value!r}")
    return shape


def as_dtype(value: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise LaunchError(f"{value!r} is not a dtype; give one such as np.float32") from None
    if dtype.hasobject or dtype.kind not in "biufcMmV" or dtype.subdtype or not dtype.itemsize:
        raise LaunchError(f"a device cannot hold dtype {dtype}; convert the data to numbers")
    return in_native_order(dtype)
