"""One call of a function that only the compiler can run, made from plain Python."""

from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload_compiler.algorithms.elementwise.kernels import Ranks, storer
from offload_compiler.algorithms.inference import Result, infer_call
from offload_compiler.api.definition import Definition
from offload_compiler.api.kernel import Kernel


def _call_once(function: Any, args: Any, store: Any, targets: Any) -> None:
    store(targets, (0,), function(*args))


_KERNEL = Kernel(Definition(_call_once, True, "default", {}, is_interpretable=False), None)


def evaluate(function: Any, args: tuple[Any, ...]) -> Any:
    result = infer_call(function, args, "host")
    targets, ranks = _allocate(function.__name__, result)
    _KERNEL.over(1, on="host")(function, args, storer(ranks), targets)
    return _read(result, targets)


def _allocate(name: str, result: Result) -> tuple[Any, Ranks]:
    if result.items is not None:
        parts = [_allocate(name, item) for item in result.items]
        return tuple(target for target, _ in parts), tuple(ranks for _, ranks in parts)
    if result.dtype is None or None in result.shape:
        raise LaunchError(f"{name}() gives {result.description}, which only a kernel can take")
    shape: Any = (1, *result.shape)
    return np.empty(shape, result.dtype), len(result.shape)


def _read(result: Result, targets: Any) -> Any:
    if result.items is not None:
        items = list(map(_read, result.items, targets))
        return items if result.kind is list else tuple.__new__(result.kind, items)
    return targets[0].item() if result.kind in (bool, int, float, complex) else targets[0]
