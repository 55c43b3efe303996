"""The runtime's way in: from one of NumPy's functions to its kernels, or else to the host."""

from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload.runtime.host_calls import Function, call_on_host, name_of
from offload_compiler.algorithms.arrays import (
    indexing,
    namespace,
    ordering,
    products,
    reductions,
    shapes,
    ufuncs,
)
from offload_compiler.algorithms.arrays.registry import NoKernel, implementations
from offload_compiler.algorithms.operands import Job

__all__ = [
    "call",
    "indexing",
    "namespace",
    "ordering",
    "products",
    "reductions",
    "shapes",
    "ufuncs",
]


def call(like: Array, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """On the device of `like`."""
    job = Job(name_of(function), like, None)
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):  # one of its methods, such as `reduce`
        found, first = implementations.get(getattr(np.ufunc, function.__name__)), (job, owner)
    elif function in implementations or not isinstance(function, np.ufunc):
        found, first = implementations.get(function), (job,)  # type: ignore[assignment]
    else:
        found, first = implementations[np.ufunc], (job, function)
    if found is not None and (found.beats_numpy or not job.is_direct):
        try:
            found.parameters.bind(*first, *args, **kwargs)
        except TypeError:  # an argument that only NumPy takes, or that it will refuse
            return call_on_host(function, like, args, kwargs)
        try:
            return found.function(*first, *args, **kwargs)
        except NoKernel:
            pass
    return call_on_host(function, like, args, kwargs)
