"""Which of NumPy's functions have kernels, and what those that implement them share."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from offload.errors import LaunchError
from offload.runtime.array import Array
from offload.runtime.host_arrays import check_meaning
from offload.runtime.platform import adopt
from offload_compiler.algorithms.operands import ANY, Job

F = TypeVar("F", bound=Callable[..., Any])

_KERNELS_NUMBERS = frozenset("?bBhHiIlLqQefdFD")


class NoKernel(Exception):
    """For these arguments NumPy must run on the host. Nothing has been written."""


class Implementation(NamedTuple):
    function: Callable[..., Any]
    """Takes the Job, and then those of NumPy's parameters that it supports."""
    parameters: inspect.Signature
    beats_numpy: bool
    """Whether the host uses it for large arrays too, and not only in a graph."""


implementations: dict[Any, Implementation] = {}


def implements(*functions: Any, beats_numpy: bool = False) -> Callable[[F], F]:
    def register(own: F) -> F:
        entry = Implementation(own, inspect.signature(own), beats_numpy)
        implementations.update(dict.fromkeys(functions, entry))
        return own

    return register


def need_numbers(*dtypes: np.dtype[Any]) -> None:
    if not all(dtype.char in _KERNELS_NUMBERS for dtype in dtypes):
        raise NoKernel


def resident(job: Job, value: Any) -> Any:
    """As an Array on the job's device. A graph reads another library's array at each replay."""
    if type(value) is Array and value.device is job.device:
        return value
    data = adopt(value)
    if is_constant := data is None:
        check_meaning(value)
        data = np.asarray(value)
    assert data is not None
    if data.dtype.kind not in ANY or data.dtype.hasobject:
        raise NoKernel
    if isinstance(data, Array) and data.device is job.device:
        return data
    copy = job.device.empty(data.shape, data.dtype)
    copy.copy_from(data, job.device if is_constant else job.place)
    return copy


def numbers(job: Job, value: Any) -> Any:
    need_numbers((array := resident(job, value)).dtype)
    return array


def new_array(job: Job, shape: Any, dtype: Any, value: Any) -> Any:
    (array := job.device.empty(shape, dtype))[...] = value
    return array


def check_out(out: Any, shape: tuple[int, ...], job: Job) -> None:
    if type(out) is not Array or out.device is not job.device:
        raise NoKernel
    if out.shape != shape:
        raise LaunchError(f"the result has the shape {shape}, and out= has {out.shape}")


def delivered(job: Job, result: Any, out: Any, casting: Any = "same_kind") -> Any:
    if out is None:
        return result
    (out,) = out if isinstance(out, tuple) else (out,)
    check_out(out, result.shape, job)
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise LaunchError(
            f"the result is {result.dtype}, which does not fit an out= of {out.dtype}"
        )
    out[...] = result
    return out
