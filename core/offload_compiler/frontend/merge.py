"""Where paths meet: numbers take NumPy's common type, and other values must agree.

A Python number that meets a narrower type keeps its value as well: see `mixed`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import mixed
from offload_compiler.frontend.convert import adopt
from offload_compiler.frontend.frame import Binding, Frame, Unreachable
from offload_compiler.frontend.kinds.protocol import kinds_of
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Axisless,
    Composite,
    Maybe,
    MaybeBound,
    Mixed,
    Table,
    blank,
    boolean,
    bound_value,
    describe,
    extents_in,
    leaves,
    rebuild,
    shape_of,
    skeleton,
)

RESULT = "the result"
"""The name under which an expression's or a function's value is merged."""

Bindings = dict[str, Binding]


def common_type(*types: ir.Type) -> ir.Type | None:
    """None for integers that have only a float in common."""
    if all(type is types[0] for type in types):
        return types[0]
    if types[0].is_pointer:  # the pass `separate-memories` tells them apart again
        return ir.types.GLOBAL
    if all(type.weak for type in types):
        return max(types, key=lambda type: "bif".index(type.kind))
    dtype = np.result_type(*(t.dtype.type(0).item() if t.weak else t.dtype for t in types))
    is_exact = dtype.kind != "f" or any(type.is_float for type in types)
    return ir.types.of_dtype(dtype) if is_exact else None


def common_types(values: Sequence[AnyValue]) -> list[ir.Type] | None:
    """The type of each leaf after a merge, or None if the values cannot merge."""
    if any(skeleton(value) != skeleton(values[0]) for value in values):
        return None
    columns = zip(*map(leaves, values), strict=True)
    merged = [common_type(*(leaf.type for leaf in column)) for column in columns]
    return None if None in merged else list(filter(None, merged))


def lifted(frame: Frame, values: Sequence[AnyValue]) -> list[AnyValue]:
    """Each in the form that can hold them all: Mixed, complex, or perhaps None.

    A leaf of one must go through `arrived`.
    """
    for kind in kinds_of(*values):
        if (found := kind.lifted(frame, values)) is not None:
            return list(found)
    return list(values)


def lifted_by_item(frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
    """For composites of one class and length."""
    if not (isinstance(first := values[0], Composite) and first.items):
        return None
    holders = [v for v in values if isinstance(v, type(first)) and len(v.items) == len(first.items)]
    if len(holders) < len(values):
        return None
    columns = zip(*(holder.items for holder in holders), strict=True)
    rows = zip(*(lifted(frame, column) for column in columns), strict=True)
    return [replace(holder, items=row) for holder, row in zip(holders, rows, strict=True)]


def arrived(frame: Frame, leaf: ir.Value, type: ir.Type, when: ir.Value | None = None) -> ir.Value:
    """A lifted leaf, in the type that it has after the merge."""
    if isinstance(leaf, Table):
        leaf = frame.builder.op("table", type=leaf.type, info=leaf.value)
    elif isinstance(leaf, ir.Const) and type.is_pointer:  # which stands for no array yet
        return ir.Const(type, 0)
    return adopt(frame, mixed.computed(leaf), type, when)


def present(frame: Frame, value: AnyValue) -> AnyValue:
    """As `not_none`, for a use that also takes a number to be of one type."""
    value = not_none(frame, value)
    return mixed.exact(frame, value) if isinstance(value, Mixed) else value


def not_none(frame: Frame, value: AnyValue) -> AnyValue:
    """For a use that None would not survive, and that takes an array with no axes as a number."""
    if not isinstance(value, Maybe):
        return value.items[0] if isinstance(value, Axisless) else value
    is_missing = frame.builder.op("not", value.items[0])
    frame.fail_if(is_missing, "TypeError", "the value is None; test it with `is None` first")
    if not frame.builder.reachable:
        raise Unreachable
    return value.items[1]


def _cure(first: AnyValue, second: AnyValue) -> str:
    if shape_of(first) and shape_of(second):
        return "give them as many axes, and start each in the dtype that holds them all"
    if not (isinstance(first, ir.Value) and isinstance(second, ir.Value)):
        return "give it one type on every path"
    return "give it one type on every path: convert one side, as in ol.i64(x)"


def first_conflict(values: Sequence[AnyValue]) -> tuple[int, int]:
    pairs = ((first, second) for second in range(len(values)) for first in range(second))
    return next(((a, b) for a, b in pairs if common_types([values[a], values[b]]) is None), (0, -1))


def conflict(frame: Frame, name: str, bindings: Sequence[Binding]) -> Exception:
    values = [bound_value(binding.value) for binding in bindings]
    values = lifted(frame, values)
    earlier, later = sorted(first_conflict(values), key=lambda at: bindings[at].origin.lineno)
    line, origin = bindings[earlier].origin.lineno, bindings[later].origin
    problem = (
        f"{name if name == RESULT else repr(name)} is {describe(values[later])} here, but "
        f"{describe(values[earlier])} on another path"
        + (f" (line {line})" if line != origin.lineno else "")
    )
    return frame.error(origin, problem, _cure(values[earlier], values[later]))


def unify(frame: Frame, values: Sequence[AnyValue], what: str) -> list[AnyValue]:
    """The values, converted to one type."""
    merged = common_types(values := lifted(frame, values))
    if merged is None:
        first, second = (values[at] for at in first_conflict(values))
        problem = f"{what} would be {describe(first)} or {describe(second)}"
        raise Refusal(problem, _cure(first, second))
    return [
        rebuild(value, (arrived(frame, a, b) for a, b in zip(leaves(value), merged, strict=True)))
        for value in values
    ]


def select(frame: Frame, condition: ir.Value, first: AnyValue, second: AnyValue) -> AnyValue:
    """One of two values that are unified already."""
    pairs = zip(leaves(first), leaves(second), strict=True)
    chosen = (a if is_same(a, b) else frame.builder.op("select", condition, a, b) for a, b in pairs)
    return derived_from(frame, rebuild(first, chosen), [first, second])


def derived_from(frame: Frame, merged: AnyValue, values: Sequence[AnyValue]) -> AnyValue:
    """So that the extents of its arrays can still become constants."""
    for extent, *sources in zip(*map(extents_in, (merged, *values)), strict=True):
        if extent not in sources:
            frame.derive(extent, *sources)
    return merged


def is_same(first: ir.Value, second: ir.Value) -> bool:
    if isinstance(first, ir.Const) and isinstance(second, ir.Const):
        return first.type is second.type and repr(first.exact) == repr(second.exact)
    return first is second


def align(frame: Frame, bindings: Sequence[Binding | None]) -> list[AnyValue]:
    """A variable's value on each path. If any path may lack it, all carry a flag that tells."""
    values = [binding and binding.value for binding in bindings]
    present = [value for value in values if value is not None]
    inner = lifted(frame, [bound_value(value) for value in present])
    if len(present) == len(values) and not any(isinstance(v, MaybeBound) for v in values):
        return inner
    unbound, fresh = MaybeBound(boolean(False), blank(inner[0])), iter(inner)
    return [
        unbound if v is None else MaybeBound(getattr(v, "is_bound", boolean(True)), next(fresh))
        for v in values
    ]


class _Edge(NamedTuple):
    statements: list[ir.Statement]
    jump: ir.Jump
    bindings: Bindings


class Merge:
    """The end of a block, and the variables that each jump brings to it."""

    def __init__(self, frame: Frame, block: ir.Block, live: Iterable[str]) -> None:
        self._frame = frame
        self._block = block
        self._live = sorted(live)
        self._edges: list[_Edge] = []
        self.bindings: Bindings = {}

    def leave(self, when: ir.Value | None = None, result: AnyValue | None = None) -> None:
        frame = self._frame
        if (jump := frame.builder.jump(self._block, when=when)) is not None:
            bindings = {n: frame.variables[n] for n in self._live if n in frame.variables}
            if result is not None:
                bindings[RESULT] = Binding(result, frame.node)
            self._edges.append(_Edge(frame.builder.statements, jump, bindings))

    def close(self) -> None:
        standing = set(self._frame.builder.jumps_to(self._block))  # a loop may be translated twice
        edges = [edge for edge in self._edges if edge.jump in standing]
        for name in dict.fromkeys(name for edge in edges for name in edge.bindings):
            self.bindings[name] = self._merge(name, edges)

    def _is_older(self, leaf: ir.Value) -> bool:
        return leaf.serial < self._block.serial

    def _merge(self, name: str, edges: list[_Edge]) -> Binding:
        frame = self._frame
        bindings = [edge.bindings.get(name) for edge in edges]
        present = [binding for binding in bindings if binding is not None]
        is_shared = all(binding is present[0] for binding in bindings)
        if is_shared and all(self._is_older(leaf) for leaf in leaves(present[0].value)):
            return present[0]
        values = align(frame, bindings)
        if (types := common_types(values)) is None:
            raise conflict(frame, name, present)
        merged = []
        for type, column in zip(types, zip(*map(leaves, values), strict=True), strict=True):
            first = column[0]
            if self._is_older(first) and all(is_same(first, v) for v in column):
                merged.append(first)
                continue
            for edge, leaf, binding in zip(edges, column, bindings, strict=True):
                if leaf.type is not type or isinstance(leaf, ir.Const | mixed.Deferred):
                    origin = binding.origin if binding else frame.node
                    with frame.builder.before(edge.statements, edge.jump), frame.at(origin):
                        leaf = arrived(frame, leaf, type, edge.jump.when)
                edge.jump.args.append(leaf)
            merged.append(ir.Value(type))
            self._block.results.append(merged[-1])
        origin = max((binding.origin for binding in present), key=lambda node: node.lineno)
        return Binding(derived_from(frame, rebuild(values[0], iter(merged)), values), origin)


@contextmanager
def merging(frame: Frame, live: Iterable[str] | None = None) -> Iterator[Merge]:
    """A block. Afterwards the variables are the `live` ones, merged; with None, unchanged."""
    with frame.builder.block() as block:
        merge = Merge(frame, block, live or ())
        with suppress(Unreachable):
            yield merge
    merge.close()
    if live is not None:
        frame.variables = {n: binding for n, binding in merge.bindings.items() if n != RESULT}


@contextmanager
def only_if(frame: Frame, condition: ir.Value) -> Iterator[None]:
    """Code that runs under a condition, and then leaves or only has effects."""
    builder, variables = frame.builder, dict(frame.variables)
    with builder.block() as skipped:
        builder.jump(skipped, when=builder.op("not", condition))
        with suppress(Unreachable):
            yield
        builder.jump(skipped)
    frame.variables = variables


def choose(
    frame: Frame, condition: ir.Value, first: Callable[[], AnyValue], second: Callable[[], AnyValue]
) -> AnyValue:
    """`first() if condition else second()`."""
    if isinstance(condition, ir.Const):
        return first() if condition.value else second()
    variables = dict(frame.variables)

    def leave_with(value: AnyValue) -> None:
        if frame.variables != variables:
            raise Refusal(":= cannot be used in a part that may be skipped", "use an if statement")
        merge.leave(result=value)

    with merging(frame) as merge:
        with only_if(frame, condition):
            leave_with(first())
        leave_with(second())
    if RESULT not in merge.bindings:
        raise Unreachable
    return merge.bindings[RESULT].value


def all_or_any(frame: Frame, tests: Sequence[Callable[[], ir.Value]], *, is_and: bool) -> ir.Value:
    """Each test runs only if those before it have not decided."""

    def run(test: Callable[[], ir.Value]) -> ir.Value:
        return frame.builder.cast(test(), ir.types.WEAK_BOOL)

    result = run(tests[0]) if tests else boolean(is_and)
    for test in tests[1:]:
        arms = (functools.partial(run, test), functools.partial(boolean, not is_and))
        chosen = choose(frame, result, *(arms if is_and else arms[::-1]))
        assert isinstance(chosen, ir.Value)
        result = chosen
    return result
