"""The ufuncs, and the functions of `math` and `cmath`, from their partial derivatives."""

import cmath
import dis
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from offload_compiler.algorithms.elementwise.ufunc import elementwise
from offload_compiler.api.bits import fma
from offload_compiler.gradients.primitives import RESULT, NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import (
    cast,
    chain,
    chained_tangent,
    conj,
    dtype_of,
    has_nan,
    is_complex,
    of_product,
    passive,
    total,
)
from offload_compiler.gradients.rules.declaring import (
    Function,
    all_plain,
    composite,
    constant,
    crosswise,
    define,
    method,
    modelled,
    named,
    plain,
    primitive,
)
from offload_compiler.gradients.rules.operands import holds_active, of_numbers, operands
from offload_compiler.gradients.rules.registry import (
    Args,
    Caller,
    Keywords,
    Level,
    name_of,
)
from offload_compiler.stdlib.math.derivatives import RULES

_UFUNC_OPTIONS = frozenset(["casting", "dtype", "order", "subok"])


def declare(functions: Iterable[Any], count: int, vjp: Function, jvp: Function, needs: Any) -> None:
    """For functions of `count` elements. Their rules need not know a ufunc's keywords."""
    for function in functions:
        define(function, _handler(Rule(function, vjp, jvp, needs), count, needs))


def _handler(rule: Rule, count: int, needs: Any) -> Any:
    vjp: Any = rule.vjp
    jvp: Any = rule.jvp
    with_options = Rule(
        rule.run, lambda *args, **_: vjp(*args), lambda *args, **_: jvp(*args), needs
    )

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        if len(args) == count and not kwargs:
            return level.apply(rule, operands(level, site, args), kwargs, site)
        if len(args) != count or kwargs.keys() - _UFUNC_OPTIONS or holds_active(level, kwargs):
            raise NoRule(
                f"{name_of(rule.run)} has no gradient with these arguments",
                f"give it {count} by position",
            )
        return of_numbers(level.apply(with_options, operands(level, site, args), kwargs, site))

    return handle


@functools.cache
def _read_by(partial: Function) -> frozenset[int]:
    """The positions whose names it mentions. Its first parameter is the result."""
    code = partial.__code__
    mentioned = {
        name
        for step in dis.get_instructions(code)
        for name in (step.argval if type(step.argval) is tuple else [step.argval])
    }
    names = code.co_varnames[: code.co_argcount]
    return frozenset(n for n, name in enumerate(names, RESULT) if name in mentioned)


def by_partials(functions: Iterable[Any], *partials: Function | None) -> None:
    """Each partial takes the result and the operands, all of the result's type. None is zero."""
    reads = [frozenset() if partial is None else _read_by(partial) for partial in partials]

    def factor(n: int, result: Any, args: Args) -> Any:
        dtype, partial = dtype_of(result), partials[n]
        values = [cast(v, dtype) if k in reads[n] else v for k, v in enumerate((result, *args), -1)]
        found = partial(*values)  # type: ignore[misc]
        return found[0] if type(found) is tuple else found

    def vjp(g: Any, wanted: Wanted, result: Any, *args: Any) -> Any:
        return tuple(
            [
                chain(g, conj(factor(n, result, args))) if is_wanted and partials[n] else None
                for n, is_wanted in enumerate(wanted)
            ]
        )

    def jvp(tangents: Any, result: Any, *args: Any) -> Any:
        moving = [n for n, t in enumerate(tangents) if t is not None and partials[n]]
        return total([chain(tangents[n], factor(n, result, args)) for n in moving])

    def needs(wanted: Wanted) -> list[int]:
        return [k for n, is_wanted in enumerate(wanted) if is_wanted for k in reads[n]]

    declare(functions, len(partials), vjp, jvp, needs)


def _everywhere(name: str) -> list[Any]:
    return [function for module in (np, math, cmath) for function in named(module, name)]


# Arithmetic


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
_scaling([np.deg2rad, *_everywhere("radians")], lambda g: g * (math.pi / 180))
_scaling([np.rad2deg, *_everywhere("degrees")], lambda g: g * (180 / math.pi))


def _over(g: Any, divisor: Any) -> Any:
    """As `chain`. The reciprocal of a subnormal divisor would overflow."""
    quotient = g / divisor
    if not has_nan(quotient):
        return quotient
    return np.where((g == 0) | np.isinf(divisor), 0, quotient)


def _of_quotient(g: Any, wanted: Wanted, result: Any, a: Any, b: Any) -> Any:
    share = _over(g, conj(cast(b, dtype_of(result))))
    return share, -chain(share, conj(result)) if wanted[1] else None


def _quotient_tangent(tangents: Any, result: Any, a: Any, b: Any) -> Any:
    da, db = tangents
    rise = _difference(da, None if db is None else chain(db, result))
    return _over(rise, cast(b, dtype_of(result)))


declare(
    [np.divide, operator.truediv, _over],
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


# The functions whose derivatives kernels use too

for _name in "sqrt cbrt exp exp2 expm1 log1p sin cos tan atan sinh cosh".split():  # noqa: SIM905
    by_partials(_everywhere(_name), RULES[_name])
for _name in ("atanh", "erf", "erfc", "gamma", "lgamma"):
    by_partials(_everywhere(_name), RULES[_name])
by_partials(_everywhere("tanh"), lambda y, x: (1 / np.cosh(x)) ** 2)


def _logarithm(name: str, base: float) -> None:
    """It divides, so that x * log(x) has a gradient in a Gaussian's far tails."""

    def rate(change: Any, x: Any, result: Any) -> Any:
        quotient = _over(change, cast(x, dtype_of(result)))
        return quotient if base == math.e else quotient / math.log(base)

    declare(
        _everywhere(name),
        1,
        lambda g, wanted, result, x: (rate(g, conj(x), result),),
        lambda tangents, result, x: rate(tangents[0], x, result),
        [0],
    )


_logarithm("log", math.e)
_logarithm("log2", 2)
_logarithm("log10", 10)


def _inverse(name: str, slope: Function) -> None:
    """On a branch cut, only the result tells the side."""
    of_real = RULES[name]
    by_partials(_everywhere(name), lambda y, x: 1 / slope(y) if is_complex(y) else of_real(y, x))


_inverse("asin", np.cos)
_inverse("acos", lambda y: -np.sin(y))
_inverse("asinh", np.cosh)
_inverse("acosh", np.sinh)


@modelled(math.log, cmath.log)
def _log_to_base(x: Any, base: Any, /) -> Any:
    return np.log(x + 0j) / np.log(base + 0j)


by_partials(
    [np.arctan2, math.atan2],
    lambda y, rise, run: RULES["atan2"](None, rise, run)[0],
    lambda y, rise, run: RULES["atan2"](None, rise, run)[1],
)
by_partials(
    [np.logaddexp],
    lambda y, a, b: RULES["logaddexp"](None, a, b)[0],
    lambda y, a, b: RULES["logaddexp"](None, a, b)[1],
)


@modelled(np.logaddexp2)
def _logaddexp2(x1: Any, x2: Any, /) -> Any:
    return np.logaddexp(x1 * math.log(2), x2 * math.log(2)) / math.log(2)


_SINC = RULES["sinc"]


@elementwise
def _sinc_slope(y: Any, x: Any) -> Any:
    return _SINC(y, x)[0]


def _of_sinc(y: Any, x: Any) -> Any:
    if is_complex(x):
        raise NoRule("sinc() of a complex number has no gradient", "write it with np.sin")
    return _sinc_slope(y, x)


by_partials([np.sinc], _of_sinc)

# Signs, parts and choices


def _sign(x: Any) -> Any:
    return np.copysign(dtype_of(x).type(1), x)


constant(_sign)
by_partials(_everywhere("copysign"), lambda y, x, sign: _sign(x) * _sign(sign), None)
by_partials(_everywhere("nextafter"), lambda y, x, toward: 1, None)
by_partials([np.heaviside], None, lambda y, x, at_zero: x == 0)
declare(
    _everywhere("ldexp"),
    2,
    lambda g, wanted, result, x, count: (np.ldexp(g, count), None),
    lambda tangents, result, x, count: np.ldexp(tangents[0], count),
    [1],
)


@modelled(*_everywhere("modf"))
def _modf(x: Any, /) -> Any:
    return x, None


def _exponent(x: Any) -> Any:
    return np.frexp(x)[1]


constant(_exponent)


@modelled(*_everywhere("frexp"))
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
