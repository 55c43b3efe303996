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

_NUMBERS = (int, float, complex, np.generic)


def convert(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        raise LaunchError(
            "JAX is tracing this array, so it has no memory yet; use ol.elementwise, or launch "
            "inside jax.pure_callback"
        )
    return value


def wrap(result: Any, like: Any) -> Any:
    if result.dtype.names:
        return result
    if isinstance(result, Array):
        return jnp.from_dlpack(result)
    return jax.device_put(result, next(iter(like.devices())))


def apply(ufunc: Any, args: Sequence[Any], out: Any, on: Any) -> Any:
    if not any(isinstance(value, jax.core.Tracer) for value in args):
        return ufunc.compute(args, out, on)
    if out is not None:
        raise LaunchError(f"JAX cannot trace {ufunc.__name__}() with out=; use what it returns")
    places = [n for n, value in enumerate(args) if not isinstance(value, _NUMBERS)]
    numbers = [value if isinstance(value, _NUMBERS) else None for value in args]

    def with_numbers(arrays: Sequence[Any]) -> list[Any]:
        given = iter(arrays)
        return [next(given) if value is None else value for value in numbers]

    @jax.custom_jvp  # type: ignore[untyped-decorator, unused-ignore]
    def function(*arrays: Any) -> Any:
        return _call_back(ufunc, arrays, with_numbers, on)

    def with_tangents(arrays: Sequence[Any], tangents: Sequence[Any]) -> Any:
        """Linear in the tangents, so that JAX can transpose it for `grad`."""
        results, operands = function(*arrays), with_numbers(arrays)
        terms = [
            jax.tree.map(lambda slope, t=t: slope * t, ufunc.partial(n)(*operands, on=on))
            for n, t in zip(places, tangents, strict=True)
            if not isinstance(t, SymbolicZero) and t.dtype != jax.dtypes.float0
        ]
        return results, jax.tree.map(_total, results, *terms)

    function.defjvp(with_tangents, symbolic_zeros=True)
    return function(*(jnp.asarray(args[n]) for n in places))


def _total(result: Any, *terms: Any) -> Any:
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return np.zeros(result.shape, jax.dtypes.float0)
    return (
        functools.reduce(jnp.add, terms).astype(result.dtype) if terms else jnp.zeros_like(result)
    )


def _call_back(ufunc: Any, arrays: Sequence[Any], with_numbers: Any, on: Any) -> Any:
    args = with_numbers(arrays)
    if not any(isinstance(array, jax.core.Tracer) for array in arrays):
        return ufunc.compute(args, None, on)
    plan = ufunc.plan(args)
    results = tuple(
        jax.ShapeDtypeStruct(plan.shape + core, jax.dtypes.canonicalize_dtype(dtype))
        for core, dtype in zip(plan.cores, plan.dtypes, strict=True)
    )

    def run(context: Any, outs: Any, *buffers: Any) -> None:
        with contextlib.ExitStack() as stack:
            if isinstance(first := adopt(outs[0]), Array):
                place = on or stack.enter_context(first.device.queue(context.stream))
            else:
                place, outs, buffers = on, *(tuple(map(np.asarray, b)) for b in (outs, buffers))
            ufunc.compute(with_numbers(buffers), tuple(outs), place)

    # `vmap` adds an axis in front of each, so each needs all of the axes that broadcast.
    padded = [
        value.reshape((1,) * (len(plan.shape) + core - value.ndim) + value.shape)
        for value, core in zip(args, ufunc.core_ranks(len(args)), strict=True)
        if not isinstance(value, _NUMBERS)
    ]
    found = buffer_callback(run, results, vmap_method="expand_dims")(*padded)
    return tuple(found) if plan.is_tuple else found[0]
