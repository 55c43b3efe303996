"""Where an array's elements lie in its memory, and the views that indexing makes of them."""

import functools
import math
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from offload.errors import LaunchError, OutOfMemoryError, ViewError
from offload.runtime.host_arrays import in_native_order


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

    def view(self, key: object) -> "Layout":
        """NumPy's basic indexing."""
        parts = list(key) if isinstance(key, tuple) else [key]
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
            elif isinstance(part, int | np.integer) and not isinstance(part, bool):
                if not -extent <= part < extent:
                    raise ViewError(f"index {part} is out of bounds for shape {self.shape}")
                offset += stride * (int(part) % extent)
            else:
                raise ViewError(
                    f"an Array takes integers and slices, not {type(part).__name__}; "
                    "index the result of .numpy() instead"
                )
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
