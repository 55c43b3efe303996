"""What the operations share: where they run, and how their inputs and results get there."""

import contextlib
import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from offload.errors import LaunchError, ViewError
from offload.runtime import session as sessions
from offload.runtime.array import Array, region_of
from offload.runtime.device import Device
from offload.runtime.host_arrays import Table, check_meaning, in_native_order
from offload.runtime.places import Place, Shape, check_place
from offload.runtime.platform import adopt
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device
from offload.runtime.state import placement_of, state_of
from offload.runtime.submit import announce_write, capturing, recording_queue
from offload_compiler.algorithms import strided, views
from offload_compiler.algorithms.partners import as_kind_of
from offload_compiler.algorithms.views import Data
from offload_compiler.api.kernel import Kernel

Axis = int | tuple[int, ...] | None

REAL, NUMBERS = "biuf", "biufc"
SUMMED, ORDERED, ANY = NUMBERS + "m", NUMBERS + "mM", NUMBERS + "mMV"
_WANTED = {REAL: "real numbers", NUMBERS: "numbers", SUMMED: "numbers or durations"}
SERIAL = {"host": {"lanes": 1}}
"""The options of a kernel whose work-items each walk a long stretch."""

_FEW = 1 << 14
"""Up to so many elements, NumPy is done before the launches would be."""


class Job:
    """One call of an operation. Its results are of the same kind as `like`."""

    __slots__ = ("_like", "_name", "_returns_arrays", "device", "is_direct", "place", "threads")

    def __init__(self, name: str, like: object, on: Place) -> None:
        self._name, self._like = name, like
        first = like if like is None or type(like) is np.ndarray else adopt(like)
        self._returns_arrays = isinstance(first, Array)
        place: Queue | Device
        if on is None:
            place = first.device if isinstance(first, Array) else _find(None, sessions.current())
            if capturing and isinstance(first, Array):
                place = recording_queue(state_of(place)) or place
        elif isinstance(on, Queue | Device):
            place = on
        else:
            check_place(on)
            place = _find(on if isinstance(on, str) else tuple(on), sessions.current())
        self.device = place if type(place) is Device else place.device  # type: ignore[union-attr]
        self.threads = _threads(self.device)
        """0 unless it is the host."""
        if type(place) is Queue and not self._returns_arrays:
            place.synchronize()  # it may be writing the inputs, and they are about to be read
            place = self.device if self.threads else place
        self.place = place
        self.is_direct = bool(self.threads) and place is self.device
        """Whether it runs on the host and at once. Then its inputs and scratch are NumPy's."""

    def refuse(self, problem: str) -> LaunchError:
        return LaunchError(f"{self._name}() {problem}")

    def take(self, given: Any, kinds: str = REAL) -> Data:
        """An input, where the kernels can use it."""
        data = given if type(given) is np.ndarray else adopt(given)
        is_plain = type(data) is np.ndarray and data.dtype.kind in kinds and data.dtype.isnative
        if is_plain and self.is_direct:
            return data
        if data is None and isinstance(given, Sequence | int | float | complex | np.generic):
            check_meaning(given)
            try:
                data = np.asarray(given)
            except ValueError as error:
                raise self.refuse(f"cannot make an array of this input: {error}") from None
        if data is None or data.dtype.kind not in kinds:
            what = type(given).__name__ if data is None else f"one of {data.dtype}"
            wanted = _WANTED.get(kinds, "numbers or times")
            raise self.refuse(f"takes an array of {wanted}, not {what}")
        if isinstance(data, Array):
            return np.asarray(data) if self.is_direct and data.device is self.device else data
        if self.is_direct:
            return data.astype(in_native_order(data.dtype), copy=False)
        # One copy, where each of several launches would make its own.
        if self._capture() is not None:
            (copy := self.device.empty(data.shape, data.dtype)).copy_from(data, on=self.place)
            return copy
        if isinstance(self.place, Queue):
            self.place.synchronize()  # it may be writing this input
        return self.device.array(data)

    def read(self, name: str, given: Any) -> np.ndarray[Any, Any] | None:
        """An array that the host needs now, to plan the launches. None if it is no array."""
        if (data := adopt(given)) is None:
            check_meaning(given)
            return None
        if (capture := self._capture()) is not None:
            if isinstance(data, Array):
                raise self.refuse(
                    f"plans its launches from {name}, so a graph cannot read those at each "
                    "replay; pass a NumPy array that stays as it is"
                )
            capture.tables[Table(data)] = self._name
        elif isinstance(self.place, Queue) and isinstance(data, np.ndarray):
            self.place.synchronize()
        return fetch(data)

    def _capture(self) -> Any:
        timeline = placement_of(self.place).timeline
        return timeline and timeline.own_capture()

    @property
    def is_recorded(self) -> bool:
        return self._capture() is not None

    def flat(self, given: Any, kinds: str = REAL) -> Data:
        """An input with one axis, in the order of its elements."""
        data = self.take(given, kinds)
        return data if data.ndim == 1 else self.reshape(data, (data.size,))

    def suits_numpy(self, data: Data) -> bool:
        return type(data) is np.ndarray and data.size <= _FEW

    def axes(self, axis: Axis, shape: tuple[int, ...], *, several: bool = False) -> tuple[int, ...]:
        if axis is None:
            return tuple(range(len(shape)))
        if type(axis) is int and -len(shape) <= axis < len(shape):
            return (axis % len(shape),)
        try:
            if isinstance(axis, bool) or not (several or isinstance(axis, int | np.integer)):
                raise TypeError("it must be one integer")
            return tuple(sorted(normalize_axis_tuple(axis, len(shape))))
        except (TypeError, ValueError) as error:
            raise ViewError(
                f"{self._name}() cannot use axis={axis!r} on the shape {shape}: {error}"
            ) from None

    def columns(self, data: Data, axes: tuple[int, ...]) -> Data:
        """With three axes: those before `axes`, those, and those after."""
        if axes and axes[-1] - axes[0] >= len(axes):
            data = views.transpose(data, [*(n for n in range(data.ndim) if n not in axes), *axes])
            axes = tuple(range(data.ndim - len(axes), data.ndim))
        first = axes[0] if axes else 0
        last, shape = first + len(axes), data.shape
        parts = (shape[:first], shape[first:last], shape[last:])
        return self.reshape(data, tuple(map(math.prod, parts)))

    def reshape(self, data: Data, shape: tuple[int, ...]) -> Data:
        try:
            return data.reshape(shape, copy=False)
        except ValueError:
            return self.copy(data).reshape(shape)

    def copy(self, data: Data) -> Data:
        if isinstance(data, np.ndarray):
            return data.copy()
        dense = self.device.empty(data.shape, data.dtype)
        if self.is_recorded and data.device is self.device and data.size:
            strided.copy_within(dense, data, self.place)  # the host replays only kernels natively
        else:
            data.copy_to(dense, on=self.place)
        return dense

    def scratch(self, shape: Shape, dtype: Any) -> Data:
        return np.empty(shape, dtype) if self.is_direct else self.device.empty(shape, dtype)

    def result(self, shape: Shape, dtype: Any) -> Data:
        """Like `scratch`, but `give` need not copy it."""
        allocate: Any = self.device.empty if self._returns_arrays else self.scratch
        return allocate(shape, dtype)

    def fill(self, data: Data, value: Any) -> Data:
        if isinstance(data, np.ndarray):
            data.fill(value)
        else:
            data.fill(value, on=self.place)
        return data

    def upload(self, data: np.ndarray[Any, Any]) -> Data:
        return data if self.is_direct else self.device.array(data)

    def run(self, kernel: Kernel, shape: Shape, *args: Any) -> None:
        kernel.over(shape, on=self.place)(*args)

    @contextlib.contextmanager
    def on_a_queue(self, inputs: Sequence[Any], out: Array) -> Iterator[None]:
        """For launches on just these Arrays, still synchronous: a GPU's fast path needs a queue."""
        if self.threads or self.place is not self.device:
            yield
            return
        for array in (*inputs, out):
            if isinstance(array, Array):
                region_of(array).allocation.await_access(array is out)
        idle = state_of(self.device).idle_queues
        try:
            queue = idle.pop()
        except IndexError:
            queue = state_of(self.device).public.queue()
        try:
            with queue as self.place:
                yield
        finally:
            self.place = self.device
        idle.append(queue)

    def give(self, data: Data) -> Any:
        """A result, as the kind of array that the caller gave."""
        like = self._like
        if type(like) is type(data):
            return data
        if not self._returns_arrays:
            data = fetch(data)
        elif not isinstance(data, Array):
            data = self.device.array(data)
        return (
            data if like is None or isinstance(like, np.ndarray | Array) else as_kind_of(like, data)
        )

    def give_reduced(self, result: Any, out: Any) -> Any:
        """In `out` if there is one. Else a result with no axes is read, as a NumPy scalar."""
        if out is None:
            if result.ndim:
                return self.give(result)
            return result if isinstance(result, np.generic) else fetch(result)[()]
        target = adopt(out)
        if target is None or (target.shape, target.dtype) != (result.shape, result.dtype):
            given = type(out).__name__ if target is None else f"{target.dtype} {target.shape}"
            raise self.refuse(f"gives {result.dtype} {result.shape}, and out= is {given}")
        if isinstance(target, Array) and isinstance(result, Array) and self.is_recorded:
            target[...] = result
        elif isinstance(target, Array):
            target.copy_from(
                result if isinstance(result, Array) else np.asarray(result), self.place
            )
        elif isinstance(result, Array):
            result.copy_to(target, self.place if self.is_recorded else self.device)
        else:
            target[...] = result
        announce_write(out, placement_of(self.place))
        return out


def fetch(data: Data) -> np.ndarray[Any, Any]:
    return data if isinstance(data, np.ndarray) else data.numpy()


@functools.lru_cache(16)
def _find(on: Any, session: Hashable) -> Device:
    """A filter means one device for as long as the session lasts."""
    return find_device(on)


@functools.lru_cache(16)
def _threads(device: Device) -> int:
    return int(device.info["threads"]) if device.platform.name == "host" else 0


def sum_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy's type for a sum."""
    if dtype.kind in "fcm":
        return dtype
    return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


def accumulator_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype.char == "e" else sum_type(dtype)
