"""Where paths meet: a weak number takes the type that it meets, and other types must agree."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.frontend.convert import adopt
from offload_compiler.frontend.frame import Binding, Frame, Unreachable
from offload_compiler.frontend.values import (
    AnyValue,
    MaybeBound,
    Refusal,
    boolean,
    describe,
    leaves,
    rebuild,
    skeleton,
)

RESULT = "the result"
"""The name under which an expression's or a function's value is merged."""

Bindings = dict[str, Binding]


def common_type(first: ir.Type, second: ir.Type) -> ir.Type | None:
    if first is second:
        return first
    if first.weak == second.weak:
        return None
    weak, typed = (first, second) if first.weak else (second, first)
    converts = weak.is_bool or typed.is_float or (weak.is_integer and typed.is_integer)
    return typed if converts else None


def common_types(values: Sequence[AnyValue]) -> list[ir.Type] | None:
    """The type of each leaf after a merge, or None if the values cannot merge."""
    if any(skeleton(value) != skeleton(values[0]) for value in values):
        return None
    result = []
    for column in zip(*map(leaves, values), strict=True):
        merged: ir.Type | None = min((leaf.type for leaf in column), key=lambda type: type.weak)
        for leaf in column:
            merged = merged and common_type(merged, leaf.type)
        if merged is None:
            return None
        result.append(merged)
    return result


def _cure(first: AnyValue, second: AnyValue) -> str:
    if not (isinstance(first, ir.Value) and isinstance(second, ir.Value)):
        return "give it one type on every path"
    if first.type.weak and second.type.weak:
        return "give it one type on every path: write 0.0 for 0, or convert with float() or int()"
    return "give it one type on every path: convert one side, as in ol.f32(x) or float(x)"


def _first_conflict(values: Sequence[AnyValue]) -> tuple[int, int]:
    pairs = ((first, second) for second in range(len(values)) for first in range(second))
    return next(((a, b) for a, b in pairs if common_types([values[a], values[b]]) is None), (0, -1))


def conflict(frame: Frame, name: str, bindings: Sequence[Binding]) -> Exception:
    values = [_bound_value(binding.value) for binding in bindings]
    earlier, later = sorted(_first_conflict(values), key=lambda at: bindings[at].origin.lineno)
    line, origin = bindings[earlier].origin.lineno, bindings[later].origin
    problem = (
        f"{name if name == RESULT else repr(name)} is {describe(values[later])} here, but "
        f"{describe(values[earlier])} on another path"
        + (f" (line {line})" if line != origin.lineno else "")
    )
    return frame.error(origin, problem, _cure(values[earlier], values[later]))


def unify(frame: Frame, values: Sequence[AnyValue], what: str) -> list[AnyValue]:
    """The values, converted to one type."""
    merged = common_types(values)
    if merged is None:
        first, second = (values[at] for at in _first_conflict(values))
        problem = f"{what} would be {describe(first)} or {describe(second)}"
        raise Refusal(problem, _cure(first, second))
    return [
        rebuild(value, (adopt(frame, a, b) for a, b in zip(leaves(value), merged, strict=True)))
        for value in values
    ]


def select(frame: Frame, condition: ir.Value, first: AnyValue, second: AnyValue) -> AnyValue:
    """One of two values that are unified already."""
    pairs = zip(leaves(first), leaves(second), strict=True)
    chosen = (a if is_same(a, b) else frame.builder.op("select", condition, a, b) for a, b in pairs)
    return rebuild(first, chosen)


def is_same(first: ir.Value, second: ir.Value) -> bool:
    if isinstance(first, ir.Const) and isinstance(second, ir.Const):
        return first.type is second.type and repr(first.exact) == repr(second.exact)
    return first is second


def _bound_value(value: AnyValue) -> AnyValue:
    return value.value if isinstance(value, MaybeBound) else value


def align(bindings: Sequence[Binding | None]) -> list[AnyValue]:
    """A variable's value on each path. If any path may lack it, all carry a flag that tells."""
    values = [binding and binding.value for binding in bindings]
    present = [value for value in values if value is not None]
    if len(present) == len(values) and not any(isinstance(v, MaybeBound) for v in values):
        return present
    like = _bound_value(present[0])
    filler = (v if isinstance(v, ir.Const) else ir.Builder.const(v.type, 0) for v in leaves(like))
    unbound = MaybeBound(boolean(False), rebuild(like, filler))
    return [
        unbound if v is None else v if isinstance(v, MaybeBound) else MaybeBound(boolean(True), v)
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

    def _merge(self, name: str, edges: list[_Edge]) -> Binding:
        frame = self._frame
        bindings = [edge.bindings.get(name) for edge in edges]
        present = [binding for binding in bindings if binding is not None]
        values = align(bindings)
        if (types := common_types(values)) is None:
            raise conflict(frame, name, present)
        merged = []
        for type, column in zip(types, zip(*map(leaves, values), strict=True), strict=True):
            first = column[0]
            if first.serial < self._block.serial and all(is_same(first, v) for v in column):
                merged.append(first)
                continue
            for edge, leaf, binding in zip(edges, column, bindings, strict=True):
                if leaf.type is not type:
                    origin = binding.origin if binding else frame.node
                    with frame.builder.before(edge.statements, edge.jump), frame.at(origin):
                        leaf = adopt(frame, leaf, type, edge.jump.when)
                edge.jump.args.append(leaf)
            merged.append(ir.Value(type))
            self._block.results.append(merged[-1])
        origin = max((binding.origin for binding in present), key=lambda node: node.lineno)
        return Binding(rebuild(values[0], iter(merged)), origin)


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
