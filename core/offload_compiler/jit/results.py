"""Takes what a region leaves behind: its variables, and the results of its reductions."""

import ast
import ctypes
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from offload.launch.arguments import MOST_AXES
from offload.launch.signature import contents, field_names
from offload.runtime.host_arrays import HostArray
from offload_compiler.stdlib.results import (
    ARRAY,
    AS_FLOAT,
    CALLBACK,
    CLASSES,
    COMPLEX,
    CURSOR,
    FLOAT,
    HEADER,
    INPUT,
    NONE,
    SLOT,
    TUPLE,
    UINT64,
    WITHIN_AN_INPUT,
)

KEPT: Any = object()
"""For a variable that the region did not assign."""
_STREAMED_SLOTS = 1024
_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_char_p, *[ctypes.c_int64] * (3 + 2 * MOST_AXES)
)


class _Handed(NamedTuple):
    """An array that a kernel has shown."""

    block: int
    seen: HostArray
    """Where it lay. Unless that is in an input, the memory may be gone."""
    copy: HostArray | None
    """None if it lies in an input."""


class Outbox:
    """The words of one launch at a time."""

    def __init__(self, count: int) -> None:
        self._first = HEADER + SLOT * count
        self._slots = range(HEADER, self._first, SLOT)
        self.words = np.zeros(self._first + SLOT * _STREAMED_SLOTS, np.int64)
        self.front = self.words[: self._first]
        """All that numbers need."""
        self.integers: Any = self.words.data
        self.reals = self.words.view(np.float64)
        self.floats: Any = self.reals.data
        self._callback = _Callback(self._receive)
        self.words[CALLBACK] = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self.words[CURSOR] = self._first
        self._streamed: list[HostArray] = []
        self._arrays: list[_Handed] = []
        self.given: Sequence[Any] = ()
        """The launch's arguments. An array that comes back may be one of them, or a view."""
        self._failure: BaseException | None = None

    def take_numbers(self) -> list[Any]:
        """As `take`, where the stream is unused or was cut short."""
        for at in self._slots:
            if self.integers[at] == TUPLE:
                self.integers[at] = 0
        return self.take()

    def take(self) -> list[Any]:
        """The number of the exit, and the variables. It is then ready for another launch."""
        integers, taken, stream = self.integers, [self.integers[0]], None
        for at in self._slots:
            code, integers[at] = integers[at], 0
            if FLOAT <= code < COMPLEX:
                taken.append(CLASSES[code](self.floats[at + 1]))
            elif code <= NONE or code >= AS_FLOAT:
                taken.append(_number(code, integers, self.floats, at))
            elif code == INPUT:
                taken.append(self.given[integers[at + 1] - 1])
            else:
                stream = stream or self._stream()
                taken.append(next(stream))
        integers[0], self.given = 0, ()
        return taken

    def _receive(self, dtype: bytes | None, block: int, offset: int, rank: int, *axes: int) -> int:
        try:
            if dtype is None:
                self._flush()
                return 0
            described = np.lib.format.descr_to_dtype(ast.literal_eval(dtype.decode()))
            seen = memory_at(
                block + offset, described, axes[:rank], axes[MOST_AXES : MOST_AXES + rank]
            )
            if (view := _view_among(_arrays_in(self.given), seen)) is not None:
                self._arrays.append(_Handed(0, view, None))
            else:
                self._arrays.append(_Handed(block, seen, seen.copy(order="K")))
        except BaseException as error:  # it cannot pass through the kernel
            self._failure = self._failure or error
            self.words[CURSOR] = self._first
        return 0

    def _flush(self) -> None:
        self._streamed.append(self.words[self._first : self.words[CURSOR]].copy())
        self.words[CURSOR] = self._first

    def _stream(self) -> Iterator[Any]:
        if self._failure is not None:
            raise self._failure
        self._flush()
        words, arrays = np.concatenate(self._streamed), iter(_sharing_as_before(self._arrays))
        self._streamed, self._arrays = [], []
        integers, floats = words.tolist(), words.view(np.float64).data
        slots, objects = iter(range(0, len(words), SLOT)), dict[object, Any]()

        def array(identity: int) -> Any:
            place, found = next(arrays)
            if identity > 0:
                return self.given[identity - 1]
            if identity == WITHIN_AN_INPUT:
                return next((a for a in _arrays_in(self.given) if _place(a) == place), found)
            return objects.setdefault((identity, place), found)

        def item() -> Any:
            code = integers[at := next(slots)]
            if code <= NONE or code >= AS_FLOAT:
                return _number(code, integers, floats, at)
            if code == ARRAY:
                return array(integers[at + 1])
            made = CLASSES[code]([item() for _ in range(integers[at + 1])])
            return objects.setdefault((integers[at + 2], code), made) if integers[at + 2] else made

        return (item() for _ in integers)


def _number(code: int, integers: Any, floats: Any, at: int) -> Any:
    if code == 0 or code == NONE:
        return None if code else KEPT
    kind: Any = CLASSES[code % AS_FLOAT]
    if code < FLOAT:
        return kind(integers[at + 1] % (1 << 64) if code == UINT64 else integers[at + 1])
    return kind(
        complex(floats[at + 1], floats[at + 2]) if COMPLEX <= code < NONE else floats[at + 1]
    )


class _Memory:
    def __init__(self, interface: dict[str, Any], owner: object = None) -> None:
        self.__array_interface__, self.owner = interface, owner


def memory_at(address: int, dtype: Any, shape: Sequence[int], strides: Sequence[int]) -> HostArray:
    if 0 in shape:
        return np.empty(shape, dtype)
    facts = {"version": 3, "data": (address, False), "shape": shape, "strides": strides}
    raw = np.asarray(_Memory(facts | {"typestr": f"V{dtype.itemsize}"}))
    view: HostArray = raw.view(dtype)
    return view


def _arrays_in(values: Sequence[Any]) -> Iterator[HostArray]:
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, tuple) or field_names(type(value)):
            yield from _arrays_in(contents(value))


def _place(array: HostArray) -> object:
    strides = tuple(s * (n > 1) for n, s in zip(array.shape, array.strides, strict=True))
    return array.__array_interface__["data"][0], array.shape, strides, array.dtype


def _view_among(arrays: Iterator[HostArray], seen: HostArray) -> HostArray | None:
    """A view of one of them, if that is where `seen` lies."""
    low, high = byte_bounds(seen)
    holders = [a for a in arrays if byte_bounds(a)[0] <= low and high <= byte_bounds(a)[1]]
    if same := [array for array in holders if _place(array) == _place(seen)]:
        return same[0].view()
    return view_of(holders[0], seen.ctypes.data, seen) if holders else None


def view_of(owner: HostArray, address: int, like: Any) -> HostArray:
    """With the shape, the strides and the dtype of `like`, in the memory of `owner`."""
    flat = owner
    while not flat.flags.forc and isinstance(flat.base, np.ndarray):
        flat = flat.base
    if flat.flags.forc:
        offset, buffer = address - flat.ctypes.data, flat.ravel(order="K").view(np.uint8)
        view: HostArray = np.ndarray(like.shape, like.dtype, buffer, offset, like.strides)
    else:
        facts = memory_at(address, like.dtype, like.shape, like.strides).__array_interface__
        view = np.asarray(_Memory(facts, owner)).view(like.dtype)
    view.flags.writeable &= owner.flags.writeable
    return view


def _sharing_as_before(arrays: Sequence[_Handed]) -> list[tuple[object, HostArray]]:
    """Where each lay, and its copy. Those of one block become views of one again."""
    found = [seen if copy is None else copy for _, seen, copy in arrays]
    blocks: dict[int, list[int]] = {}
    for number, (block, seen, copy) in enumerate(arrays):
        if copy is not None and seen.size:
            blocks.setdefault(block, []).append(number)
    for members in (each for each in blocks.values() if each[1:]):
        lows, highs = zip(*(byte_bounds(arrays[number].seen) for number in members), strict=True)
        whole = np.empty(max(highs) - min(lows), np.uint8)
        for number in members:
            seen = arrays[number].seen
            view = view_of(whole, whole.ctypes.data + seen.ctypes.data - min(lows), seen)
            view[...] = found[number]
            found[number] = view
    return [(_place(each.seen), array) for each, array in zip(arrays, found, strict=True)]


class Reduction(NamedTuple):
    combine: Callable[[Any, Any], Any]
    identity: int | None
    """What a work-item starts from. None for the variable's own value."""
    first_integer: int
    first_float: float
    in_cells: Callable[[Any, Any], Any] | None = None
    """What serves for `combine` in a cell, which never holds a nan."""


_NARROW = (np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32)
_LEAST, _GREATEST = -(1 << 63), (1 << 63) - 1
REDUCTIONS = {
    "sum": Reduction(operator.add, 0, 0, -0.0),
    "product": Reduction(operator.mul, 1, 1, 1.0),
    "or": Reduction(operator.or_, 0, 0, 0.0),
    "xor": Reduction(operator.xor, 0, 0, 0.0),
    "and": Reduction(operator.and_, None, -1, 0.0),
    "max": Reduction(max, None, _LEAST, -math.inf),
    "min": Reduction(min, None, _GREATEST, math.inf),
    "fmax": Reduction(np.fmax, None, _LEAST, -math.inf, max),
    "fmin": Reduction(np.fmin, None, _GREATEST, math.inf, min),
    "maximum": Reduction(np.maximum, None, _LEAST, -math.inf),
    "minimum": Reduction(np.minimum, None, _GREATEST, math.inf),
}


class Cells:
    """Where the work-items of one launch at a time reduce a variable."""

    def __init__(self, reduction: Reduction, float_type: type, *, wraps: bool) -> None:
        self._combine, self._wraps = reduction.combine, wraps
        self.integers = np.full(FLOAT, reduction.first_integer, np.int64)
        self.floats: HostArray = np.full(2 * (NONE - FLOAT), reduction.first_float, float_type)
        self._blanks = self.integers.tobytes(), self.floats.tobytes()
        self._first = reduction.first_integer, reduction.first_float
        self._usual: tuple[Any, int, Any, Any] = (self.integers.data, 0, self._first[0], int)
        """The cell that changed last, with what it starts from and its class."""

    def take(self, before: Any) -> Any:
        """The variable's new value. They are then ready for another launch."""
        cells, at, first, kind = self._usual
        if (value := cells[at]) != first:
            before, cells[at] = self._combine(before, kind(value)), first
        floats, integers, (first_integer, first_float) = self.floats, self.integers, self._first
        if integers.tobytes() != self._blanks[0]:
            for code in np.flatnonzero(integers != first_integer).tolist():
                value, integers[code] = int(integers[code]), first_integer
                if (kind := CLASSES[code]) in _NARROW:
                    before = self._with_narrow(before, kind, value)
                else:
                    self._usual = integers.data, code, first_integer, kind
                    before = self._combine(before, kind(value))
        if floats.tobytes() != self._blanks[1]:
            bits = f"i{floats.itemsize}"
            at = int(np.argmax(floats.view(bits) != np.frombuffer(self._blanks[1], bits))) & ~1
            if (code := FLOAT + at // 2) < COMPLEX:
                self._usual = floats.data, at, first_float, CLASSES[code]
            value = floats[at] if code < COMPLEX else complex(floats[at], floats[at + 1])
            floats.fill(first_float)
            before = self._combine(before, CLASSES[code](value))
        return before

    def _with_narrow(self, before: Any, kind: Any, value: int) -> Any:
        """The terms alone may leave the type's range, as unsigned ones do that are subtracted."""
        with np.errstate(over="ignore"):
            result = self._combine(before, np.int64(value).astype(kind))
        is_checked = issubclass(kind, np.signedinteger) and not self._wraps
        if is_checked and result != (exact := self._combine(np.array(before).item(), value)):
            raise OverflowError(
                f"a reduction comes to {exact}, which {kind.__name__} cannot hold; start it from "
                'np.int64(0), or give ol.jit overflow="wrap"'
            )
        return result
