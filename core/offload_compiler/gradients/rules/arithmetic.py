"""Sums, products, quotients and powers of elements."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from offload_compiler.api.bits import fma
from offload_compiler.gradients.primitives import RESULT, Wanted
from offload_compiler.gradients.rules.algebra import (
    cast,
    chain,
    chained_tangent,
    conj,
    dtype_of,
    has_nan,
    of_product,
    total,
)
from offload_compiler.gradients.rules.declaring import (
    crosswise,
    method,
    modelled,
    named,
)
from offload_compiler.gradients.rules.elementwise import by_partials, declare, everywhere
from offload_compiler.stdlib.math.derivatives import RULES


def _difference(da: Any, db: Any) -> Any:
    return da if db is None else -db if da is None else da - db


declare(
    [np.add, operator.add],
    2,
    lambda g, wanted, result, a, b: (g, g),
    lambda tangents, result, a, b: total(tangents),
    (),
)
declare(
    [np.subtract, operator.sub],
    2,
    lambda g, wanted, result, a, b: (g, -g if wanted[1] else None),
    lambda tangents, result, a, b: _difference(*tangents),
    (),
)
declare([np.multiply, operator.mul], 2, of_product, chained_tangent, crosswise)


def _scaling(functions: Iterable[Any], scaled: Callable[[Any], Any]) -> None:
    declare(
        functions,
        1,
        lambda g, wanted, result, x: (scaled(g),),
        lambda tangents, result, x: scaled(tangents[0]),
        (),
    )


_scaling([np.negative, operator.neg], lambda g: -g)
_scaling([np.positive, operator.pos], lambda g: g)
_scaling([np.conjugate, method("conj"), method("conjugate")], conj)
_scaling([np.deg2rad, *everywhere("radians")], lambda g: g * (math.pi / 180))
_scaling([np.rad2deg, *everywhere("degrees")], lambda g: g * (180 / math.pi))


def over(g: Any, divisor: Any) -> Any:
    """As `chain`. The reciprocal of a subnormal divisor would overflow."""
    quotient = g / divisor
    if not has_nan(quotient):
        return quotient
    return np.where((g == 0) | np.isinf(divisor), 0, quotient)


def _of_quotient(g: Any, wanted: Wanted, result: Any, a: Any, b: Any) -> Any:
    share = over(g, conj(cast(b, dtype_of(result))))
    return share, -chain(share, conj(result)) if wanted[1] else None


def _quotient_tangent(tangents: Any, result: Any, a: Any, b: Any) -> Any:
    da, db = tangents
    rise = _difference(da, None if db is None else chain(db, result))
    return over(rise, cast(b, dtype_of(result)))


declare(
    [np.divide, operator.truediv, over],
    2,
    _of_quotient,
    _quotient_tangent,
    lambda wanted: [1, RESULT] if wanted[1] else [1],
)


def _by_base(result: Any, x: Any, p: Any) -> Any:
    x = cast(x, dtype_of(result))
    if type(p) is int:  # only so is it known to be constant in every level
        return 0 if p == 0 else 2 * x if p == 2 else p * x ** (p - 1)
    p = cast(p, dtype_of(result))
    return chain(x ** (p - 1), p)


def _by_exponent(result: Any, x: Any) -> Any:
    x = cast(x, dtype_of(result))
    return chain(result, np.log(x + (x == 0)))


def _of_power(g: Any, wanted: Wanted, result: Any, x: Any, p: Any) -> Any:
    return (
        chain(g, conj(_by_base(result, x, p))) if wanted[0] else None,
        chain(g, conj(_by_exponent(result, x))) if wanted[1] else None,
    )


def _power_tangent(tangents: Any, result: Any, x: Any, p: Any) -> Any:
    dx, dp = tangents
    return total(
        [
            None if dx is None else chain(dx, _by_base(result, x, p)),
            None if dp is None else chain(dp, _by_exponent(result, x)),
        ]
    )


declare(
    [np.power, np.float_power, operator.pow, pow, math.pow],
    2,
    _of_power,
    _power_tangent,
    lambda wanted: [0] + [1] * wanted[0] + [RESULT] * wanted[1],
)
by_partials([np.square], lambda y, x: 2 * x)
by_partials([np.reciprocal], lambda y, x: -y * y)
by_partials(
    [np.remainder, np.fmod, operator.mod, math.fmod, math.remainder],
    lambda y, x, divisor: 1,
    lambda y, x, divisor: RULES["remainder"](y, x, divisor)[1],
)
by_partials(
    [fma, *named(math, "fma")], lambda y, a, b, c: b, lambda y, a, b, c: a, lambda y, a, b, c: 1
)


@modelled(divmod, np.divmod)
def _divmod(x1: Any, x2: Any, /) -> Any:
    return None, x1 % x2
