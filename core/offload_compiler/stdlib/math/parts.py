"""A number's parts and divisors, and closeness."""

import math
from typing import Any

import numpy as np

from offload_compiler.api.bits import bitcast
from offload_compiler.stdlib.math.floats import bits_of, fraction_bits, pick, power_of_two
from offload_compiler.stdlib.math.primitives import copysign, fma, rint, trunc

_SQUARES = (1e1, 1e2, 1e4, 1e8, 1e16)


def frexp(x: Any) -> tuple[Any, Any]:
    if not 0 < abs(x) < math.inf:
        return x, np.int32(0)
    is_subnormal = abs(x) < pick(x, 2.0**-126, 2.0**-1022)
    bits = bits_of(x * 2.0**54 if is_subnormal else x)
    exponent = ((bits >> fraction_bits(x)) & pick(x, 255, 2047)) - pick(x, 126, 1022)
    fraction = bitcast(bits - (exponent << fraction_bits(x)), type(x))
    return fraction, np.int32(exponent - 54 if is_subnormal else exponent)


def ldexp(x: Any, count: Any) -> Any:
    """Only the last of the multiplications can round."""
    fraction, exponent = frexp(x)
    limit = pick(x, 200, 1200)
    total = type(bits_of(x))(
        max(min(max(min(count, 9999), -9999) + np.int64(exponent), limit), -limit)
    )
    return fraction * power_of_two(total >> 1, x) * power_of_two(total - (total >> 1), x)


def modf(x: Any) -> tuple[Any, Any]:
    return copysign(type(x)(0) if abs(x) == math.inf else x - trunc(x), x), trunc(x)


def gcd(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, a % b
    return abs(a)


def isclose(a: Any, b: Any, relative: Any, absolute: Any) -> Any:
    distance = abs(a - b)
    is_near = distance <= relative * abs(a) or distance <= relative * abs(b) or distance <= absolute
    return a == b or (is_near and abs(a) != math.inf and abs(b) != math.inf)


def round_to_decimals(x: Any, scale: Any, is_fraction: Any) -> Any:
    """Python's `round`, which goes by the exact value. `scale` is an exact power of ten."""
    scaled = x * scale if is_fraction else x / scale
    if not abs(scaled) < 2.0**53:
        return x
    lost = fma(x, scale, -scaled) if is_fraction else fma(-scaled, scale, x)
    whole = rint(scaled)
    if abs(scaled - whole) == 0.5 and lost != 0:
        whole = copysign(scaled + copysign(np.float64(0.5), lost), x)
    return whole / scale if is_fraction else whole * scale


def round_quotient(n: Any, scale: Any) -> Any:
    """Of integers, to the nearest, and from a half to the even one."""
    whole, rest = n // scale, n % scale
    return whole + (2 * rest + (whole & 1) > scale)


def power_of_ten(count: Any) -> Any:
    """Exact, for up to 22."""
    power = np.float64(1)
    for bit in range(5):
        power = power * _SQUARES[bit] if count >> bit & 1 else power
    return power
