"""A call on a device that has memory of its own.

Python only ever holds NumPy's arrays. One goes up when a launch first needs it, and stays there;
it comes down when Python, or a loop that runs in order, is about to touch it.
"""

import contextlib
import operator
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.launch.launcher import written_by
from offload.launch.signature import contents, field_names
from offload.runtime.array import Array
from offload.runtime.elements import layout_of
from offload.runtime.host_arrays import HostArray
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device
from offload.runtime.staging import is_aligned
from offload.runtime.transfer import address_of
from offload_compiler.api.captures import guards_hold
from offload_compiler.api.freezing import are_same, with_contents
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit.fused import basic_view
from offload_compiler.jit.inputs import types_of
from offload_compiler.jit.mirrors import Mirror, Mirrors, bytes_of
from offload_compiler.jit.places import Place, broadcast_size
from offload_compiler.jit.widths import Widths

_WORTH_A_TRIP = 256
"""Less work than this is done where its arrays are."""
_INERT = (
    *(int, float, complex, str, bytes, range, slice, np.generic, np.dtype, np.ufunc, type),
    *(type(None), type(...), types.ModuleType, types.BuiltinFunctionType, Array),
)
_written: "weakref.WeakKeyDictionary[Kernel, dict[Any, Any]]" = weakref.WeakKeyDictionary()


class Opaque(Exception):
    """A value may lead to any array."""


def arrays_within(value: Any, depth: int = 0) -> Iterator[HostArray]:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value
    elif isinstance(value, np.void):
        yield np.asarray(value)
    elif isinstance(value, _INERT):
        return
    elif depth < 8 and (type(value) in (tuple, list, set, dict) or field_names(type(value))):
        items = value.values() if type(value) is dict else value
        for item in contents(value) if field_names(type(value)) else items:
            yield from arrays_within(item, depth + 1)
    else:
        raise Opaque


def with_arrays_changed(
    value: Any, change: Callable[[Any], Any], kind: Any = (np.ndarray, Array)
) -> Any:
    """Within tuples and records, as kernels take them."""
    if isinstance(value, kind):
        return change(value)
    if not (isinstance(value, tuple) or field_names(type(value)) is not None):
        return value
    before = contents(value)
    items = [with_arrays_changed(item, change, kind) for item in before]
    return value if are_same(items, before) else with_contents(value, items)


def arrays_among(values: Sequence[Any], kind: Any = np.ndarray) -> list[Any]:
    """Those that a kernel would take."""
    found: list[Any] = []

    def note(array: Any) -> Any:
        found.append(array)
        return array

    with_arrays_changed(tuple(values), note, kind)
    return found


class Residency(Place):
    keeps_arrays = True

    def __init__(self, queue: Queue, arguments: Sequence[HostArray]) -> None:
        self.device, self.queue = queue.device, queue
        self.mirrors = Mirrors(queue, arguments)
        self._host = find_device("host")
        self.widest_float = np.float32 if "float64" in self.device.info["lacks"] else np.float64

    def is_wide(self, widths: Widths) -> bool:
        is_large = max(widths.loop, widths.arrays) >= _WORTH_A_TRIP
        return widths.prange > 0 or is_large or self.is_for_libraries(widths)

    def is_for_libraries(self, widths: Widths) -> bool:
        return widths.arrays >= 16 * _WORTH_A_TRIP or super().is_for_libraries(widths)

    def may_sweep(self, operands: Sequence[Any], steps: int) -> bool:
        if not all(each.flags.aligned for each in operands if type(each) is np.ndarray):
            return False
        size = broadcast_size(operands)
        return size >= _WORTH_A_TRIP or (size > 0 and any(map(self.is_resident, operands)))

    def is_resident(self, value: Any, *, is_alone: bool = False) -> bool:
        """Whether the device has it; with `is_alone`, whether only the device has."""
        found = self.mirrors.touching(value) if type(value) is np.ndarray else ()
        return any(not each.is_on_host if is_alone else each.is_on_device for each in found)

    def seen(self, values: Any) -> Any:
        return self._ask(self.mirrors.read_on_host, values)

    def changed(self, value: Any) -> Any:
        return self._ask(self.mirrors.write_on_host, value)

    def _ask(self, bring_down: Callable[[list[Mirror]], None], value: Any) -> Any:
        try:
            bring_down([each for a in arrays_within(value) for each in self.mirrors.touching(a)])
        except Opaque:  # even its operators may write arrays of its own
            self.mirrors.write_on_host(self.mirrors.all)
        return value

    def release(self) -> None:
        self.queue.synchronize()
        self.mirrors.write_on_host(self.mirrors.all)

    def at(self, holder: Any) -> Any:
        if type(holder) is np.ndarray:
            return _Items(self, holder)
        return holder if type(holder) in (tuple, dict) else _OthersItems(self, holder)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> HostArray:
        return self.made(np.empty(shape, dtype), None)  # type: ignore[no-any-return]

    def made(self, array: Any, filling: Any) -> Any:
        """It is new, and holds one value or none, so the device can make its own."""
        if type(array) is np.ndarray and array.size and array.dtype.kind in "biufc":
            mirror = self.mirrors.of(array)
            mirror.is_unset, mirror.filling = filling is None, filling
        return array

    def copy(self, array: HostArray) -> HostArray:
        return self.apply(np.copy, array)  # type: ignore[no-any-return]

    def on_device(self, array: Any) -> Any:
        """Its view there. One that no kernel can use in place stays with the host."""
        if type(array) is Array:
            return array
        is_plain = array.dtype.isnative and not array.dtype.hasobject
        if not (array.size and is_plain and is_aligned(address_of(array), array)):
            return self.changed(array)
        self.mirrors.to_device(mirror := self.mirrors.of(array))
        return mirror.view(array)

    def _placed(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """First each gets its mirror, since a later one may join two earlier ones."""
        for array in arrays_among(values):
            if array.size:
                self.mirrors.of(array)
        return with_arrays_changed(tuple(values), self.on_device)  # type: ignore[no-any-return]

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """One of NumPy's functions that only reads its arguments, on the device."""
        placed = self._placed([tuple(a) if type(a) is list else a for a in args])
        self.queue.synchronize()
        return with_arrays_changed(function(*placed, **kwargs), self._shadow)

    def _shadow(self, result: Any) -> Any:
        if type(result) is not Array:
            return result
        if not (result.shape and result.size):
            return result.numpy()[()]
        dtype, shape, strides, _ = layout = layout_of(result)
        start, end = layout.span()
        if end - start != result.nbytes or min(strides) < 0:
            return self._shadow(result.copy())
        shadow: HostArray = np.ndarray(shape, dtype, strides=strides)
        self.mirrors.adopt(shadow, bytes_of([result]))
        return shadow

    def run_in_order(self, kernel: Kernel, own: Sequence[Any], values: Sequence[Any]) -> None:
        launcher, arrays = kernel.over(1, on=self._host), arrays_among(values)
        written = _written_by(kernel, launcher, own, values)
        self.queue.synchronize()
        self.seen(arrays)
        self.changed([arrays[number] for number in written])
        launcher(*own, *values)

    def run_in_parallel(
        self,
        kernel: Kernel,
        shape: tuple[int, ...],
        own: Sequence[Any],
        values: Sequence[Any],
        group: tuple[int, ...] | None = None,
    ) -> None:
        placed, arrays = self._placed(values), arrays_among(values)
        # Results, and whatever has stayed with the host, are needed as soon as it returns.
        waits = bool(own or arrays_among(placed))
        launcher = kernel.over(shape, group=group, on=self.device if waits else self.queue)
        written = [arrays[n] for n in _written_by(kernel, launcher, own, placed)]
        if not all(array.flags.writeable for array in written):
            raise LaunchError(f"{kernel.__name__} writes an array that is read-only; pass a copy")
        if waits:
            self.queue.synchronize()
        changed = [(each, array) for array in written for each in self.mirrors.touching(array)]
        is_refused = False
        try:
            launcher(*own, *placed)
        except LaunchError:
            is_refused = True
            raise
        finally:
            for mirror, array in () if is_refused else changed:
                if mirror.is_on_device:
                    self.mirrors.wrote_on_device(mirror, array)


def _written_by(kernel: Kernel, launcher: Any, own: Sequence[Any], values: Sequence[Any]) -> Any:
    """The positions, among the arrays in `values`, of those that the launch may write."""
    known, key = _written.setdefault(kernel, {}), types_of(tuple(values))
    if key not in known or not guards_hold(known[key][1]):
        # Each needs an identity of its own, though one be given twice.
        apart = iter(views := [a[...] for a in arrays_among(values, (np.ndarray, Array))])
        given = with_arrays_changed(tuple(values), lambda _: next(apart))
        written, guards = written_by(launcher, (*own, *given))
        known[key] = [n for n, view in enumerate(views) if any(view is w for w in written)], guards
    return known[key][0]


class _Items:
    """An array's items, wherever they are."""

    def __init__(self, place: Residency, array: HostArray) -> None:
        self._place, self._array = place, array

    def __getitem__(self, key: Any) -> Any:
        place, array = self._place, self._array
        if (view := basic_view(array, key)) is not None:
            if type(item := array[key]) is np.ndarray:
                return item
            if array.dtype.kind in "biufc" and place.is_resident(view, is_alone=True):
                place.queue.synchronize()
                return place.on_device(view).numpy()[0]
        elif array.dtype.kind in "biufc" and place.is_resident(array, is_alone=True):
            with contextlib.suppress(LaunchError):  # NumPy will say what is wrong
                return place.apply(
                    operator.getitem, array, np.asarray(key) if type(key) is list else key
                )
        return (place.changed if array.dtype.names else place.seen)(array)[place.seen(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        place, array = self._place, self._array
        view = basic_view(array, key) if array.dtype.kind in "biufc" else None
        is_there = view is not None and (
            place.is_resident(view) or place.is_resident(value, is_alone=True)
        )
        if view is None or not (is_there and view.flags.writeable):
            place.changed(array)[place.seen(key)] = place.seen(value)
            return
        target, source = place.on_device(view), value
        if type(value) is np.ndarray:
            place.mirrors.of(value) if value.size else None
            target, source = place.on_device(view), place.on_device(value)
        place.queue.synchronize()
        target[...] = source if type(source) is Array else place.seen(source)
        if type(target) is Array:
            place.mirrors.wrote_on_device(place.mirrors.of(view), view)

    def __delitem__(self, key: Any) -> None:
        del self._array[key]  # type: ignore[attr-defined]  # NumPy says that it cannot


class _OthersItems:
    """The key may launch, after the holder has been evaluated. So each access asks for itself."""

    def __init__(self, place: Residency, holder: Any) -> None:
        self._place, self._holder = place, holder

    def _asked(self, key: Any, value: Any = None) -> Any:
        if type(self._holder) is not list:
            self._place.changed(self._holder)
        elif type(key) is not slice or type(value) is not np.ndarray:  # items are only passed on
            value = None
        self._place.seen((key, value))
        return self._holder

    def __getitem__(self, key: Any) -> Any:
        return self._asked(key)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._asked(key, value)[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._asked(key)[key]
