"""What a `math` function gives in a narrow type remembers the number that Python would have."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from offload_compiler.frontend.float_range import problem
from offload_compiler.interpreter.limits import TooLarge


class Shadowed:
    python: Any
    origin: tuple[str, str]
    """The function, and the type that it worked in."""


@functools.cache
def _shadowed_class(kind: type) -> type:
    def ordering(name: str) -> Callable[[Any, Any], Any]:
        def compare(*sides: Any) -> Any:
            test = getattr(operator, name)
            outcome = test(*map(bare, sides))
            with np.errstate(all="ignore"):
                is_pythons = np.all(outcome == test(*(getattr(s, "python", s) for s in sides)))
            return outcome if is_pythons else test(*map(settled, sides))

        return compare

    methods = {name: ordering(name) for name in ("__lt__", "__le__", "__gt__", "__ge__")}
    return type(kind.__name__, (kind, Shadowed), {**methods, "__hash__": kind.__hash__})


def bare(value: Any) -> Any:
    return type(value).__mro__[1](value) if isinstance(value, Shadowed) else value


def shadowed(
    result: Any, in_python: Callable[..., Any], *args: Any, origin: tuple[str, str] | None = None
) -> Any:
    """`result`, which `in_python` computes from the arguments as Python has them."""
    origin = origin or next((arg.origin for arg in args if isinstance(arg, Shadowed)), None)
    if origin is None or not isinstance(result, np.floating):
        return result
    kind: type = type(bare(result))
    result = _shadowed_class(kind)(result)
    result.origin = origin
    try:
        with np.errstate(all="ignore"):
            result.python = in_python(*(getattr(arg, "python", arg) for arg in args))
    except (ArithmeticError, ValueError):
        result.python = math.nan
    return result


def settled(value: Any, dtype: Any = float) -> Any:
    """The bare number, for a use in `dtype`. It is finite, if Python's would be."""
    if isinstance(value, Shadowed) and not math.isfinite(bare(value)):
        with np.errstate(all="ignore"):
            kind = dtype if np.dtype(dtype).kind == "f" else float
            if np.isfinite(np.asarray(value.python).real.astype(kind)):
                raise TooLarge(problem(*value.origin))
    return bare(value)
