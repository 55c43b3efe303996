"""What an elementwise call is given beside a framework's own arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.array import Array
from offload.runtime.platform import adopt
from offload.runtime.transfer import HostArray


def as_array(name: str, value: Any) -> Array | HostArray:
    """As any other call takes it. A framework's own conversion would round it, or drop a mask."""
    data = adopt(value)
    if data is None and isinstance(value, Sequence | np.generic):
        try:
            data = np.asarray(value)
        except ValueError as error:
            raise LaunchError(f"{name}() cannot make an array of this input: {error}") from None
    if data is None or data.dtype.kind in "OSU":
        what = type(value).__name__ if data is None else f"one of {data.dtype}"
        raise LaunchError(f"{name}() takes an array of numbers, not {what}")
    if isinstance(data, np.ndarray) and not data.dtype.isnative:
        return data.astype(data.dtype.newbyteorder("="))
    return data
