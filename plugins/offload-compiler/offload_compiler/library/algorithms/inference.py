"""The types that a function gives, found by the front end with nothing compiled or run."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import GridKind, Guard
from offload.launch.arguments import Arguments
from offload_compiler.language.captures import Captures, guards_hold, is_constant
from offload_compiler.library.algorithms.operands import Job


class Result(NamedTuple):
    dtype: np.dtype[Any] | None
    """None if it is neither a number nor an array."""
    shape: tuple[int | None, ...]
    """None for an extent that is known only at run time."""
    items: tuple["Result", ...] | None
    """Of a tuple."""
    description: str


class Operand(NamedTuple):
    kind: Any
    """A dtype, or the class of a Python number."""
    rank: int = 0

    def example(self) -> Any:
        if not isinstance(self.kind, np.dtype):
            return self.kind(1)
        return np.zeros((1,) * self.rank, self.kind) if self.rank else self.kind.type(1)


def _call(function: Any, args: Any) -> Any:
    return function(*args)


def _probe(function: Any, args: Any) -> None:
    _call(function, args)


@functools.lru_cache(512)
def _slot(*key: Any) -> list[tuple[Result, list[Guard]]]:
    return []


def infer(function: Any, operands: Any, backend: str) -> Result:
    """Remembered for as long as what the function captures stays the same."""
    kinds: Any = tuple([type(o.kind) for o in operands])  # since dtype("f8") == float
    slot = _slot(function, backend, operands, kinds)
    if not (slot and guards_hold(slot[0][1])):
        slot[:] = [_translate(function, operands, backend)]
    return slot[0][0]


def _translate(
    function: Any, operands: tuple[Operand, ...], backend: str
) -> tuple[Result, list[Guard]]:
    from offload_compiler.library.math import find
    from offload_compiler.pipeline import Request, analyse, compiling

    name, captures = getattr(function, "__name__", "the function"), Captures()
    captures.add((_probe, function))
    arguments = Arguments(name, is_constant)
    signature = {
        "function": arguments.add("function", function),
        "args": arguments.add("args", tuple(operand.example() for operand in operands)),
    }
    grid = GridKind(1, None, True)
    with compiling(name):
        request = Request(_probe, signature, captures, grid, backend, True, "default", find)
        notes = analyse(request).translation.notes
    (called,) = (note.callee for note in notes.values() if note.callee is not None)
    return _describe(called.result), captures.guards


def _describe(value: Any) -> Result:
    from offload_compiler import ir
    from offload_compiler.frontend.values import Struct, describe

    if value is None:
        return Result(None, (), None, "nothing")
    if isinstance(value, ir.Value):
        return Result(value.type.dtype, (), None, describe(value))
    if isinstance(value, Struct) and issubclass(value.kind, tuple):
        return Result(None, (), tuple(map(_describe, value.items)), describe(value))
    extents = getattr(value, "shape", ())
    shape = tuple(int(n.value) if isinstance(n, ir.Const) else None for n in extents)
    return Result(getattr(value, "dtype", None), shape, None, describe(value))


def closed_type(job: Job, op: Callable[..., Any], dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest type that holds both `dtype` and what `op` gives for two of itself."""
    if not (callable(op) and is_constant(op)):
        raise job.refuse(f"takes first a function of two values, not {type(op).__name__}")
    while True:
        result = infer(op, (Operand(dtype),) * 2, job.device.platform.name)
        if result.dtype is None or result.shape:
            raise job.refuse(f"needs a function that gives one number, not {result.description}")
        if (wider := np.result_type(dtype, result.dtype)) == dtype:
            return dtype
        dtype = wider
