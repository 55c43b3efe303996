"""JAX's arrays. To JAX, an elementwise function is a callback with a `custom_jvp`."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

from offload.errors import LaunchError
from offload.runtime.array import Array
from offload.runtime.platform import adopt
from offload.runtime.queue import Queue
from offload_compiler.api.framework_operands import as_array

_NUMBERS = (int, float, complex, np.generic)


def convert(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        raise LaunchError(
            "JAX is tracing this array, so it has no memory yet; launch inside a function "
            "with @ol.jit, or use ol.elementwise"
        )
    return value


def wrap(result: Any, like: Any) -> Any:
    if result.dtype.names:
        return result
    if isinstance(result, Array):
        return jnp.from_dlpack(result)
    return jax.device_put(result, next(iter(like.devices())))


def apply(ufunc: Any, args: Sequence[Any], out: Any, on: Any) -> Any:
    if not _is_traced(args):
        return ufunc.compute(args, out, on)
    if out is not None:
        raise LaunchError(f"JAX cannot trace {ufunc.__name__}() with out=; use what it returns")
    args = [_as_operand(ufunc.__name__, value) for value in args]
    places = [n for n, value in enumerate(args) if isinstance(value, jax.Array)]
    constants = [None if isinstance(value, jax.Array) else value for value in args]

    def with_constants(arrays: Sequence[Any]) -> list[Any]:
        given = iter(arrays)
        return [next(given) if value is None else value for value in constants]

    @jax.custom_jvp  # type: ignore[untyped-decorator, unused-ignore]
    def function(*arrays: Any) -> Any:
        return _call_back(ufunc, list(map(jnp.asarray, arrays)), with_constants, on)

    def with_tangents(arrays: Sequence[Any], tangents: Sequence[Any]) -> Any:
        """Linear in the tangents, so that JAX can transpose it for `grad`."""
        results, operands = function(*arrays), with_constants(list(map(jnp.asarray, arrays)))
        terms = [
            jax.tree.map(lambda slope, t=t: slope * t, ufunc.partial(n)(*operands, on=on))
            for n, t in zip(places, tangents, strict=True)
            if not isinstance(t, SymbolicZero) and t.dtype != jax.dtypes.float0
        ]
        return results, jax.tree.map(_total, results, *terms)

    function.defjvp(with_tangents, symbolic_zeros=True)
    return function(*(args[n] for n in places))


def call(function: Any, args: Any, kwargs: Any) -> Any:
    from offload_partners import jax_functions  # which loads the gradients

    return jax_functions.call(function, args, kwargs)


def _is_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_traced, value))
    return isinstance(value, jax.core.Tracer)


def _as_operand(name: str, value: Any) -> Any:
    """JAX's array; or a constant of the callback, where JAX lacks the type or would narrow it."""
    if isinstance(value, (jax.Array, *_NUMBERS)):
        return value
    if _is_traced(value):
        return jnp.asarray(value)
    data = as_array(name, value)
    host = data.numpy() if isinstance(data, Array) else data.copy()
    is_kept = host.dtype.kind in "biufc" and jax.dtypes.canonicalize_dtype(host.dtype) == host.dtype
    return jnp.asarray(host) if is_kept else host


def _total(result: Any, *terms: Any) -> Any:
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return np.zeros(result.shape, jax.dtypes.float0)
    return (
        functools.reduce(jnp.add, terms).astype(result.dtype) if terms else jnp.zeros_like(result)
    )


def _call_back(ufunc: Any, arrays: Sequence[Any], with_constants: Any, on: Any) -> Any:
    args = with_constants(arrays)
    if not _is_traced(arrays):
        return ufunc.compute(args, None, on)
    plan = ufunc.plan(args)
    results = tuple(
        jax.ShapeDtypeStruct(plan.shape + core, jax.dtypes.canonicalize_dtype(dtype))
        for core, dtype in zip(plan.cores, plan.dtypes, strict=True)
    )

    def run(context: Any, outs: Any, *buffers: Any) -> None:
        with contextlib.ExitStack() as stack:
            if isinstance(first := adopt(outs[0]), Array):
                place: Any = stack.enter_context(first.device.queue(context.stream))
                if on is not None:  # these buffers ignore the stream that `__dlpack__` is given
                    place.record().synchronize()
                    place = on
            else:
                place, outs, buffers = on, *(tuple(map(np.asarray, b)) for b in (outs, buffers))
            ufunc.compute(with_constants(buffers), tuple(outs), place)
            if isinstance(on, Queue):  # XLA takes the results as ready
                on.synchronize()

    # `vmap` adds an axis in front of each, so each needs all of the axes that broadcast.
    padded = [
        value.reshape((1,) * (len(plan.shape) + core - value.ndim) + value.shape)
        for value, core in zip(args, ufunc.core_ranks(len(args)), strict=True)
        if isinstance(value, jax.Array)
    ]
    found = buffer_callback(run, results, vmap_method="expand_dims")(*padded)
    return tuple(found) if plan.is_tuple else found[0]
