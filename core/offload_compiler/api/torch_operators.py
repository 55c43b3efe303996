"""Elementwise functions and launches as PyTorch's custom operators.

An operator takes only tensors and plain values. So the function or the kernel is a handle to a
table here, and Python's numbers travel as tensors, which keeps them out of the compiled graph.
"""

import contextlib
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from offload.discovery.adapters import module_for
from offload.errors import LaunchError
from offload.runtime.host_arrays import is_writeable
from offload.runtime.platform import adopt
from offload.runtime.queue import Queue
from offload_compiler.api import forms
from offload_compiler.api.framework_operands import as_array
from offload_compiler.api.kernel import written_arrays

_DTYPES: dict[Any, np.dtype[Any]] = module_for("torch").DTYPES
TORCH_DTYPES = {dtype: own for own, dtype in _DTYPES.items()}
_NUMBERS = {"b": bool, "i": int, "f": float, "c": complex}
_CARRIERS = {"b": torch.bool, "i": torch.int64, "f": torch.float64, "c": torch.complex128}
_LEAVES = (torch.Tensor, np.ndarray, int, float, complex)
_TENSOR, _SCALAR = "t", "s"
TAGS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()
"""The operators wait for their stream, which no CUDA graph can hold."""

table: dict[str, Any] = {}


def remember(entry: Any) -> str:
    """No other process has the handle, or PyTorch's caches could give it another's code."""
    for handle, known in table.items():
        if known == entry:
            return handle
    table[handle := uuid.uuid4().hex] = entry
    return handle


def _pack(value: Any) -> tuple[str, Any]:
    """A letter for its kind, and a tensor."""
    if isinstance(value, torch.Tensor):
        return _TENSOR, value
    if isinstance(value, np.generic):
        return _SCALAR, torch.as_tensor(value)
    for letter, kind in _NUMBERS.items():
        if isinstance(value, kind):
            return letter, torch.full((), value, dtype=_CARRIERS[letter], device="cpu")
    return _TENSOR, torch.as_tensor(np.asarray(value))  # PyTorch would round a list to float32


def _is_traceable(value: Any) -> bool:
    """Whether Dynamo can make a tensor of it, with nothing lost."""
    if type(value) in (list, tuple):
        return all([not isinstance(item, torch.Tensor) and _is_traceable(item) for item in value])  # noqa: C419
    return isinstance(value, torch.Tensor | int | float | complex) or type(value) is np.ndarray


def _as_operand(name: str, value: Any) -> Any:
    """A tensor or a number."""
    if isinstance(value, torch.Tensor | int | float | complex):
        return value
    data = as_array(name, value)
    if data.dtype not in TORCH_DTYPES:
        raise LaunchError(
            f"{name}() cannot take {data.dtype} beside a tensor, since PyTorch lacks that type; "
            "pass numbers in its place, or NumPy's arrays throughout"
        )
    if isinstance(value, np.generic):
        return value
    if not isinstance(data, np.ndarray):
        return torch.from_dlpack(data)
    is_shareable = is_writeable(data) and all(
        stride >= 0 and stride % data.itemsize == 0 for stride in data.strides
    )
    return torch.from_numpy(data if is_shareable else data.copy())


def _unpack(letter: str, tensor: Any) -> Any:
    if letter == _TENSOR:
        return tensor.detach()
    return numpy_dtype(tensor).type(tensor.item()) if letter == _SCALAR else tensor.item()


def numpy_dtype(tensor: Any) -> np.dtype[Any]:
    if tensor.dtype not in _DTYPES:
        raise LaunchError(f"kernels lack {tensor.dtype}; convert the tensor, as with .float()")
    return _DTYPES[tensor.dtype]


@contextlib.contextmanager
def _place(tensors: Sequence[Any], on: Any) -> Iterator[Any]:
    """On a GPU, the current stream. It is waited for, since only a wait reports a fault."""
    tensor = next((each for each in tensors if each.is_cuda), None)
    if on is not None or tensor is None:
        yield on
        if isinstance(on, Queue):  # PyTorch takes the results as ready
            on.synchronize()
        return
    array: Any = adopt(tensor.detach())
    with array.device.queue(torch.cuda.current_stream(tensor.device)) as queue:
        yield queue


# Elementwise functions


def _allocate(ufunc: Any, kinds: str, tensors: Sequence[Any]) -> list[Any]:
    """Reads only shapes and types. The axes that broadcast may be symbolic."""
    examples, loops = [], []
    for letter, tensor, core in zip(kinds, tensors, ufunc.core_ranks(len(kinds)), strict=True):
        first = max(tensor.ndim - core, 0)
        shape = tuple(map(int, tensor.shape[first:]))
        loops.append(tensor.shape[:first])
        is_number = letter in _NUMBERS
        examples.append(
            _NUMBERS[letter](1)
            if is_number
            else np.broadcast_to(numpy_dtype(tensor).type(1), shape)
        )
    plan = ufunc.plan(examples)
    try:
        loop = tuple(torch.broadcast_shapes(*loops))
    except (RuntimeError, ValueError):
        listed = " and ".join(str(tuple(tensor.shape)) for tensor in tensors)
        raise LaunchError(
            f"{ufunc.__name__}() cannot broadcast the shapes {listed} together"
        ) from None
    device = next((t.device for t in tensors if t.device.type != "cpu"), "cpu")
    return [
        torch.empty(loop + core, dtype=TORCH_DTYPES[dtype], device=device)
        for core, dtype in zip(plan.cores, plan.dtypes, strict=True)
    ]


def _compute(ufunc: Any, on: Any, kinds: str, tensors: Sequence[Any]) -> list[Any]:
    results = _allocate(ufunc, kinds, tensors)
    args = [_unpack(k, t.resolve_conj().resolve_neg()) for k, t in zip(kinds, tensors, strict=True)]
    with _place(results, on) as place:
        ufunc.compute(args, tuple(results), place)
    return results


def _pulled(grad: Any, slope: Any, results: int) -> Any:
    """One result's share of the gradient by a real argument."""
    if results > 1 and type(grad) is not torch.Tensor:
        # A compiled graph gets zeros for a result that is not used, whose slope may be inf.
        slope = torch.where(slope.isfinite() | grad.any(), slope, 0)
    return (grad * slope.conj()).real


def _gradients(
    ufunc: Any, on: Any, kinds: str, tensors: Sequence[Any], needed: Sequence[bool], grads: Any
) -> list[Any]:
    """Made of the same operator, so that it can be differentiated in turn."""
    found: list[Any] = [None] * len(tensors)
    if all(grad is None for grad in grads):
        return found
    for n in (n for n, is_needed in enumerate(needed) if is_needed):
        slopes = _differentiable(ufunc.partial(n), on, kinds, tensors)
        terms = [
            _pulled(g, s, len(grads)) for g, s in zip(grads, slopes, strict=True) if g is not None
        ]
        found[n] = sum(terms[1:], terms[0]).sum_to_size(tensors[n].shape).to(tensors[n].dtype)
    return found


class _Function(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """The derivatives in both modes, and the rule for `vmap`."""

    @staticmethod
    def forward(ufunc: Any, on: Any, kinds: str, *tensors: Any) -> Any:
        if all(type(t) in (torch.Tensor, torch.nn.Parameter) and not t.is_meta for t in tensors):
            return tuple(_compute(ufunc, on, kinds, tensors))
        return tuple(_below_autograd(remember((ufunc, on)), kinds, tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.call, ctx.dtypes = inputs[:3], [result.dtype for result in output]
        ctx.save_for_backward(*inputs[3:])
        ctx.save_for_forward(*inputs[3:])
        ctx.mark_non_differentiable(
            *(r for r in output if not r.dtype.is_floating_point and not r.dtype.is_complex)
        )
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        (ufunc, on, kinds), needed = ctx.call, ctx.needs_input_grad[3:]
        return None, None, None, *_gradients(ufunc, on, kinds, ctx.saved_tensors, needed, grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        (ufunc, on, kinds), totals = ctx.call, [0] * len(ctx.dtypes)
        for n, tangent in enumerate(tangents[3:]):
            if tangent is not None:
                slopes = _differentiable(ufunc.partial(n), on, kinds, ctx.saved_tensors)
                totals = [t + slope * tangent for t, slope in zip(totals, slopes, strict=True)]
        pairs: Any = zip(totals, ctx.dtypes, strict=True)
        return tuple(t.to(d) if d.is_floating_point or d.is_complex else None for t, d in pairs)

    @staticmethod
    def vmap(info: Any, axes: Any, ufunc: Any, on: Any, kinds: str, *tensors: Any) -> Any:
        parts = list(zip(tensors, axes[3:], ufunc.core_ranks(len(tensors)), strict=True))
        rank = max(t.ndim - core - (axis is not None) for t, axis, core in parts)
        aligned = [
            t if axis is None else t.movedim(axis, 0)[:, *[None] * (rank + core + 1 - t.ndim)]
            for t, axis, core in parts
        ]
        results = _Function.apply(ufunc, on, kinds, *aligned)
        return results, (0,) * len(results)


def _differentiable(ufunc: Any, on: Any, kinds: str, tensors: Sequence[Any]) -> Any:
    return _Function.apply(ufunc, on, kinds, *tensors)


def _below_autograd(handle: str, kinds: str, tensors: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.offload.elementwise(handle, kinds, list(tensors))


def _with_autograd(handle: str, kinds: str, tensors: Sequence[Any]) -> Any:
    """`torch.library.register_autograd` has no forward mode, and drops a tangent in silence."""
    if any(map(is_differentiated, tensors)):
        return list(_call_in_graph(handle, kinds, *tensors))
    return _below_autograd(handle, kinds, tensors)


torch.library.define(
    "offload::elementwise", "(str handle, str kinds, Tensor[] args) -> Tensor[]", tags=TAGS
)
torch.library.impl(
    "offload::elementwise", "default", lambda handle, *args: _compute(*table[handle], *args)
)
torch.library.register_fake(
    "offload::elementwise", lambda handle, *args: _allocate(table[handle][0], *args)
)
torch.library.impl("offload::elementwise", "Autograd", _with_autograd)


def _pack_all(values: Sequence[Any]) -> tuple[str, list[Any]]:
    packed = [_pack(value) for value in values]
    return "".join([letter for letter, _ in packed]), [tensor for _, tensor in packed]


def _outs(out: Any) -> tuple[Any, ...]:
    return () if out is None else out if isinstance(out, tuple) else (out,)


def _kind(dtype: Any) -> int:
    """Its place among bools, integers, floats and complex numbers."""
    return 3 if dtype.is_complex else 2 if dtype.is_floating_point else int(dtype != torch.bool)


def _deliver(ufunc: Any, results: Sequence[Any], outs: Sequence[Any]) -> Any:
    if outs and len(outs) != len(results):
        raise LaunchError(
            f"{ufunc.__name__}() has {len(results)} result(s), and out= has {len(outs)}"
        )
    delivered = list(results)
    for n, own in enumerate(outs):
        if own is None:
            continue
        if not isinstance(own, torch.Tensor):
            raise LaunchError(
                f"{ufunc.__name__}() has a gradient here, which an out= of {type(own).__name__} "
                "would lose; pass a tensor, or detach the inputs"
            )
        if _kind(results[n].dtype) > _kind(own.dtype):
            raise LaunchError(
                f"{ufunc.__name__}() gives {results[n].dtype}, "
                f"which does not fit an out= of {own.dtype}"
            )
        delivered[n] = own.copy_(results[n])
    return tuple(delivered) if len(delivered) > 1 else delivered[0]


def is_differentiated(tensor: Any) -> bool:
    return (tensor.requires_grad and torch.is_grad_enabled()) or _has_tangent(tensor)


def _has_tangent(tensor: Any) -> bool:
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def apply(ufunc: Any, args: Sequence[Any], out: Any, on: Any) -> Any:
    if out is not None:
        given = [value for value in (*args, *_outs(out)) if isinstance(value, torch.Tensor)]
        if not any(map(is_differentiated, given)):
            with _place(given, on) as place:
                return ufunc.compute(args, out, place)
    kinds, tensors = _pack_all([_as_operand(ufunc.__name__, value) for value in args])
    return _deliver(ufunc, _differentiable(ufunc, on, kinds, tensors), _outs(out))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _handle_of_function(ufunc: Any, on: Any) -> str:
    return remember((ufunc, on))


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator, unused-ignore]
def _call_in_graph(handle: str, kinds: str, *tensors: Any) -> Any:
    """`torch.func` cannot transform the bare operator."""
    ufunc, on = table[handle]
    return _differentiable(ufunc, on, kinds, tensors)


@torch.compiler.disable  # type: ignore[untyped-decorator, unused-ignore]
def outside_graph(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def traced_call(ufunc: Any, args: Sequence[Any], out: Any, on: Any) -> Any:
    outs = _outs(out)
    if not all(
        [_is_traceable(value) for value in args] + [isinstance(o, torch.Tensor) for o in outs]
    ):
        return outside_graph(ufunc, args, {"out": out, "on": on})
    kinds, tensors = _pack_all(args)
    results = _call_in_graph(_handle_of_function(ufunc, on), kinds, *tensors)
    delivered = _deliver(ufunc, results, outs)
    if any(isinstance(value, torch.Tensor) for value in (*args, *outs)):
        return delivered
    return tuple(r.numpy() for r in results) if len(results) > 1 else results[0].numpy()


# Launches

_NO_GRADIENT = (
    "a kernel has no gradient, and this tensor requires one or has a tangent; launch it inside an "
    "ol.jit function or a torch.autograd.Function, or pass tensor.detach()"
)


def _arguments(form: Any, names: Any, leaves: Any, constants: Any) -> tuple[Any, dict[str, Any]]:
    args, values = forms.restore(form, iter(leaves), constants)
    return args, dict(zip(names, values, strict=True))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _handle_of_launch(kernel: Any, on: Any, call: Any, types: Any, *constants: Any) -> str:
    """Then a colon, and for each leaf "w" if the kernel writes it, else "r"."""
    form, names, kinds, rank, group = call
    examples = [
        _NUMBERS[letter](1)
        if letter in _NUMBERS
        else _example(letter, _DTYPES.get(dtype), dtype, shape)
        for letter, (dtype, shape) in zip(kinds, types, strict=True)
    ]
    written = written_arrays(kernel, rank, group, *_arguments(form, names, examples, constants))
    roles = "".join("w" if any(e is array for array in written) else "r" for e in examples)
    return f"{remember((kernel, on, call, constants, roles))}:{roles}"


def _example(letter: str, dtype: Any, own: Any, shape: Any) -> Any:
    if dtype is None:
        raise LaunchError(f"kernels lack {own}; convert the tensor, as with .float()")
    return dtype.type(1) if letter == _SCALAR else np.broadcast_to(dtype.type(0), shape)


def _launch(handle: str, shape: Any, read: Any, written: Any) -> None:
    kernel, on, (form, names, kinds, _, group), constants, roles = table[handle]
    if any(map(_has_tangent, (*read, *written))):
        raise LaunchError(_NO_GRADIENT)
    sources = {"r": iter(read), "w": iter(written)}
    leaves = [_unpack(k, next(sources[role])) for k, role in zip(kinds, roles, strict=True)]
    args, kwargs = _arguments(form, names, leaves, constants)
    with _place([*written, *read], on) as place:
        kernel.over(tuple(shape), group=group, on=place)(*args, **kwargs)


torch.library.define(
    "offload::launch",
    "(str handle, SymInt[] shape, Tensor[] read, Tensor(a!)[] written) -> ()",
    tags=TAGS,
)
torch.library.impl("offload::launch", "default", _launch)
torch.library.register_fake("offload::launch", lambda *args: None)


def _static_shape(tensor: Any) -> tuple[int, ...]:
    """A kernel's small arrays may take their shapes from it."""
    is_static = torch.fx.experimental.symbolic_shapes.has_static_value
    return tuple([int(extent) if is_static(extent) else 1 for extent in tensor.shape])


def _plain_launch(kernel: Any, shape: Any, group: Any, on: Any, args: Any, kwargs: Any) -> None:
    kernel.over(shape, group=group, on=on)(*args, **kwargs)


def traced_launch(kernel: Any, shape: Any, group: Any, on: Any, args: Any, kwargs: Any) -> None:
    leaves: list[Any] = []
    constants: list[Any] = []
    form = forms.flatten((args, tuple(kwargs.values())), _LEAVES, torch.Tensor, leaves, constants)
    if not all([_is_traceable(leaf) for leaf in leaves]):  # noqa: C419
        outside_graph(_plain_launch, (kernel, shape, group, on, args, kwargs), {})
        return
    kinds, tensors = _pack_all(leaves)
    # Dynamo shows a NumPy scalar as an array with no axes.
    kinds = "".join(
        [
            _SCALAR if isinstance(leaf, np.ndarray) and not leaf.ndim else letter
            for letter, leaf in zip(kinds, leaves, strict=True)
        ]
    )
    if any(is_differentiated(tensor) for tensor in tensors):
        raise LaunchError(_NO_GRADIENT)
    extents = list(shape) if isinstance(shape, tuple | list) else [shape]
    call = (form, tuple(kwargs), kinds, len(extents), group)
    types = tuple([(tensor.dtype, _static_shape(tensor)) for tensor in tensors])
    handle, roles = _handle_of_launch(kernel, on, call, types, *constants).split(":")
    read = [tensor for tensor, role in zip(tensors, roles, strict=True) if role == "r"]
    written = [tensor for tensor, role in zip(tensors, roles, strict=True) if role == "w"]
    torch.ops.offload.launch(handle, extents, read, written)
