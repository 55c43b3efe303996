"""What `Array.__array_namespace__()` gives: the Python array API standard.

NumPy's own functions follow the standard, and pass an Array on to its device. So here are only
those that make arrays or name devices, and those in which NumPy departs from the standard.
"""

import builtins
import types
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.array import Array
from offload.runtime.array_operators import API_VERSIONS
from offload.runtime.device import Device
from offload.runtime.platform import adopt
from offload.runtime.selection import device as find_device
from offload.runtime.selection import devices as find_devices
from offload.runtime.state import state_of
from offload.runtime.submit import recording_queue

__array_api_version__ = API_VERSIONS[-1]

_NUMPYS = """
    bool complex64 complex128 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64
    e inf nan newaxis pi can_cast isdtype result_type
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift
    bitwise_or bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal exp expm1
    floor floor_divide greater greater_equal hypot imag isfinite isinf isnan less less_equal log
    log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum minimum
    multiply negative nextafter not_equal positive pow real reciprocal remainder round sign signbit
    sin sinh sqrt square subtract tan tanh trunc
    broadcast_to concat expand_dims flip moveaxis permute_dims repeat reshape roll
    squeeze stack tile unstack tril triu take take_along_axis
    matmul matrix_transpose tensordot vecdot linalg
    argmax argmin count_nonzero nonzero searchsorted where
    unique_all unique_counts unique_inverse unique_values
    all any cumulative_prod cumulative_sum diff max mean min prod std sum var
"""
globals().update({name: getattr(np, name) for name in _NUMPYS.split()})


def _device(device: Any, like: Any = None) -> Device:
    if device is None and isinstance(like, Array):
        return like.device
    return device if isinstance(device, Device) else find_device(device)


def _uploaded(data: Any, device: Any) -> Array:
    """A graph makes it anew at each replay, since what follows may write it."""
    array = _device(device).array(data)
    return array if recording_queue(state_of(array.device)) is None else array.copy()


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: Any = None) -> Array:
    found = adopt(obj)
    home = _device(device, found)
    if isinstance(found, Array) and found.device is home:
        dtype = found.dtype if dtype is None else dtype
        if copy is not False or found.dtype == dtype:
            return found.astype(dtype, copy=builtins.bool(copy))
    if copy is False:
        raise LaunchError(f"this {type(obj).__name__} needs a copy; leave copy=False out")
    return _uploaded(np.asarray(obj if found is None else found, dtype), home)


def from_dlpack(x: Any, /, *, device: Any = None, copy: Any = None) -> Array:
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"a {type(x).__name__} has no __dlpack__; use asarray()")
    return asarray(x, device=device, copy=copy)


def astype(x: Array, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Array:
    return x.astype(dtype, copy=copy).to_device(_device(device, x))


def empty(shape: Any, *, dtype: Any = None, device: Any = None) -> Array:
    return _device(device).empty(shape, dtype)


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Array:
    dtype = np.result_type(fill_value) if dtype is None else dtype
    (array := empty(shape, dtype=dtype, device=device))[...] = fill_value
    return array


def zeros(shape: Any, *, dtype: Any = None, device: Any = None) -> Array:
    return full(shape, 0, dtype=np.dtype(dtype), device=device)


def ones(shape: Any, *, dtype: Any = None, device: Any = None) -> Array:
    return full(shape, 1, dtype=np.dtype(dtype), device=device)


def empty_like(x: Array, /, *, dtype: Any = None, device: Any = None) -> Array:
    return _device(device, x).empty(x.shape, x.dtype if dtype is None else dtype)


def full_like(x: Array, /, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Array:
    (array := empty_like(x, dtype=dtype, device=device))[...] = fill_value
    return array


def zeros_like(x: Array, /, *, dtype: Any = None, device: Any = None) -> Array:
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Array, /, *, dtype: Any = None, device: Any = None) -> Array:
    return full_like(x, 1, dtype=dtype, device=device)


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: Any = None
) -> Array:
    matrix = zeros((n_rows, n_rows if n_cols is None else n_cols), dtype=dtype, device=device)
    rows, columns = matrix.shape
    if -rows < k < columns:
        first, count = (k, columns - k) if k >= 0 else (-k * columns, columns)
        matrix.reshape(-1)[first :: columns + 1][:count] = 1
    return matrix


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: Any = None
) -> Array:
    return _uploaded(np.arange(start, stop, step, dtype=dtype), device)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: Any = None,
    endpoint: Any = True,
) -> Array:
    return _uploaded(np.linspace(start, stop, num, endpoint=endpoint, dtype=dtype), device)


def broadcast_arrays(*arrays: Any) -> list[Any]:
    return list(np.broadcast_arrays(*arrays))


def meshgrid(*arrays: Any, indexing: Any = "xy") -> list[Any]:
    return list(np.meshgrid(*arrays, indexing=indexing))


def clip(x: Array, /, min: Any = None, max: Any = None) -> Any:
    return x.clip(min, max).astype(x.dtype, copy=False)


def sort(x: Any, /, *, axis: int = -1, descending: Any = False, stable: Any = True) -> Any:
    if not descending:
        return np.sort(x, axis, stable=stable)
    return np.flip(np.sort(np.flip(x, axis), axis, stable=stable), axis)


def argsort(x: Any, /, *, axis: int = -1, descending: Any = False, stable: Any = True) -> Any:
    if not descending:
        return np.argsort(x, axis, stable=stable)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=stable), axis)


def iinfo(type: Any, /) -> Any:
    return np.iinfo(type.dtype if isinstance(type, Array) else type)


def finfo(type: Any, /) -> Any:
    facts = np.finfo(type.dtype if isinstance(type, Array) else type)
    limits = {
        name: float(getattr(facts, name)) for name in ("eps", "max", "min", "smallest_normal")
    }
    return types.SimpleNamespace(bits=facts.bits, dtype=facts.dtype, **limits)


def _frequencies(function: Any) -> Any:
    def frequencies(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> Array:
        return _uploaded(function(n, d).astype(dtype), device)

    return frequencies


fft = types.SimpleNamespace(**{name: getattr(np.fft, name) for name in np.fft.__all__})
fft.fftfreq, fft.rfftfreq = map(_frequencies, (np.fft.fftfreq, np.fft.rfftfreq))


class __array_namespace_info__:
    def capabilities(self) -> dict[str, Any]:
        return np.__array_namespace_info__().capabilities()  # type: ignore[return-value]

    def default_device(self) -> Device:
        return find_device()

    def devices(self) -> list[Device]:
        return list(dict.fromkeys([find_device(), *find_devices()]))

    def default_dtypes(self, *, device: Any = None) -> dict[str, Any]:
        return np.__array_namespace_info__().default_dtypes()  # type: ignore[return-value]

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, Any]:
        found: Any = np.__array_namespace_info__().dtypes(kind=kind)
        lacking = ("float64", "complex128") if "float64" in _device(device).info["lacks"] else ()
        return {name: dtype for name, dtype in found.items() if name not in lacking}
