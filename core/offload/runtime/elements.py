"""What an Array is made of: a Region, and on the host a NumPy view of it too.

A small operation on the host is NumPy's own, on those views. Its result has only the view, and gets
a Region when a launch, a copy or another view first needs one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from offload.backend import Memory
from offload.errors import LaunchError
from offload.runtime.allocator import Allocation
from offload.runtime.host_arrays import HostArray, is_writeable
from offload.runtime.layout import Layout
from offload.runtime.submit import capturing, recording_queue
from offload.runtime.timeline import Timeline
from offload.runtime.transfer import Region, address_of, model_of

if TYPE_CHECKING:  # only to name what users hold
    from offload.runtime.device import Device

REGION = "_region"
"""The attribute that native code reads in place of calling `region_of`."""
FEW = 1 << 18
"""Up to so many elements, NumPy is done on the host before a launch would repay its planning."""
needs_kernel: Callable[[HostArray], bool] | None = None
"""A tool's test for the views that NumPy is not to compute on, however few their elements."""

E = TypeVar("E", bound="Elements")
_new = object.__new__


class _RegionOfView:
    """Makes `_region` at its first use. Of two threads that come together, both get the first's."""

    def __get__(self, array: Elements, kind: type) -> Region:
        if array is None:
            return self
        view: Any = array._view
        address = address_of(view)
        allocation = array._allocation or array._state.use().allocator.adopt(Memory(view, address))
        offset = address - (allocation.memory.host_address or 0)
        layout = Layout(view.dtype, view.shape, view.strides, offset)
        region: Region = vars(array).setdefault(REGION, Region(array._state, allocation, layout))
        array._allocation = region.allocation
        return region


class Elements:
    __slots__ = ("__dict__", "__weakref__", "_allocation", "_state", "_view")

    _region = _RegionOfView()
    _is_locked = False
    """Whether NumPy would make this view read-only. A `_view` has a flag of its own for that."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._state = region[0]
        self._allocation: Allocation | None = region[1]
        self._view: HostArray | None = None

    @property
    def device(self) -> Device:
        return self._state.public  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._region.layout.dtype if self._view is None else self._view.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._region.layout.shape if self._view is None else self._view.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self._region.layout.strides if self._view is None else self._view.strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._region.layout.size if self._view is None else self._view.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


def summary(array: Elements) -> str:
    """For messages. Unlike its `repr`, it reads no element."""
    return f"<Array {array.dtype} {array.shape} on {array._state.term}>"


def region_held(array: Elements) -> Region | None:
    """None for one that another thread is still making."""
    is_made = REGION in vars(array) or getattr(array, "_view", None) is not None
    return array._region if is_made else None


def region_of(array: Elements, timeline: Timeline | None = None) -> Region:
    """Its elements, for work on that queue or, with None, on the host."""
    array._state.check(array)
    region = array._region
    if region.allocation.earlier is not None:
        region.allocation.claim(None if timeline is None or timeline.own_capture() else timeline)
    return region


def layout_of(array: Elements) -> Layout:
    return array._region.layout


def is_read_only(array: Elements) -> bool:
    return array._region.allocation.memory.read_only


def is_locked(array: Elements) -> bool:
    return array._is_locked if array._view is None else not is_writeable(array._view)


def check_unlocked(array: Elements) -> None:
    if is_locked(array):
        raise LaunchError(
            "the destination is read-only, as a broadcast or a diagonal is; write to a copy"
        )


def check_writable(array: Elements) -> None:
    """Another library's array may be broadcast too."""
    check_unlocked(array)
    if layout_of(array).repeats:
        raise LaunchError("the destination is read-only, since it is broadcast; write to a copy")


def is_same_view(array: Elements, other: object) -> bool:
    return isinstance(other, Elements) and array._region == other._region


def with_layout(array: E, layout: Layout, *, locks: bool | None = None) -> E:
    """Another view of its memory. By default it is locked if this one is."""
    array._state.check(array)
    other = type(array)(Region(array._state, array._region.allocation, layout))
    if is_locked(array) if locks is None else locks:
        other._is_locked = True
    return other


def host_view(array: Elements) -> HostArray | None:
    """On the host's own devices. Work may be pending on it."""
    state = array._state
    if state.session.closed:
        state.check(array)
    if array._view is None and state.context.shares_host_memory:
        # A block that was freed under queued work may yet be exchanged, as its first use decides.
        if (earlier := array._region.allocation.earlier) is not None and any(
            ticket > timeline.completed for timeline, ticket in earlier.items()
        ):
            return None
        view = region_of(array).host_view()
        if view is not None and (array._is_locked or layout_of(array).repeats):
            view.flags.writeable = False
        array._view = view
    return array._view


def at_hand(array: Elements, write: bool = False) -> HostArray | None:
    """Its view, with no work pending, if NumPy is to compute on it now."""
    view, state = array._view, array._state
    if view is None and state.context.shares_host_memory and array.size <= FEW:
        region_of(array)
        view = host_view(array)
    if view is None or view.size > FEW or state.session.closed:
        return None
    if capturing and recording_queue(state) is not None:
        return None
    allocation = array._allocation
    if allocation is not None and (allocation.writes or (write and allocation.reads)):
        allocation.await_access(write)
        for notes in (allocation.writes, allocation.reads):
            for timeline in list(notes):
                timeline.forget_if_spent(notes)
    return None if needs_kernel and allocation and needs_kernel(view) else view


def fresh(like: E, result: Any) -> E:
    """From a NumPy scalar, or from a NumPy array that nothing else holds or views."""
    array = _new(type(like))
    array._state, array._allocation = like._state, None
    array._view = result if type(result) is np.ndarray else np.array(result)
    return array


def sharing(whole: E, part: HostArray) -> E:
    """From a view of its view."""
    array = _new(type(whole))
    array._state, array._view = whole._state, part
    array._allocation = whole._allocation or whole._region.allocation
    return array


def view_by(array: E, change: Callable[[Any], Any]) -> Any:
    """The view, or the list of them, that `change` makes of a NumPy array without reading it."""
    if (view := host_view(array)) is None:
        dtype, _, _, offset = layout = layout_of(array)
        origin = address_of(model := model_of(layout)) - offset

    def as_ours(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return type(part)(map(as_ours, part))
        if type(part) is not np.ndarray:  # NumPy gives the element of an array with no axes
            return array
        if view is not None:
            return sharing(array, part)
        start = address_of(part) - origin if part.size else offset
        found = Layout(dtype, part.shape, part.strides, start)
        return with_layout(array, found, locks=is_locked(array) or not is_writeable(part))

    return as_ours(change(model if view is None else view))


def operand_at_hand(like: Elements, value: Any) -> Any:
    """`value` for NumPy to use beside `like`, or None if the operation needs more thought."""
    kind = type(value)
    if kind in _NUMBERS:
        return value
    if kind is type(like):
        return at_hand(value) if value._state is like._state else None
    return value if kind is np.ndarray and value.dtype.kind in "biufc" else None


_NUMBERS = frozenset([bool, int, float, complex, *(np.dtype(c).type for c in "?bBhHiIlLqQefdFD")])
