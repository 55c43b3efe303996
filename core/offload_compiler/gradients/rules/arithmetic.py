"""Sums, products, quotients and powers of elements."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from offload_compiler.api.bits import fma
from offload_compiler.gradients.primitives import RESULT, Wanted
from offload_compiler.gradients.rules.algebra import cast, conj, dtype_of, real, total
from offload_compiler.gradients.rules.chain_rule import (
    absorbing,
    chain,
    give_up_if_strict,
    has_nan,
    holds_anywhere,
    nan_where,
    of_product,
    past_singularity,
    product_tangent,
    pushed,
    tangent_past_singularity,
    term_of_product,
    zeros_are,
)
from offload_compiler.gradients.rules.declaring import (
    crosswise,
    method,
    modelled,
    named,
)
from offload_compiler.gradients.rules.elementwise import by_partials, declare, everywhere
from offload_compiler.stdlib.math.derivatives import RULES
from offload_compiler.stdlib.math.singularities import is_at_an_end, takes_a_high_root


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
declare([np.multiply, operator.mul], 2, of_product, product_tangent, crosswise)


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


def over(change: Any, divisor: Any) -> Any:
    """As `carried`. The reciprocal of a subnormal divisor would overflow."""
    quotient = change / divisor
    return np.where(change == 0, 0, quotient) if has_nan(quotient) else quotient


def _of_quotient(g: Any, wanted: Wanted, result: Any, a: Any, b: Any) -> Any:
    share = over(g, conj(cast(b, dtype_of(result))))
    if has_nan(share) and zeros_are("strict", "lenient"):
        share = np.where(np.isinf(b), 0, share)
    if not wanted[1]:
        return share, None
    return share, past_singularity((b == 0) & np.isinf(result), g, -chain(share, conj(result)))


def _quotient_tangent(tangents: Any, result: Any, a: Any, b: Any) -> Any:
    (da, db), divisor = tangents, cast(b, dtype_of(result))
    rise = _difference(da, None if db is None else term_of_product(db, result, da))
    found = over(rise, divisor)
    if db is None:
        return found
    found = tangent_past_singularity(b == 0, b, db != 0, found)
    return nan_where(np.isinf(b) & (db != db), found)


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
    return absorbing(x ** (p - 1), p)


def _by_exponent(result: Any, x: Any) -> Any:
    x = cast(x, dtype_of(result))
    return absorbing(result, np.log(x + (x == 0)))


def _is_singular_power(x: Any, p: Any) -> Any:
    is_steep = (real(p) < 1) & (p != 0)
    return False if is_steep is False else is_steep & (x == 0)


def _is_high_root(x: Any, p: Any) -> Any:
    """Most exponents spare it a look at the base."""
    is_high = takes_a_high_root(real(p))
    return is_high & is_at_an_end(x) if holds_anywhere(is_high) else False


def _of_power(g: Any, wanted: Wanted, result: Any, x: Any, p: Any) -> Any:
    of_exponent = chain(g, conj(_by_exponent(result, x))) if wanted[1] else None
    if not wanted[0]:
        return None, of_exponent
    of_base = chain(g, conj(_by_base(result, x, p)))
    give_up_if_strict(_is_high_root(x, p))
    return past_singularity(_is_singular_power(x, p), g, of_base), of_exponent


def _power_tangent(tangents: Any, result: Any, x: Any, p: Any) -> Any:
    dx, dp = tangents
    of_exponent = None if dp is None else pushed(dp, _by_exponent(result, x), p, result)
    if dx is None:
        return of_exponent
    of_base = pushed(dx, _by_base(result, x, p), x, result)
    is_high_root = _is_high_root(x, p)
    if holds_anywhere(is_singular := _is_singular_power(x, p) | is_high_root):
        is_unknown = ((real(p) < 0) & (dx != 0)) | (is_high_root & (dx == 0))
        of_base = tangent_past_singularity(is_singular, x, is_unknown, of_base)
    return total([of_base, of_exponent])


declare(
    [np.power, np.float_power, operator.pow, pow, math.pow],
    2,
    _of_power,
    _power_tangent,
    lambda wanted: [0] + [1] * wanted[0] + [RESULT] * wanted[1],
)
by_partials([np.square], lambda y, x: 2 * x)
by_partials([np.reciprocal], lambda y, x: -y * y, is_singular=lambda y, x: x == 0)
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
