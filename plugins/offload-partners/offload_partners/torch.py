"""PyTorch's tensors. DLPack drops their lazy negation, and tells autograd nothing of a write."""

import functools
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from offload.errors import LaunchError

_NUMBERS = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
_RULES = ("__torch_dispatch__", "__torch_function__", "__getitem__", "__setitem__")
DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in [*_NUMBERS.split(), "complex64", "complex128"]
    if hasattr(torch, name)
}


class _Exported:
    __slots__ = ("__array_interface__", "tensor")

    __array_interface__: dict[str, Any]
    tensor: Any


class Tensor:
    """One on a GPU. PyTorch exports it only while that GPU is the current one."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, torch.cuda.current_stream(self._tensor.device).cuda_stream

    def __dlpack__(self, **options: Any) -> Any:
        with torch.cuda.device(self._tensor.device):
            return self._tensor.__dlpack__(**options)


@functools.lru_cache(256)
def _own_rule(kind: type) -> str | None:
    """By which a subclass changes what its operators mean. A Parameter only switches them off."""
    bases = kind.__mro__[: kind.__mro__.index(torch.Tensor)]
    defined = {name for base in bases if base is not torch.nn.Parameter for name in vars(base)}
    return next((name for name in _RULES if name in defined), None)


def convert(tensor: Any) -> Any:
    """A plain tensor on the host as NumPy's view of it. Any other goes on to DLPack.

    `__dlpack__` takes several times as long, and `numpy()` bars the tensor from being resized.
    """
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.is_neg() or tensor.is_conj():
        what, cure = ("negated", "neg") if tensor.is_neg() else ("conjugated", "conj")
        raise LaunchError(
            f"this tensor is {what} lazily, so its memory holds other values than it shows; "
            f"pass tensor.resolve_{cure}()"
        )
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise LaunchError(
            "a kernel has no derivative, and this tensor has a tangent; use ol.elementwise, or "
            "pass tensor.detach()"
        )
    kind: Any = type(tensor)
    if kind is not torch.Tensor and (method := _own_rule(kind)):
        raise LaunchError(
            f"a {kind.__name__} has its own {method}, which offload would bypass; pass a "
            "plain tensor of the numbers that you mean"
        )
    if tensor.requires_grad:
        if torch.is_grad_enabled():
            raise LaunchError(
                "a kernel has no gradient, and this tensor requires one; use ol.elementwise, "
                "launch inside an ol.jit function or a torch.autograd.Function, or pass "
                "tensor.detach()"
            )
        tensor = tensor.detach()
    if tensor.is_cuda:  # as AMD's are too
        return Tensor(tensor)
    dtype = DTYPES.get(tensor.dtype)
    if kind is not torch.Tensor or dtype is None:
        return tensor
    try:
        address = tensor.data_ptr() if tensor.is_cpu else 0
        size = dtype.itemsize
        strides = None if tensor.is_contiguous() else tuple([size * n for n in tensor.stride()])
        shape = tuple(tensor.shape)
    except RuntimeError:  # it is sparse, or nested
        return tensor
    if not address:
        return tensor
    exported = _Exported()
    exported.tensor = tensor
    exported.__array_interface__ = {
        "version": 3,
        "data": (address, False),
        "shape": shape,
        "strides": strides,
        "typestr": dtype.str,
    }
    return np.asarray(exported)


def mark_written(tensor: Any) -> None:
    """So that `backward` refuses a tensor that it saved, as after any other write in place."""
    if isinstance(tensor, torch.Tensor) and not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def wrap(result: Any, like: Any) -> Any:
    if result.dtype.names:
        return result
    return torch.from_numpy(result) if isinstance(result, np.ndarray) else torch.from_dlpack(result)


def apply(ufunc: Any, args: Any, out: Any, on: Any) -> Any:
    from offload_compiler.api import torch_operators  # which registers operators

    return torch_operators.apply(ufunc, args, out, on)


def call(function: Any, args: Any, kwargs: Any) -> Any:
    from offload_compiler.gradients import torch_functions  # which registers an operator

    return torch_functions.call(function, args, kwargs)
