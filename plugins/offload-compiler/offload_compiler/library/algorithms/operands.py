"""What the operations share: where they run, and how their inputs and results get there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.array import Array, layout_of, region_of
from offload.runtime.device import Device
from offload.runtime.layout import Layout
from offload.runtime.places import Place, check_place
from offload.runtime.platform import adopt
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device
from offload.runtime.state import state_of

Data = Array | np.ndarray[Any, Any]


class Job:
    """One call of an operation. Results are Arrays if the first input is, else NumPy's."""

    def __init__(self, name: str, first: object, on: Place) -> None:
        check_place(on)
        self._name, first = name, adopt(first)
        self._returns_arrays = isinstance(first, Array)
        if isinstance(on, Queue | Device):
            self.place = on
        else:
            self.place = (
                first.device if on is None and isinstance(first, Array) else find_device(on)
            )
        self.device = self.place.device if isinstance(self.place, Queue) else self.place

    def flat(self, given: Any, *, numbers_only: bool = True) -> Data:
        """An input with one axis, in the order of its elements."""
        data = adopt(given)
        if data is None:
            data = np.asarray(given) if isinstance(given, Sequence) else None
        kinds = "biuf" if numbers_only else "biufV"
        if data is None or data.dtype.kind not in kinds:
            what = type(given).__name__ if data is None else f"one of {data.dtype}"
            raise LaunchError(f"ol.{self._name}() takes an array of real numbers, not {what}")
        if isinstance(data, np.ndarray):
            data = data.astype(data.dtype.newbyteorder("="), copy=False).reshape(-1)
            # One copy, where each of several launches would make its own.
            return (
                data
                if state_of(self.device).context.shares_host_memory
                else self.device.array(data)
            )
        if data.ndim == 1:
            return data
        if not layout_of(data).is_dense:
            data, scattered = self.device.empty(data.shape, data.dtype), data
            scattered.copy_to(data, on=self.place)
        layout = Layout.dense((data.size,), data.dtype)._replace(offset=layout_of(data).offset)
        return Array(region_of(data)._replace(layout=layout))

    def result(self, size: int, dtype: Any) -> Data:
        return self.device.empty(size, dtype) if self._returns_arrays else np.empty(size, dtype)

    def finish(self) -> None:
        """NumPy arrays cannot wait for a queue, so wait for them."""
        if isinstance(self.place, Queue) and not self._returns_arrays:
            self.place.synchronize()


def sum_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy's type for a sum."""
    return dtype if dtype.kind == "f" else np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


def accumulator_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype == np.float16 else sum_type(dtype)
