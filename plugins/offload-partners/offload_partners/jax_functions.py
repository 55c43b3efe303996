"""An `ol.jit` function as a primitive of JAX's, with rules for both modes and for `vmap`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from offload_compiler.api import forms
from offload_compiler.gradients.operators import Call, Operator, Pullback, Pushforward, Spec

_primitive = Primitive("offload_function")
_primitive.multiple_results = True


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    arrays, constants = list[Any](), list[Any]()
    form = forms.flatten((args, tuple(kwargs.items())), jax.Array, jax.Array, arrays, constants)
    arrays = [*map(jnp.asarray, arrays)]
    operator = Call(function, form, constants, [Spec(a.shape, a.dtype) for a in arrays])
    return operator.returned(_primitive.bind(*arrays, operator=operator))


def _types(operator: Operator) -> list[Any]:
    canonical = jax.dtypes.canonicalize_dtype
    return [jax.core.ShapedArray(shape, canonical(dtype)) for shape, dtype in operator.results]


def _run(*arrays: Any, operator: Operator) -> list[Any]:
    return [*map(jnp.asarray, operator.run(arrays))]


def _call_back(*arrays: Any, operator: Operator) -> Any:
    types = _types(operator)

    def run(*given: Any) -> list[Any]:
        pairs = zip(operator.run(given), types, strict=True)
        return [np.asarray(result, each.dtype) for result, each in pairs]

    return jax.pure_callback(run, [jax.ShapeDtypeStruct(t.shape, t.dtype) for t in types], *arrays)


def _push(arrays: Sequence[Any], tangents: Sequence[Any], *, operator: Operator) -> Any:
    results = _primitive.bind(*arrays, operator=operator)
    moving = {n: t for n, t in enumerate(tangents) if type(t) is not ad.Zero}
    pushforward = Pushforward(operator, [*moving])
    fixed = (*arrays, *map(jax.lax.stop_gradient, results))
    found = _primitive.bind(*fixed, *moving.values(), operator=pushforward)
    by_position = dict(zip(pushforward.outputs, found, strict=True))
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [by_position.get(n, zero) for n, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *operands: Any, operator: Pushforward) -> list[Any]:
    """JAX's cotangents are the conjugates of ours."""
    fixed, tangents = operands[: operator.fixed], operands[operator.fixed :]
    pairs = zip(operator.outputs, cotangents, strict=True)
    given = {n: jnp.conj(each) for n, each in pairs if type(each) is not ad.Zero}
    linear = [
        n for n, t in zip(operator.chosen, tangents, strict=True) if ad.is_undefined_primal(t)
    ]
    if not given:
        return [None] * len(operands)
    pullback = Pullback(operator.base, linear, [*given])
    found = map(jnp.conj, _primitive.bind(*fixed, *given.values(), operator=pullback))
    return [None] * len(fixed) + [*map(dict(zip(linear, found, strict=True)).get, operator.chosen)]


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], *, operator: Operator) -> Any:
    mapped = {
        n: jnp.moveaxis(arrays[n], axis, 0) for n, axis in enumerate(axes) if axis is not None
    }

    def one(rows: dict[int, Any]) -> Any:
        return _primitive.bind(*(rows.get(n, a) for n, a in enumerate(arrays)), operator=operator)

    return (results := jax.lax.map(one, mapped)), [0] * len(results)


_primitive.def_impl(_run)
_primitive.def_abstract_eval(lambda *_, operator: _types(operator))
mlir.register_lowering(_primitive, mlir.lower_fun(_call_back), cacheable=False)
ad.primitive_jvps[_primitive] = _push
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
