"""Chooses where a call runs. Inside it NumPy's arrays stand in for Arrays, as their shadows."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from offload.launch.signature import contents, field_names
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.elements import (
    fresh,
    host_view,
    is_locked,
    layout_of,
    region_of,
    sharing,
    with_layout,
)
from offload.runtime.host_arrays import HostArray
from offload.runtime.layout import Layout
from offload.runtime.places import Place as Where
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device
from offload.runtime.state import state_of
from offload.runtime.transfer import address_of
from offload_compiler.algorithms.partners import hook
from offload_compiler.api import forms
from offload_compiler.jit.inputs import Run, Values
from offload_compiler.jit.mirrors import bytes_of
from offload_compiler.jit.places import Place
from offload_compiler.jit.residency import Residency, with_arrays_changed

Work = Callable[[Place, Values, dict[str, Any]], Any]

PLAIN_CLASSES: set[type] = {np.ndarray, int, float}
"""Those that are known to hold no Array."""
_MOST_PLAIN_CLASSES = 256
_per_thread = threading.local()


def host_for(on: Where) -> Place | None:
    """The place of a call that has no Array arguments, if it is the host."""
    is_host = state_of(device := device_of(on)).context.shares_host_memory
    return _host_place(device) if is_host and not isinstance(on, Queue) else None


def device_of(on: Where) -> Device:
    return on.device if isinstance(on, Queue) else on if isinstance(on, Device) else find_device(on)


_host_place = functools.lru_cache(16)(Place)


def _queue_on(device: Device) -> Queue:
    if getattr(queue := getattr(_per_thread, "queue", None), "device", None) is not device:
        queue = _per_thread.queue = device.queue()
    return queue  # type: ignore[return-value]


def arrays_in(values: Iterable[Any], kind: Any = Array) -> Iterator[Any]:
    """Also within tuples and records."""
    for value in values:
        if type(value) is kind:
            yield value
        elif (own := type(value)) in PLAIN_CLASSES:
            continue
        elif own is dict:
            yield from arrays_in((v for v in value.values() if type(v) is not dict), kind)
        elif isinstance(value, tuple) or field_names(own) is not None:
            yield from arrays_in(contents(value), kind)
        elif own is not Array and len(PLAIN_CLASSES) < _MOST_PLAIN_CLASSES and not _taker(own):
            PLAIN_CLASSES.add(own)


def framework_of(values: Iterable[Any]) -> Any:
    """What takes over the call, if an argument is or holds a framework's array."""
    for value in values:
        if type(value) in (list, dict) or isinstance(value, tuple) or field_names(type(value)):
            items = forms.items_of(value)
            found = framework_of(items[:1] if type(value) is list else items)
        else:
            found = type(value) not in PLAIN_CLASSES and _taker(type(value))
        if found:
            return found
    return None


def _taker(kind: Any) -> Any:
    return hook(kind, "call")


def with_arrays(run: Run) -> Run:
    """For a region that meets Arrays which were no arguments, such as an object's attributes."""

    def shadowed(place: Place, values: Values) -> list[Any] | None:
        place.release()
        on = place.device if place.keeps_arrays else None
        return call_at(on, lambda inner, given, _: run(inner, given), values, {})  # type: ignore[no-any-return]

    return shadowed


def call_at(on: Where, work: Work, args: Values, kwargs: dict[str, Any]) -> Any:
    given = (*args, *kwargs.values())
    arrays = list(arrays_in(each for each in given if type(each) is not dict))
    device = arrays[0].device if on is None and arrays else device_of(on)
    if isinstance(on, Queue):
        on.synchronize()
    is_host = state_of(device).context.shares_host_memory
    if is_host and not arrays:
        return work(_host_place(device), args, kwargs)
    numpys = list(arrays_in(given, np.ndarray))
    queue = None if is_host else on if isinstance(on, Queue) else _queue_on(device)
    place = _host_place(device) if queue is None else Residency(queue, numpys)
    shadows = _Shadows(place, arrays, numpys)
    try:
        args = with_arrays_changed(args, shadows.shadow_of)
        kwargs = {name: with_arrays_changed(v, shadows.shadow_of) for name, v in kwargs.items()}
        result = work(place, args, kwargs)
        del args, kwargs
        return (result := shadows.returned(result)) if arrays else result
    finally:
        shadows.finish()


class _Shadows:
    def __init__(self, place: Place, arrays: list[Array], numpys: list[HostArray]) -> None:
        self._place, self._arrays, self._numpys = place, arrays, numpys
        self._pairs: dict[int, tuple[Any, Any]] = {}
        """By the id of each array: it, and its counterpart."""
        self._blocks: list[tuple[Array, HostArray]] = []
        """The bytes of each allocation, and their shadow."""
        groups: dict[object, list[Array]] = {}
        for array in arrays:
            (allocation := region_of(array).allocation).await_access(True)
            if (view := host_view(array)) is not None or not array.size:
                self._pair(array, np.empty(array.shape, array.dtype) if view is None else view)
            else:
                groups.setdefault(allocation, []).append(array)
        for members in groups.values():
            block = bytes_of(members)
            start = layout_of(block).offset
            whole = np.empty(block.size + start % 16, np.uint8)[start % 16 :]
            self._blocks.append((block, whole))
            if isinstance(place, Residency) and block.device is place.device:
                place.mirrors.adopt(whole.base, _from_aligned(block))  # type: ignore[arg-type]
            else:
                block.copy_to(whole)
            for array in members:
                dtype, shape, strides, offset = layout = layout_of(array)
                self._pair(array, view := np.ndarray(shape, dtype, whole, offset - start, strides))
                view.flags.writeable = not (layout.repeats or is_locked(array))

    def _pair(self, array: Array, shadow: HostArray) -> None:
        self._pairs |= {id(array): (array, shadow), id(shadow): (shadow, array)}

    def shadow_of(self, array: Any) -> Any:
        return self._pairs[id(array)][1] if type(array) is Array else array

    def returned(self, value: Any) -> Any:
        if type(value) is list and not any(type(item) in (list, dict) for item in value):
            value[:] = map(self.returned, value)
        elif type(value) is dict and not any(type(item) in (list, dict) for item in value.values()):
            value.update({key: self.returned(item) for key, item in value.items()})
        return with_arrays_changed(value, self._array_for)

    def _array_for(self, result: Any) -> Any:
        if type(result) is not np.ndarray or result.dtype.kind not in "biufcMmV":
            return result
        if id(result) not in self._pairs:
            self._pairs[id(result)] = result, self._new_array(result)
        return self._pairs[id(result)][1]

    def _new_array(self, result: HostArray) -> Any:
        place = self._place
        if any(result is each or np.may_share_memory(result, each) for each in self._numpys):
            return result
        for block, whole in self._blocks:
            if np.may_share_memory(result, whole):
                offset = layout_of(block).offset + address_of(result) - address_of(whole)
                return with_layout(
                    block, Layout(result.dtype, result.shape, result.strides, offset)
                )
        for array in self._arrays:
            if (view := host_view(array)) is not None and _lies_within(result, view):
                return sharing(array, result)
        if isinstance(place, Residency):
            found = place.on_device(result)
            return found if type(found) is Array else place.device.array(result)
        owner = result.base if type(result.base) is np.ndarray else result
        if not (owner.flags.owndata and owner.flags.forc and owner.dtype.isnative):
            return place.device.array(result)
        if id(owner) not in self._pairs:
            self._pairs[id(owner)] = owner, fresh(place.device.empty(0), owner)
        whole = self._pairs[id(owner)][1]
        return whole if owner is result else sharing(whole, result)

    def finish(self) -> None:
        """What Python still holds comes down, and what it wrote of the Arrays goes up."""
        place = self._place
        try:
            if isinstance(place, Residency):
                place.queue.synchronize()
        finally:
            for block, whole in self._blocks:
                if isinstance(place, Residency) and block.device is place.device:
                    place.mirrors.to_device(place.mirrors.of(whole))
                else:
                    block.copy_from(place.seen(whole))
            self._pairs.clear()
            self._blocks.clear()
            block = whole = None  # type: ignore[assignment]
            if isinstance(place, Residency):
                place.mirrors.read_on_host(place.mirrors.all)
                place.mirrors.clear()


def _from_aligned(block: Array) -> Array:
    _, (size,), strides, offset = layout = layout_of(block)
    return with_layout(
        block, Layout(layout.dtype, (size + offset % 16,), strides, offset // 16 * 16)
    )


def _lies_within(part: HostArray, whole: HostArray) -> bool:
    (start, end), (first, last) = byte_bounds(part), byte_bounds(whole)
    return bool(part.size) and first <= start and end <= last
