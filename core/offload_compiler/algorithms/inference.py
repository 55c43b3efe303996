"""The types that a function gives, found by the front end with nothing compiled or run."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import GridKind, Guard
from offload.launch.arguments import Arguments
from offload.launch.variant import Bounds
from offload_compiler.algorithms.operands import Job
from offload_compiler.api.callables import is_constant
from offload_compiler.api.captures import Captures, guards_hold
from offload_compiler.api.extents import MoreWanted, Wanted, bounds_for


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
        one = np.ones((), self.kind)[()]
        return np.broadcast_to(one, self.shape) if self.shape else one


def _call(function: Any, args: Any) -> Any:
    return function(*args)


def _probe(function: Any, args: Any) -> None:
    _call(function, args)


class _Found(NamedTuple):
    result: Result
    guards: list[Guard]
    wanted: Wanted
    bounds: Bounds
    """Of the extents that the result may depend on."""


@functools.lru_cache(512)
def _slot(*key: Any) -> list[_Found]:
    return []


def infer(function: Any, operands: Any, backend: str) -> Result:
    """Remembered for as long as what the function captures stays the same."""
    kinds: Any = tuple([type(o.kind) for o in operands])  # since dtype("f8") == float
    slot = _slot(function, backend, operands, kinds)
    if not (slot and guards_hold(slot[0].guards)):
        examples = tuple(operand.example() for operand in operands)
        slot[:] = [_translate(function, *_bind(function, examples), backend)]
    return slot[0].result


def infer_call(function: Any, args: tuple[Any, ...], backend: str) -> Result:
    """For any arguments that a kernel takes."""
    signature, values = _bind(function, args)
    slot = _slot(function, backend, signature)
    for found in slot:
        if guards_hold(found.guards) and bounds_for(found.wanted, values) == found.bounds:
            return found.result
    slot[:] = [found := _translate(function, signature, values, backend)]
    return found.result


def _bind(function: Any, args: tuple[Any, ...]) -> tuple[Any, list[Any]]:
    arguments = Arguments(function.__name__, is_constant)
    named = (("function", function), ("args", args))
    return tuple((name, arguments.add(name, value)) for name, value in named), arguments.values


def _translate(function: Any, signature: Any, values: list[Any], backend: str) -> _Found:
    from offload_compiler.pipeline import Request, analyse, compiling
    from offload_compiler.stdlib.math import find

    captures, grid = Captures(), GridKind(1, None, True)
    captures.add(function)
    guards = list(captures.guards)  # what the probe itself captures never changes
    captures.add(_probe)
    request = Request(_probe, dict(signature), captures, grid, backend, True, "default", find)
    wanted: Wanted = {}
    while True:
        bounds = bounds_for(wanted, values)
        extents = {at: low for at, (low, high) in bounds.items() if low == high}
        try:
            with compiling(function.__name__):
                notes = analyse(request._replace(wanted=wanted, extents=extents)).translation.notes
        except MoreWanted as more:
            wanted = more.wanted
        else:
            (called,) = (note.callee for note in notes.values() if note.callee is not None)
            return _Found(_describe(called.result), guards, wanted, bounds)


def _describe(value: Any) -> Result:
    from offload_compiler import ir
    from offload_compiler.frontend import list_types, mixed, refusals, values

    if value is None:
        return Result(None, (), None, "nothing")
    description = values.describe(value := list_types.snapshots(value))
    if isinstance(value, values.Time):
        return Result(value.kind, (), None, description)
    if isinstance(value, values.Mixed):
        value = mixed.usual(value)
    if isinstance(value, ir.Value | values.Complex):
        dtype, is_weak = refusals.dtype_of(value), values.leaves(value)[0].type.weak
        return Result(dtype, (), None, description, type(dtype.type().item()) if is_weak else None)
    if isinstance(value, values.Struct) and values.is_sequence(value):
        return Result(None, (), tuple(map(_describe, value.items)), description, value.kind)
    if isinstance(value, list_types.List) and (item := _describe(value.kind.root.item)).dtype:
        length, may_differ = value.first_length, value.kind.root.is_resized
        size = int(length.value) if isinstance(length, ir.Const) and not may_differ else None
        return Result(item.dtype, (size, *item.shape), None, description)
    if not isinstance(value, values.View):
        return Result(None, (), None, description)
    shape = tuple(int(n.value) if isinstance(n, ir.Const) else None for n in values.shape_of(value))
    return Result(value.dtype, shape, None, description)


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
