"""Python's operators and builtins. Those with a ufunc's rule are in `arithmetic.py`."""

import math
import operator
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import Rule, Wanted
from offload_compiler.gradients.rules import arithmetic, choices, products
from offload_compiler.gradients.rules.algebra import dtype_of, total
from offload_compiler.gradients.rules.declaring import (
    LINEAR,
    all_plain,
    constant,
    modelled,
    named,
    primitive,
    procedure,
)
from offload_compiler.gradients.rules.operands import ARRAYS, operand
from offload_compiler.gradients.rules.registry import (
    Args,
    Caller,
    Keywords,
    Level,
    handler_of,
    register,
)

__all__ = ["arithmetic", "choices", "products"]  # whose rules the forms in place use

constant(*named(operator, "and_ eq floordiv ge gt invert le lshift lt ne or_ rshift xor"))
all_plain([int, round, operator.not_])


def _in_place(name: str, ufunc: np.ufunc, sign: int = 0) -> None:
    of_numbers = handler_of(getattr(operator, f"__{name}__"))
    of_arrays = handler_of(ufunc)

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        target, value = args
        if type(target) not in ARRAYS:
            return of_numbers(level, site, args, kwargs)
        value = operand(level, site, value)
        if sign and _adds_as_it_is(target, value):
            level.add_into(target, value, sign, site)
            return target
        if ufunc is np.power and target.dtype.kind in "fc":  # `**` has shortcuts that it lacks
            result = of_numbers(level, site, (target, value), kwargs)
            return handler_of(np.positive)(level, site, (result,), {"out": target})
        return of_arrays(level, site, (target, value), {"out": target})

    register(getattr(operator, f"i{name}"), handle)


def _adds_as_it_is(target: Any, value: Any) -> bool:
    return not target.dtype.hasobject and (
        target.dtype.kind == "c"
        or dtype_of(value).kind in ("biuf" if target.dtype.kind == "f" else "")
    )


_in_place("add", np.add, 1)
_in_place("sub", np.subtract, -1)
for _name, _ufunc in {
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}.items():
    _in_place(_name, _ufunc)


@primitive(float, needs=(), jvp=LINEAR)
def _of_float(g: Any, wanted: Wanted, result: Any, x: Any = 0.0, /) -> Any:
    return (g,)


def _complex_tangent(tangents: Any, result: Any, *parts: Any) -> Any:
    return complex(*[0 if tangent is None else tangent for tangent in tangents])


@primitive(complex, needs=(), jvp=_complex_tangent)
def _of_complex(g: Any, wanted: Wanted, result: Any, real: Any = 0, imag: Any = 0, /) -> Any:
    return (g, g * -1j)[: len(wanted)]


def _exact_sum_of(*numbers: Any) -> Any:
    return math.fsum(numbers)


_EXACT_SUM = Rule(
    _exact_sum_of,
    lambda g, wanted, result, *numbers: (g,) * len(numbers),
    lambda tangents, result, *numbers: total(tangents),
    (),
)
register(_exact_sum_of, lambda level, site, args, kwargs: level.apply(_EXACT_SUM, args, {}, site))


@procedure(math.fsum)
def _fsum(seq: Any) -> Any:
    return _exact_sum_of(*[float(item) for item in seq])


@procedure(math.prod)
def _prod(iterable: Any, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


@modelled(math.dist)
def _dist(p: Any, q: Any, /) -> Any:
    return np.linalg.norm(p - q)


@modelled(*named(math, "sumprod"))
def _sumprod(p: Any, q: Any, /) -> Any:
    return np.dot(p, q)
