"""What an elementwise call is given beside a framework's own arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.array import Array
from offload.runtime.host_arrays import HostArray, check_meaning, in_native_order, is_swapped
from offload.runtime.platform import adopt


def as_array(name: str, value: Any) -> Array | HostArray:
    """As any other call takes it. A framework's own conversion would round it, or drop a mask."""
    data = adopt(value)
    if data is None and isinstance(value, Sequence | np.generic):
        check_meaning(value)
        try:
            data = np.asarray(value)
        except ValueError as error:
            raise LaunchError(f"{name}() cannot make an array of this input: {error}") from None
    if data is None or data.dtype.kind in "OSU":
        what = type(value).__name__ if data is None else f"one of {data.dtype}"
        raise LaunchError(f"{name}() takes an array of numbers, not {what}")
    if isinstance(data, np.ndarray) and is_swapped(data):
        return data.astype(in_native_order(data.dtype))
    return data
