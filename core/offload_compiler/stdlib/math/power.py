"""Powers and cube roots."""

import math
from typing import Any

from offload_compiler.api.kernel import function
from offload_compiler.stdlib.math.basic import signbit
from offload_compiler.stdlib.math.exponential import exp2, precise_exp_parts
from offload_compiler.stdlib.math.floats import pick, scale, two_product
from offload_compiler.stdlib.math.logarithm import log2, precise_log
from offload_compiler.stdlib.math.primitives import copysign, fma, rint, sqrt


def power(x: Any, y: Any) -> Any:
    # A constant exponent leaves only its own case. A variable one gives the same bits.
    if y == 2:
        return x * x
    if y == 3:
        return x * x * x
    if y == 4:
        return (x * x) * (x * x)
    if y == 1:
        return x
    if y == -1:
        return 1 / x
    if y == 0.5:
        return -x if x == -math.inf else abs(sqrt(x))
    if y == 1.5:
        return -x if x == -math.inf else x * sqrt(x)
    if y == -0.5:
        return 1 / -x if x == -math.inf else 1 / abs(sqrt(x))
    if y == -1.5:
        return 1 / -x if x == -math.inf else 1 / x / sqrt(x)
    return _any_power(x, y)


def _any_power(x: Any, y: Any) -> Any:
    size = abs(x)
    high, low = precise_log(size)
    product, product_low = two_product(y, high)
    result = scale(*precise_exp_parts(product, fma(y, low, product_low)))
    if 0 < x < math.inf and abs(y) < math.inf:
        return result
    return _unusual_power(x, y, result)


@function(inline=False)
def _unusual_power(x: Any, y: Any, of_size: Any) -> Any:
    """Negative bases, zeros, infinities and nan, as C99 has them."""
    kind, size = type(x), abs(x)
    if y == 0 or x == 1 or (size == 1 and abs(y) == math.inf):
        return kind(1)
    if x != x or y != y:
        return x + y
    if size == 0 or size == math.inf or abs(y) == math.inf:
        of_size = kind(math.inf) if (size > 1) == (y > 0) else kind(0)
    elif rint(y) != y:
        return kind(math.nan)
    is_odd = rint(y) == y and rint(0.5 * y) != 0.5 * y
    return -of_size if is_odd and signbit(x) else of_size


def cbrt(x: Any) -> Any:
    kind, size = type(x), abs(x)
    # Keep the cube of the estimate, and its rounding error, well within range.
    shift = pick(x, 2.0**20, 2.0**200)
    is_large = size > 1
    scaled = size * (kind(1 / (shift * shift * shift)) if is_large else kind(shift * shift * shift))
    estimate = exp2(log2(scaled) * (1 / 3))
    square, square_low = two_product(estimate, estimate)
    excess = fma(square_low, estimate, fma(square, estimate, -scaled))
    root = (estimate - excess / (3 * square)) * (kind(shift) if is_large else kind(1 / shift))
    return copysign(root, x) if 0 < size < math.inf else x
