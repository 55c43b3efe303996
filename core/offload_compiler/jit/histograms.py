"""NumPy's histogram makes several temporaries of each block, so a large one goes to our kernels."""

import contextlib
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload_compiler.jit.places import Place

_LARGE = 1 << 16


def histogram(place: Place, /, *args: Any, **kwargs: Any) -> Any:
    if 0 < len(args) < 4 and kwargs.keys() <= {"bins", "range", "weights"}:
        data, bins = args[0], args[1] if args[1:] else kwargs.get("bins", 10)
        are_plain = all(
            type(each) is np.ndarray and each.dtype == np.float64
            for each in (data, kwargs.get("weights", data))
        )
        if are_plain and data.size >= _LARGE and type(bins) is int:
            from offload_compiler.algorithms.histogram import histogram as in_kernels

            with contextlib.suppress(LaunchError):  # NumPy says what is wrong
                return in_kernels(*args, **kwargs, on=place.device)
    return np.histogram(*args, **kwargs)
