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
    kind: Any = None
    """The class of a tuple, or of a Python number."""


class Operand(NamedTuple):
    kind: Any
    """A dtype, or the class of a Python number."""
    shape: tuple[int, ...] = ()

    def example(self) -> Any:
        if not isinstance(self.kind, np.dtype):
            return self.kind(1)
        if self.kind.kind == "V":
            return np.zeros(self.shape, self.kind)
        return np.broadcast_to(self.kind.type(1), self.shape) if self.shape else self.kind.type(1)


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
        examples = tuple(operand.example() for operand in operands)
        slot[:] = [_translate(function, _signature(function, examples), backend)]
    return slot[0][0]


def infer_call(function: Any, args: tuple[Any, ...], backend: str) -> Result:
    """For any arguments that a kernel takes."""
    slot = _slot(function, backend, signature := _signature(function, args))
    if not (slot and guards_hold(slot[0][1])):
        slot[:] = [_translate(function, signature, backend)]
    return slot[0][0]


def _signature(function: Any, args: tuple[Any, ...]) -> Any:
    arguments = Arguments(function.__name__, is_constant)
    return ("function", arguments.add("function", function)), ("args", arguments.add("args", args))


def _translate(function: Any, signature: Any, backend: str) -> tuple[Result, list[Guard]]:
    from offload_compiler.library.math import find
    from offload_compiler.pipeline import Request, analyse, compiling

    captures, grid = Captures(), GridKind(1, None, True)
    captures.add(function)
    guards = list(captures.guards)  # what the probe itself captures never changes
    captures.add(_probe)
    with compiling(function.__name__):
        request = Request(_probe, dict(signature), captures, grid, backend, True, "default", find)
        notes = analyse(request).translation.notes
    (called,) = (note.callee for note in notes.values() if note.callee is not None)
    return _describe(called.result), guards


def _describe(value: Any) -> Result:
    from offload_compiler import ir
    from offload_compiler.frontend.values import Struct, describe

    if value is None:
        return Result(None, (), None, "nothing")
    if isinstance(value, ir.Value):
        kind = type(value.type.dtype.type().item()) if value.type.weak else None
        return Result(value.type.dtype, (), None, describe(value), kind)
    if isinstance(value, Struct) and issubclass(value.kind, tuple):
        return Result(None, (), tuple(map(_describe, value.items)), describe(value), value.kind)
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
