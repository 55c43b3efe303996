"""Real memory for a Buffer: its values, or its shadow.

On the host that is always a NumPy array, even for an `Array`. Every copy goes through a level.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from offload.runtime.allocator import Allocation
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.elements import at_hand, fresh, layout_of, region_of, with_layout
from offload.runtime.layout import Layout
from offload.runtime.state import state_of
from offload.runtime.transfer import Region
from offload_compiler.gradients.buffers import (
    ALIGNMENT,
    MOST_VIEWS,
    Buffer,
    Form,
    Ref,
    is_host,
    span_of,
)
from offload_compiler.gradients.levels import NO_KEYWORDS, NOWHERE, PLAIN, Level
from offload_compiler.gradients.primitives import Rule
from offload_compiler.gradients.windows import address_of, window

Shape = tuple[int, ...]


def _zeros(shape: Shape, dtype: np.dtype[Any], remote: Device | None) -> Any:
    return np.zeros(shape, dtype) if remote is None else remote.zeros(shape, dtype)


def _fit(value: Any, shape: Shape | None, kind: Any, remote: Device | None) -> Any:
    """A new array, or with no shape a number. It broadcasts what is smaller, and sums the rest."""
    dtype = np.dtype(kind)
    if isinstance(value, Array) and value.device is not remote:
        value = (
            np.asarray(value) if is_host(value.device) or shape is not None else value.sum().numpy()
        )
    if dtype.kind == "f" and np.iscomplexobj(value):
        value = value.real
    given = np.shape(value)
    if given and given != shape:
        wanted = (1,) * (len(given) - len(shape or ())) + (shape or ())
        pairs = enumerate(zip(given, wanted[len(wanted) - len(given) :], strict=True))
        if axes := tuple(axis for axis, (has, needs) in pairs if needs == 1 != has):
            value = np.sum(value, axes, keepdims=True)
        if len(given) > len(shape or ()):
            value = np.reshape(value, np.shape(value)[len(given) - len(shape or ()) :])
    if shape is None:
        return kind(value[()] if isinstance(value, np.ndarray) else value)
    result = _empty(shape, dtype, remote)
    result[...] = value
    return result


def _same_cotangent(g: Any, wanted: Any, result: Any, *args: Any) -> tuple[Any, Any]:
    return g, g if wanted[1] else None


def _same_tangent(tangents: Any, result: Any, *args: Any) -> Any:
    return tangents[0]


def _sum_of_tangents(tangents: Any, result: Any, first: Any, second: Any) -> Any:
    if tangents[0] is None or tangents[1] is None:
        return tangents[1] if tangents[0] is None else tangents[0]
    return tangents[0] + tangents[1]


def _empty(shape: Shape, dtype: np.dtype[Any], remote: Device | None) -> Any:
    return np.empty(shape, dtype) if remote is None else remote.empty(shape, dtype)


ZEROS, EMPTY = Rule(_zeros), Rule(_empty)
FIT = Rule(_fit, _same_cotangent, _same_tangent, ())
"""Its transpose is a fit too, which the levels give whatever a rule returns."""
ADD = Rule(lambda first, second: first + second, _same_cotangent, _sum_of_tangents, ())


def zeros(level: Level, shape: Shape, dtype: np.dtype[Any], remote: Device | None) -> Any:
    if level is PLAIN:
        return _zeros(shape, dtype, remote)
    return level.apply(ZEROS, (shape, dtype, remote), NO_KEYWORDS, NOWHERE)


def fitted(level: Level, value: Any, shape: Shape | None, dtype: Any, remote: Device | None) -> Any:
    return level.apply(FIT, (value, shape, dtype, remote), NO_KEYWORDS, NOWHERE)


def as_number(level: Level, value: Any, like: Any) -> Any:
    return fitted(level, value, None, type(like), None)


def copied(level: Level, array: Any, on: Any = None) -> Any:
    """Dense, in C's order. One that is on a device may be made later, by the queue `on`."""
    if type(array) is not np.ndarray:
        array = bare(array)
    if level is PLAIN and type(array) is np.ndarray:
        return array.copy()
    if level is PLAIN:
        (result := array.device.empty(array.shape, array.dtype)).copy_from(array, on)
        return result
    return fitted(level, array, array.shape, array.dtype, remote_of(array))


def remote_of(array: Any) -> Device | None:
    return array.device if isinstance(array, Array) and not is_host(array.device) else None


def bare(value: Any) -> Any:
    """What lies on the host, as a plain NumPy array with no work pending."""
    if isinstance(value, Array):
        if (view := at_hand(value)) is not None:
            return view
        return np.asarray(value) if is_host(value.device) else value
    return np.asarray(value) if isinstance(value, np.ndarray | np.void) else value


def may_share(first: Any, second: Any) -> bool:
    """Of two bare arrays."""
    if isinstance(first, Array) and isinstance(second, Array):
        return region_of(first).allocation is region_of(second).allocation
    return type(first) is type(second) and bool(np.may_share_memory(first, second))


def dressed(value: Any, form: Form) -> Any:
    """What `bare` undid."""
    return value if form.device is form.remote else fresh(form.stand_in, value)


class Store:
    """`array` lies at `start` in the buffer, and the memory around it holds the rest.

    It reaches as far as the buffer's span does when it first gives another view.
    """

    __slots__ = ("_bytes", "_low", "_views", "array", "form", "ref", "start")

    def __init__(self, array: Any, ref: Ref) -> None:
        self.array, self.ref, self.start, self.form = array, ref, ref.start, ref.form
        self._bytes: Any = None
        self._low = 0
        self._views: dict[Ref, Any] | None = None

    @classmethod
    def around(cls, array: Any, ref: Ref) -> Store:
        """The program's own memory. It is only read."""
        if (device := ref.form.remote) is None or isinstance(array, Array):
            # A view of its own, since the program may assign to the shape of that one.
            return cls(array if device else _on_host(array).view(), ref)
        owner, form = array, ref.form
        while not isinstance(owner, Allocation):
            owner = owner.base
        offset = address_of(array) - (owner.memory.host_address or 0)
        layout = Layout(form.dtype, form.shape, form.strides, offset)
        return cls(Array(Region(state_of(device), owner, layout)), ref)

    @classmethod
    def of_zeros(cls, level: Level, buffer: Buffer, low: int, high: int) -> Store:
        low -= low % ALIGNMENT
        ref = span_of(buffer, low, high + -high % ALIGNMENT)
        return cls(zeros(level, ref.form.shape, ref.form.dtype, buffer.remote), ref)

    @classmethod
    def for_view(cls, level: Level, ref: Ref) -> Store:
        """Zeros, for all that has been seen of the buffer."""
        if ref.is_whole:
            return cls(zeros(level, ref.form.shape, ref.form.dtype, ref.form.remote), ref)
        return cls.of_zeros(level, ref.buffer, ref.buffer.low, ref.buffer.high)

    def view(self, ref: Ref) -> Any:
        if ref.form is self.form and ref.start == self.start:
            return self.array
        if self._views is None:
            self._views = {}
        if (view := self._views.get(ref)) is None:
            view = self._new_view(ref)
            if len(self._views) < MOST_VIEWS:
                self._views[ref] = view
        return view

    def _new_view(self, ref: Ref) -> Any:
        form = ref.form
        if form.remote is not None:
            offset = layout_of(self.array).offset + ref.start - self.start
            layout = Layout(form.dtype, form.shape, form.strides, offset)
            return with_layout(self.array, layout, locks=False)
        if self._bytes is None:
            self._open(ref.buffer)
        return np.ndarray(form.shape, form.dtype, self._bytes, ref.start - self._low, form.strides)

    def afresh(self) -> Store:
        """For a buffer whose span may yet grow."""
        return Store(self.array, self.ref)

    def copy(self, level: Level) -> Store:
        own, buffer = self.ref, self.ref.buffer
        if own.is_whole and self.start == buffer.low:
            return Store(copied(level, self.array), own)
        result = Store.of_zeros(level, buffer, buffer.low, buffer.high)
        move(level, result, self, span_of(buffer, buffer.low, buffer.high))
        return result

    def _open(self, buffer: Buffer) -> None:
        start, form = self.start, self.form
        if form.is_dense and start <= buffer.low and buffer.high <= start + form.nbytes:
            self._bytes, self._low = self.array, start
        else:
            self._low = low = min(buffer.low, start + form.low)
            high = max(buffer.high, start + form.high)
            self._bytes = window(self.array, low - start, high - start)


def _on_host(array: Any) -> Any:
    view = at_hand(array) if isinstance(array, Array) else None
    return np.asarray(array) if view is None else view


def move(level: Level, target: Store, source: Store, span: Ref) -> None:
    level.set_item(target.view(span), ..., viewed_to_copy(level, source, span), NOWHERE)


def viewed_to_copy(level: Level, store: Store, span: Ref) -> Any:
    """As bytes, a copy would lose the derivatives that outer levels have for it."""
    array = store.view(span)
    if span.buffer.floats and not span.form.floats and level.holds_active(array):
        raise NOWHERE.error(
            "a derivative of a derivative cannot save records that are packed, or that mix "
            "floats of several sizes",
            "keep each field in an array of its own",
        )
    return array
