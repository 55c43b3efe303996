"""The math functions' greatest errors against mpmath. As a script, it prints the docs' table.

python -m offload.testing.accuracy [SAMPLES]
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

import offload as ol
from offload.testing.evaluating import each

EVERYWHERE = (-math.inf, math.inf)
POSITIVE = (0, math.inf)


class Function(NamedTuple):
    ours: Callable
    exact: Callable
    bound: float
    """In ulp: OpenCL's full-profile bound, or 4 if that is more."""
    busy: tuple[tuple[float, float], ...]
    """For each argument, the range that gets half of the samples. The rest cover every exponent."""
    domain: tuple[float, float] = EVERYWHERE


def _cube_root(x):
    return mpmath.sign(x) * mpmath.cbrt(abs(x))


def _fmod(x, y):
    with mpmath.workprec(2200):
        return mpmath.sign(x) * mpmath.fmod(abs(x), abs(y))


def _one(name, bound, low, high, domain=EVERYWHERE, exact=None):
    exact = exact or getattr(mpmath, name)
    return name, Function(getattr(math, name), exact, bound, ((low, high),), domain)


FUNCTIONS = dict(
    [
        _one("sqrt", 0.5, 0, 4, POSITIVE),
        _one("cbrt", 2, -8, 8, exact=_cube_root),
        _one("exp", 3, -20, 20, (-750, 710)),
        _one("exp2", 3, -20, 20, (-1080, 1024), lambda x: 2**x),
        _one("expm1", 3, -2, 2, (-750, 710)),
        _one("log", 3, 0.5, 2, POSITIVE),
        _one("log2", 3, 0.5, 2, POSITIVE, lambda x: mpmath.log(x, 2)),
        _one("log10", 3, 0.5, 2, POSITIVE),
        _one("log1p", 2, -0.9, 2, (-1, math.inf)),
        *(_one(name, 4, -100, 100) for name in ("sin", "cos", "tan")),
        *(_one(name, 4, -1, 1, (-1, 1)) for name in ("asin", "acos", "atanh")),
        *(_one(name, 4, -4, 4) for name in ("atan", "asinh")),
        *(_one(name, 4, -4, 4, (-712, 712)) for name in ("sinh", "cosh", "tanh")),
        _one("acosh", 4, 1, 3, (1, math.inf)),
        *(_one(name, 4, -5, 9, (-30, 30)) for name in ("erf", "erfc")),
        ("atan2", Function(math.atan2, mpmath.atan2, 4, ((-3, 3),) * 2)),
        ("hypot", Function(math.hypot, mpmath.hypot, 4, ((-3, 3),) * 2)),
        ("pow", Function(math.pow, mpmath.power, 4, ((0, 4), (-60, 60)), (0, 1e6))),
        ("fmod", Function(math.fmod, _fmod, 0, ((-99, 99), (-3, 3)))),
        ("fma", Function(ol.fma, lambda x, y, z: x * y + z, 0.5, ((-2, 2),) * 3)),
    ]
)


def samples(function, dtype, count):
    random, unsigned = np.random.default_rng(0), np.dtype(f"u{np.dtype(dtype).itemsize}")
    low, high = function.domain
    columns = []
    for busy in function.busy:
        anything = np.frombuffer(random.bytes(8 * count * unsigned.itemsize), dtype)
        with np.errstate(invalid="ignore"):
            inside = anything[(low < anything) & (anything < high) & (anything != 0)]
        whole = random.uniform(max(low, -1e9), min(high, 1e9), count // 8)
        parts = [random.uniform(*busy, count // 2), whole, inside]
        columns.append(np.concatenate(parts, dtype=dtype)[:count])
    return columns


def greatest_error(function, dtype, count, **settings):
    """In ulp of the exact result."""
    info, columns, worst = np.finfo(dtype), samples(function, dtype, count), 0.0
    results = each(function.ours, *columns, dtype=dtype, **settings)
    with mpmath.workprec(240):
        past_the_end = mpmath.ldexp(1, int(info.maxexp))
        for result, *arguments in zip(
            results.tolist(), *(c.tolist() for c in columns), strict=True
        ):
            if math.isnan(result):
                return math.inf
            exact = function.exact(*map(mpmath.mpf, arguments))
            exact, result = (max(-past_the_end, min(v, past_the_end)) for v in (exact, result))
            exponent = max(mpmath.frexp(exact)[1] - 1 if exact else -math.inf, int(info.minexp))
            worst = max(worst, float(mpmath.ldexp(abs(result - exact), info.nmant - exponent)))
    return worst


if __name__ == "__main__":
    sample_count = int(sys.argv[1]) if sys.argv[1:] else 20_000
    print("| function | float32 | float64 | bound |\n|---|---|---|---|")
    for label, entry in FUNCTIONS.items():
        errors = [greatest_error(entry, dtype, sample_count) for dtype in (np.float32, np.float64)]
        print(f"| `{label}` | {errors[0]:.2f} | {errors[1]:.2f} | {entry.bound} |", flush=True)
