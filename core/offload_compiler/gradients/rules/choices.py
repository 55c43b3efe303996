"""Signs, the parts of a number, choices between elements, and steps."""

import cmath
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import RESULT, Wanted
from offload_compiler.gradients.rules.algebra import (
    dtype_of,
    is_complex,
    passive,
)
from offload_compiler.gradients.rules.declaring import (
    Function,
    all_plain,
    composite,
    constant,
    modelled,
    named,
    plain,
    primitive,
)
from offload_compiler.gradients.rules.elementwise import by_partials, declare, everywhere


def _sign(x: Any) -> Any:
    return np.copysign(dtype_of(x).type(1), x)


constant(_sign)
by_partials(everywhere("copysign"), lambda y, x, sign: _sign(x) * _sign(sign), None)
by_partials(everywhere("nextafter"), lambda y, x, toward: 1, None)
by_partials([np.heaviside], None, lambda y, x, at_zero: x == 0)
declare(
    everywhere("ldexp"),
    2,
    lambda g, wanted, result, x, count: (np.ldexp(g, count), None),
    lambda tangents, result, x, count: np.ldexp(tangents[0], count),
    [1],
)


@modelled(*everywhere("modf"))
def _modf(x: Any, /) -> Any:
    return x, None


def _exponent(x: Any) -> Any:
    return np.frexp(x)[1]


constant(_exponent)


@modelled(*everywhere("frexp"))
def _frexp(x: Any, /) -> Any:
    return np.ldexp(x, -_exponent(x)), None


@modelled(np.sign)
def _unit(x: Any, /) -> Any:
    return x / np.where(x == 0, np.inf, abs(x)) if is_complex(x) else None


@modelled(np.angle, cmath.phase)
def _angle(z: Any, /, deg: bool = False) -> Any:
    if not is_complex(z):
        return None
    angle = np.arctan2(z.imag, z.real)
    return np.degrees(angle) if deg else angle


@composite(cmath.polar)
def _polar(z: Any, /) -> Any:
    return abs(complex(z)), cmath.phase(z)


@modelled(cmath.rect)
def _rect(r: Any, phi: Any, /) -> Any:
    return r * cmath.exp(1j * phi)


@primitive(np.real, needs=(), jvp=lambda tangents, result, val: tangents[0].real)
def _of_real(g: Any, wanted: Wanted, result: Any, val: Any, /) -> Any:
    return (g,)


@primitive(np.imag, needs=(), jvp=lambda tangents, result, val: tangents[0].imag)
def _of_imag(g: Any, wanted: Wanted, result: Any, val: Any, /) -> Any:
    return (g * 1j,)


def _choosing(functions: Iterable[Any], takes_second: Function) -> None:
    """At a tie, the first."""

    def vjp(g: Any, wanted: Wanted, result: Any, a: Any, b: Any) -> Any:
        return _of_where(g, (False, *wanted[::-1]), result, takes_second(result, a), b, a)[:0:-1]

    def jvp(tangents: Any, result: Any, a: Any, b: Any) -> Any:
        return _chosen((None, *tangents[::-1]), result, takes_second(result, a), b, a)

    declare(functions, 2, vjp, jvp, [RESULT, 0])


@plain
def _zero(like: Any) -> Any:
    return np.zeros((), like.dtype) if dtype_of(like).names else 0


def _chosen(tangents: Any, result: Any, condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, *[_zero(result) if t is None else t for t in tangents[1:]])


def _of_where(g: Any, wanted: Wanted, result: Any, condition: Any, x: Any, y: Any) -> Any:
    return (
        None,
        np.where(condition, g, _zero(g)) if wanted[1] else None,
        np.where(condition, _zero(g), g) if wanted[2] else None,
    )


declare([np.where], 3, _of_where, _chosen, [0])
_choosing([np.maximum, np.minimum], lambda result, a: (result != a) & (a == a))
_choosing([np.fmax, np.fmin], lambda result, a: result != a)


@composite(np.where)
def _where_true(condition: Any, /) -> Any:
    return np.nonzero(condition)


@modelled(np.clip)
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, /, *, min: Any = None, max: Any = None
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = a if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


@modelled(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for n in reversed(range(len(condlist))):
        default = np.where(condlist[n], choicelist[n], default)
    return default


@modelled(np.nan_to_num)
def _nan_to_num(x: Any, /, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if is_complex(x):
        parts = [_nan_to_num(v, nan=nan, posinf=posinf, neginf=neginf) for v in (x.real, x.imag)]
        return parts[0] + 1j * parts[1]
    for is_it, value in ((np.isnan(x), nan), (x == np.inf, posinf), (x == -np.inf, neginf)):
        x = np.where(is_it, 0 if value is None else value, x)
    return x


@modelled(np.unwrap)
def _unwrap(p: Any, /, discont: Any = None, axis: int = -1, *, period: Any = None) -> Any:
    passive(period, "period")
    return p


def _on_the_complex_plane(function: Function, ufunc: Any) -> None:
    @modelled(function)
    def model(x: Any, /) -> Any:
        return ufunc(x if is_complex(x) else x + 0j)


for _name in ("sqrt", "log", "log2", "log10", "arcsin", "arccos", "arctanh"):
    _on_the_complex_plane(getattr(np.emath, _name), getattr(np, _name))

constant(
    *dict.fromkeys(
        named(
            np,
            """bitwise_and bitwise_count bitwise_or bitwise_xor ceil equal floor floor_divide gcd
            greater greater_equal invert isfinite isinf isnan isnat lcm left_shift less less_equal
            logical_and logical_not logical_or logical_xor not_equal right_shift rint signbit
            spacing trunc around fix isclose iscomplex isneginf isposinf isreal round""",
        )
    )
)
all_plain(named(math, "ceil floor isclose isfinite isinf isnan trunc ulp"))
all_plain(named(cmath, "isclose isfinite isinf isnan"))
