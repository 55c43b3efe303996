"""An `ol.jit` function as PyTorch's operator `offload::function`."""

from collections.abc import Sequence
from operator import index
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from offload.runtime.array import Array
from offload.runtime.host_arrays import is_writeable
from offload_compiler.api import forms
from offload_compiler.api.framework_operands import as_array
from offload_compiler.api.torch_operators import (
    TAGS,
    TORCH_DTYPES,
    is_differentiated,
    numpy_dtype,
    outside_graph,
    remember,
    table,
)
from offload_compiler.gradients.operators import (
    Call,
    Operator,
    Pullback,
    Pushforward,
    Spec,
    call_with,
    taken_apart,
)

_forms = SimpleNamespace()
"""Of each handle's result. Dynamo reads an attribute afresh, and a dict only once in a trace."""


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    tensors, constants = list[Any](), list[Any]()
    given = (args, tuple(kwargs.items()))
    form = forms.flatten(given, torch.Tensor, torch.Tensor, tensors, constants)
    specs = [Spec(tuple(tensor.shape), numpy_dtype(tensor)) for tensor in tensors]
    operator = Call(function, form, constants, specs)
    if torch._C._are_functorch_transforms_active() or not all(map(_is_plain, tensors)):
        return operator.returned(_Function.apply(operator, *tensors))
    return _in_place(operator, function, form, tensors, constants)


def _is_plain(tensor: Any) -> bool:
    return _has_memory(tensor) and not is_differentiated(tensor)


def _has_memory(tensor: Any) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta


def _in_place(
    operator: Call, function: Any, form: forms.Form, tensors: list[Any], constants: list[Any]
) -> Any:
    """With no gradient to record, it gets the tensors' own memory, and may change that."""
    is_pure, watched, unwatched = operator.is_pure, list[Any](), list[Any]()
    for tensor in (each for each in tensors if not each.is_inference()):
        if is_pure is None or _may_be_saved(tensor):
            watched.append((tensor, tensor.detach().clone()))
        else:
            unwatched.append(tensor)
    arrays = [as_array(function.__name__, tensor.detach()) for tensor in tensors]
    try:
        result = call_with(function, form, arrays, constants)
    finally:
        changed = [now for now, old in watched if not _are_equal(now, old)]
        torch.autograd.graph.increment_version(changed + unwatched)
    if changed:
        operator.note_change()
    own = {id(array): tensor for array, tensor in zip(arrays, tensors, strict=True)}
    is_operator = not changed and is_pure is not False
    values, result_form, others = operator.note(result) if is_operator else taken_apart(result)
    device = _device_of(tensors)
    converted = (own[id(v)] if id(v) in own else _as_tensor(v).to(device) for v in values)
    return forms.restore(result_form, converted, others)


def _may_be_saved(tensor: Any) -> bool:
    """For a backward pass, which a new version would refuse. That holds it, or its storage."""
    storage = tensor.untyped_storage()
    return bool(tensor._use_count() > 1 or torch._C._storage_Use_Count(storage._cdata) > 2)


def _are_equal(now: Any, old: Any) -> bool:
    return bool(torch.equal(now, old) or torch.allclose(now, old, 0, 0, equal_nan=True))


def _as_tensor(value: Any) -> Any:
    if isinstance(value, Array):
        return torch.from_dlpack(value)
    array = np.asarray(value)
    is_shareable = is_writeable(array) and all(stride >= 0 for stride in array.strides)
    return torch.from_numpy(array if is_shareable else array.copy())


def _device_of(tensors: Sequence[Any]) -> Any:
    return next((tensor.device for tensor in tensors if tensor.device.type != "cpu"), "cpu")


def _compute(operator: Operator, tensors: Sequence[Any]) -> list[Any]:
    results = operator.run([tensor.numpy(force=True) for tensor in tensors])
    return [torch.from_numpy(result).to(_device_of(tensors)) for result in results]


def _allocate(operator: Operator, tensors: Sequence[Any]) -> list[Any]:
    return [
        torch.empty(shape, dtype=TORCH_DTYPES[dtype], device=_device_of(tensors))
        for shape, dtype in operator.results
    ]


class _Function(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(operator: Operator, *tensors: Any) -> Any:
        if all(map(_has_memory, tensors)):
            return tuple(_compute(operator, tensors))
        return tuple(torch.ops.offload.function(remember(operator), list(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.operator, *tensors = inputs
        # Copies, so that the caller may go on to change a result in place.
        saved = (*tensors, *(result.detach().clone() for result in output))
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        pairs = zip(output, ctx.operator.results, strict=True)
        ctx.mark_non_differentiable(*(result for result, spec in pairs if not spec.has_derivative))
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        needed = ctx.needs_input_grad[1:]
        pullback = Pullback(ctx.operator, _positions(needed), _positions(map(_is_given, grads)))
        if not pullback.outputs:
            return None, *(None for _ in needed)
        found = _Function.apply(pullback, *ctx.saved_tensors, *filter(_is_given, grads))
        return None, *_spread(found, pullback.chosen, len(needed))

    @staticmethod
    def jvp(ctx: Any, _: Any, *tangents: Any) -> Any:
        pushforward = Pushforward(ctx.operator, _positions(map(_is_given, tangents)))
        found = _Function.apply(pushforward, *ctx.saved_tensors, *filter(_is_given, tangents))
        return _spread(found, pushforward.outputs, len(ctx.operator.results))

    @staticmethod
    def vmap(info: Any, axes: Any, operator: Operator, *tensors: Any) -> Any:
        pairs = list(zip(tensors, axes[1:], strict=True))
        rows = [
            _Function.apply(
                operator, *(t if axis is None else t.select(axis, n) for t, axis in pairs)
            )
            for n in range(info.batch_size)
        ]
        if not rows:
            empty = _allocate(operator, tensors)
            return tuple(each.unsqueeze(0)[:0] for each in empty), (0,) * len(empty)
        return tuple(map(torch.stack, zip(*rows, strict=True))), (0,) * len(rows[0])


def _is_given(tensor: Any) -> bool:
    return tensor is not None


def _positions(flags: Any) -> list[int]:
    return [position for position, flag in enumerate(flags) if flag]


def _spread(values: Sequence[Any], positions: Sequence[int], count: int) -> tuple[Any, ...]:
    return tuple(map(dict(zip(positions, values, strict=True)).get, range(count)))


torch.library.define("offload::function", "(str handle, Tensor[] args) -> Tensor[]", tags=TAGS)
torch.library.impl("offload::function", "default", lambda key, args: _compute(table[key], args))
torch.library.register_fake("offload::function", lambda key, args: _allocate(table[key], args))


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator, unused-ignore]
def _call_in_graph(handle: str, *tensors: Any) -> Any:
    return _Function.apply(table[handle], *tensors)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _traced(function: Any, form: Any, types: Any, numbers: Any, *constants: Any) -> Any:
    """Its handle, or None if it cannot be an operator."""
    try:
        specs = [Spec(shape, numpy_dtype(torch.empty(0, dtype=dtype))) for shape, dtype in types]
        outcome = (operator := Call(function, form, constants, specs, numbers)).expect()
    except Exception:  # the plain call, outside the graph, may work; or else tells what is wrong
        return None
    setattr(_forms, handle := remember(operator), (outcome.form, outcome.constants))
    return handle


def traced_call(function: Any, args: Any, kwargs: Any) -> Any:
    """What `torch.compile` reads. Floats travel as tensors; `index` makes constants of sizes."""
    leaves: list[Any] = []
    constants: list[Any] = []
    given, kinds = (args, tuple(kwargs.items())), (torch.Tensor, np.ndarray, float)
    form = forms.flatten(given, kinds, torch.Tensor, leaves, constants)
    has_tensor = any([isinstance(leaf, torch.Tensor) for leaf in leaves])  # noqa: C419
    if not (has_tensor and all([c is None or isinstance(c, int | str) for c in constants])):  # noqa: C419
        return outside_graph(function, args, kwargs)
    numbers = tuple([isinstance(leaf, float) for leaf in leaves])
    tensors = [
        torch.full((), leaf, dtype=torch.float64) if is_number else torch.as_tensor(leaf)
        for leaf, is_number in zip(leaves, numbers, strict=True)
    ]
    types = tuple([(tuple([index(n) for n in t.shape]), t.dtype) for t in tensors])
    constants = [index(c) if type(c) is int else c for c in constants]
    handle = _traced(function, form, types, numbers, *constants)
    if handle is None:
        return outside_graph(function, args, kwargs)
    result_form, others = getattr(_forms, handle)
    return forms.restore(result_form, iter(_call_in_graph(handle, *tensors)), others)
