"""The error function and its complement."""

from typing import Any

from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math.exponential import exp_parts, precise_exp_parts
from offload_compiler.stdlib.math.floats import at_most, pick, power_of_two, scale, two_product
from offload_compiler.stdlib.math.primitives import copysign, fma, polynomial


def erf(x: Any) -> Any:
    near = fma(x, polynomial(x * x, pick(x, c.ERF_NEAR_32, c.ERF_NEAR_64)), x)
    if abs(x) < 1:
        return near
    from_centre = at_most(abs(x), pick(x, 4.0, 6.0)) - c.ERF_CENTRE
    near_one, exponent = exp_parts(polynomial(from_centre, pick(x, c.ERF_FAR_32, c.ERF_FAR_64)))
    return copysign(fma(-near_one, power_of_two(exponent, x), type(x)(1)), x)


def erfc(x: Any) -> Any:
    a = at_most(abs(x), pick(x, 10.1, 27.3))
    # (a - centre) / (a + centre), in a form whose rounding does not matter when a is small.
    t = fma(a / (a + c.ERFC_CENTRE), 2, type(x)(-1))
    tail = polynomial(t, pick(x, c.ERFC_32, c.ERFC_64))
    inverse = 1 / fma(a, 2, type(x)(1))
    rough = fma(tail, inverse, inverse)
    shortfall = (fma(-2 * a, rough, type(x)(1)) - rough) + tail
    square, square_low = two_product(a, a)
    near_one, exponent = precise_exp_parts(-square, -square_low)
    result = scale(fma(rough, near_one, shortfall * inverse * near_one), exponent)
    return type(x)(1) if x == 0 else 2 - result if x < 0 else result
