"""Calls of built-ins, some of whose arguments may be Mixed."""

import builtins
import cmath
import math
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from offload_compiler.frontend import calls, mixed
from offload_compiler.frontend.distribute import Operation, distribute
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import not_none
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import Refusal, dtype_of
from offload_compiler.frontend.values import AnyValue, Maybe, Mixed, Static, View

_MODULES = {"builtins": builtins, "math": math, "cmath": cmath, "numpy": np, "operator": operator}
_ON_NUMBERS = (
    *(f"builtins.{name}" for name in ("complex", "divmod", "int", "round")),
    *(f"numpy.{name}" for name in ("angle", "around", "clip", "imag", "real", "round", "where")),
)
_OPERATORS = {"builtins.abs": "abs", "builtins.pow": "pow", "numpy.absolute": "abs"}
_KEEPING = (
    *(f"builtins.{name}" for name in ("sum", "min", "max", "all", "any")),
    *("math.prod", "primitive.hash_of", "primitive.is_same_key", "primitive.put_at"),
    *("builtins.bool", "builtins.dict", "heapq.heappush", "heapq.heappushpop", "heapq.heapreplace"),
    "results.identified",
)
_OF_ONE_TYPE = (
    *("numpy.result_type", "offload.bitcast", "offload.shuffle"),
    *(f"offload.group_{name}" for name in ("sum", "min", "max", "scan")),
)
"""These take a float as its narrow number."""


def call_builtin(
    frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    def call(*values: AnyValue) -> AnyValue:
        named = dict(zip(kwargs, values[len(args) :], strict=True))
        return calls.call_builtin(frame, name, values[: len(args)], named)

    given = [*args, *kwargs.values()]
    if name in ("builtins.isinstance", "builtins.print") and mixed.keeps_python_numbers(frame):
        return _for_each_class(frame, call, given)
    if not any(isinstance(v.items[1] if isinstance(v, Maybe) else v, Mixed) for v in given):
        return call(*given)
    if name == "builtins.type":
        raise Refusal(
            "this number is Python's on some paths and NumPy's on others, so it has no one type()",
            "use isinstance(), or give it one type on every path, as in ol.f32(0)",
        )
    if name in _KEEPING:
        return call(*given)
    given = [not_none(frame, value) for value in args] + given[len(args) :]
    if (operation := _operation(name, call, list(kwargs))) and mixed.are_numeric(given):
        return distribute(frame, operation, *given)
    return call(*(_plain(frame, name, v, given) if isinstance(v, Mixed) else v for v in given))


def _for_each_class(
    frame: Frame, call: Callable[..., AnyValue], given: Sequence[AnyValue]
) -> AnyValue:
    numbers = [value for value in given if isinstance(value, Mixed)]

    def apply(*chosen: AnyValue) -> AnyValue:
        fresh = iter(chosen)
        return call(
            *(next(fresh) if isinstance(v, Mixed) else mixed.plain(frame, v) for v in given)
        )

    return distribute(frame, Operation("", apply, None), *numbers) if numbers else apply()


def _operation(
    name: str, call: Callable[..., AnyValue], keywords: Sequence[str]
) -> Operation | None:
    """None unless it is a function of numbers that treats Python's in a way of their own."""
    module, _, short = name.partition(".")
    if (function := getattr(_MODULES.get(module), short, None)) is None:
        return None
    is_conversion = isinstance(function, type) and issubclass(function, np.integer | np.bool_)
    is_operator = module == "operator" or name in _OPERATORS
    is_math = module in ("math", "cmath") or isinstance(function, np.ufunc)
    if not (is_conversion or is_operator or is_math or name in _ON_NUMBERS):
        return None
    short = "convert" if is_conversion else _OPERATORS.get(name, short.rstrip("_"))
    return Operation(short, call, None if keywords else function, promotes=is_operator)


def _plain(frame: Frame, name: str, number: Mixed, among: Sequence[AnyValue]) -> AnyValue:
    """In the narrow type, if the call converts it to that anyway."""
    if name == "builtins.float" and dtype_of(number.narrow).kind != "c":
        return mixed.as_class(frame, number, float)
    named = [getattr(np, name.removeprefix("numpy."), None)]
    named += [value.item for value in among if isinstance(value, Static)]
    dtypes = [nd.dtype(value) for value in among if isinstance(value, View)]
    dtypes += [
        np.dtype(item)
        for item in named
        if isinstance(item, np.dtype) or (isinstance(item, type) and issubclass(item, np.number))
    ]
    if name in _OF_ONE_TYPE:
        dtypes = [dtype_of(number.narrow)]
    return mixed.beside(frame, number, dtypes)
