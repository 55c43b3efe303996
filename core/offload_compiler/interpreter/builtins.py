"""What the interpreter calls in place of built-ins whose meaning differs in a kernel."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import operators
from offload_compiler.frontend.values import AnyValue
from offload_compiler.interpreter import groups, memory, numbers
from offload_compiler.interpreter.float_range import bare, shadowed
from offload_compiler.ir import types

_partial = functools.partial


def _convert(type: ir.Type, value: Any = 0) -> Any:
    return numbers.convert(value, type)


def _round(number: Any, ndigits: None = None) -> Any:
    return numbers.convert(
        np.rint(number) if isinstance(number, float | np.floating) else number, types.INT
    )


def _divmod(left: Any, right: Any) -> Any:
    return numbers.binary("floordiv", left, right), numbers.binary("mod", left, right)


def _sum(values: Any, start: Any = 0) -> Any:
    return functools.reduce(_partial(numbers.binary, "add"), values, start)


def _prod(values: Any, *, start: Any = 1) -> Any:
    return functools.reduce(_partial(numbers.binary, "mul"), values, start)


def _ldexp(x: Any, i: Any) -> Any:
    kind = type(bare(x)) if isinstance(x, np.floating) else float
    with np.errstate(all="ignore"):
        result = kind(np.ldexp(kind(x), min(max(int(i), -9999), 9999)))
    is_guarded = numbers.checks.get().float_range and kind in (np.float16, np.float32)
    origin = ("ldexp", kind.__name__) if is_guarded else None
    return shadowed(result, math.ldexp, x, int(i), origin=origin)


def _where(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)[()]


def _numpy_binary(name: str, left: Any, right: Any) -> Any:
    is_weak = not isinstance(left, np.generic) and not isinstance(right, np.generic)
    return numbers.binary(name, np.asarray(left)[()] if is_weak else left, right)


def extreme(choose: Callable[..., Any], like: AnyValue | None, *values: Any, **default: Any) -> Any:
    items = values if values[1:] else values[0]
    return choose((numbers.conform(item, like) for item in items), **default)


def scalar_method(name: str, value: Any, *args: Any, **kwargs: Any) -> Any:
    if name == "conjugate":
        return value
    if name == "astype":
        return memory.element(value, np.dtype(*args, **kwargs))
    return getattr(value if name in ("view", "item") else int(value), name)(*args, **kwargs)


def _replacements() -> dict[str, Callable[..., Any]]:
    table: dict[str, Callable[..., Any]] = {
        "builtins.int": _partial(_convert, types.INT),
        "builtins.float": _partial(_convert, types.FLOAT),
        "builtins.abs": _partial(numbers.unary, "abs"),
        "builtins.pow": _partial(numbers.binary, "pow"),
        "builtins.round": _round,
        "builtins.divmod": _divmod,
        "builtins.sum": _sum,
        "math.ldexp": _ldexp,
        "math.prod": _prod,
        "numpy.where": _where,
        "offload.shared": groups.shared,
        "offload.private": memory.unset_array,
        "offload.atomic_cas": memory.compare_and_swap,
        "offload.fence": lambda: None,
        "offload.host_call": groups.host_call,
        # A subgroup here is one work-item.
        "offload.lane_id": lambda: 0,
        "offload.subgroup_size": lambda: 1,
        "offload.shuffle": lambda v, lane: v,
        "offload.ballot": lambda p: np.uint64(bool(p)),
    }
    for kind in set(np.sctypeDict.values()):
        if (type := types.of_dtype(np.dtype(kind))) is not None:
            table[f"numpy.{kind.__name__}"] = _partial(_convert, type)
    for name, entry in operators.BINARY.items():
        table[f"numpy.{entry.ufunc.__name__}"] = _partial(_numpy_binary, name)
        table[f"operator.{name}"] = _partial(numbers.binary, name)
    for name in operators.UNARY:
        table[f"operator.{name}"] = _partial(numbers.unary, name)
    for name in ("global_id", "global_size", "local_id", "group_id", "group_size", "group_count"):
        table[f"offload.{name}"] = _partial(groups.position, name)
    for name in ("add", "min", "max", "and", "or", "xor", "exchange"):
        table[f"offload.atomic_{name}"] = _partial(memory.atomic, name)
    return table


REPLACEMENTS = _replacements()
