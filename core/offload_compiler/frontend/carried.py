"""The variables that a loop carries from round to round. Their types settle by iteration."""

import ast
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.frontend import mixed
from offload_compiler.frontend.frame import Binding, Frame
from offload_compiler.frontend.list_types import versions_in
from offload_compiler.frontend.liveness import read_by
from offload_compiler.frontend.merge import (
    align,
    arrived,
    common_types,
    conflict,
    derived_from,
    is_same,
)
from offload_compiler.frontend.values import (
    AnyValue,
    Mixed,
    generalised,
    is_fixed,
    leaves,
    outline,
    rebuild,
    rough_outline,
)

_DEEP = 5


class Situation(NamedTuple):
    """All that decides the types within some syntax."""

    node: ast.AST
    setting: Hashable
    outlines: tuple[tuple[str, Hashable, bool], ...]
    """Of each variable, with whether it is a Python number."""

    def leads_to(self, later: "Situation", variables: Mapping[str, Binding]) -> bool:
        """Whether all that has changed is that Python's numbers have met narrow ones."""
        return self.setting == later.setting and all(
            before == after or (is_pythons and isinstance(variables[name].value, Mixed))
            for (name, before, is_pythons), (_, after, _) in zip(
                self.outlines, later.outlines, strict=True
            )
        )


def situation(
    frame: Frame, node: ast.AST, variables: Mapping[str, Binding], carried: Iterable[str] = ()
) -> Situation:
    reads = variables if frame.syntax.defines_functions else read_by(node)
    values = {name: variables[name].value for name in sorted(variables.keys() & {*reads, *carried})}
    outlines = (
        (name, outline(value), isinstance(value, ir.Value) and value.type.weak)
        for name, value in values.items()
    )
    setting = (frame.loop_depth, *values, versions_in(*values.values()))
    return Situation(node, setting, tuple(outlines))


class Carried:
    """`_shapes` has a sample of each variable. A fixed leaf in one is the same in every round."""

    def __init__(self, frame: Frame, names: Iterable[str], loop: ast.AST | None = None) -> None:
        """`loop` is the syntax that, with the variables that it reads, decides all the types."""
        self._frame = frame
        self._names = sorted(names)
        self._entry = dict(frame.variables)
        self._shapes = {
            name: Binding(derived_from(frame, generalised(value), [value]), origin)
            for name in self._names
            if name in self._entry
            for value, origin in [self._entry[name]]
        }
        self._loop = loop if frame.loop_depth else None
        self._shapes |= self._settled_before(self._loop) if self._loop else {}
        self._mixed = {name: mixed.count_in(shape.value) for name, shape in self._shapes.items()}

    def _settled_before(self, loop: ast.AST) -> Mapping[str, Binding]:
        frame, now = self._frame, situation(self._frame, loop, self._entry, self._names)
        if now in frame.settled_loops or frame.loop_depth < _DEEP:
            return frame.settled_loops.get(now, {})
        # Types only widen from there, and starting afresh would double the work at each level.
        last = next((s for s in reversed(frame.settled_loops) if s.node is loop), None)
        return frame.settled_loops[last] if last and last.leads_to(now, self._entry) else {}

    def remember(self) -> None:
        """When a loop around this one is translated again, this one need not settle again."""
        if self._loop is not None:
            now = situation(self._frame, self._loop, self._entry, self._names)
            self._frame.settled_loops[now] = self._shapes

    def inits(self) -> list[ir.Value]:
        self._frame.variables = dict(self._entry)
        return self.flatten()

    def bind(self, params: Iterable[ir.Value]) -> None:
        fresh = iter(params)
        for name, (shape, origin) in self._shapes.items():
            parts = (leaf if is_fixed(leaf) else next(fresh) for leaf in leaves(shape))
            value = derived_from(self._frame, rebuild(shape, parts), [shape])
            self._frame.variables[name] = Binding(value, origin)

    def flatten(self) -> list[ir.Value]:
        """The variables as they are now, converted to the loop's parameters."""
        frame, values = self._frame, []
        for name, shape in self._shapes.items():
            binding = frame.variables.get(name)
            _, value = align(frame, [shape, binding])
            with frame.at((binding or shape).origin):
                pairs = zip(leaves(value), leaves(shape.value), strict=True)
                values += [arrived(frame, v, to.type) for v, to in pairs if not is_fixed(to)]
        return values

    def widen(self) -> bool:
        """Take in the variables at the end of a round. If that changes any, translate again."""
        frame, failed = self._frame, []
        guessed: dict[str, Binding] = {}
        weakly: dict[str, Binding] = {}
        others: dict[str, Binding] = {}
        for name in self._names:
            old, new = self._shapes.get(name), frame.variables.get(name)
            if new is None:
                continue
            before, after = align(frame, [old, new])
            if is_guess := mixed.count_in(before) > self._mixed.get(name, 0):
                before, after = self._guess(name, new)
            if (types := common_types([before, after])) is None:
                failed.append((name, [old or new, new]))
                continue
            triples = list(zip(leaves(before), leaves(after), types, strict=True))
            parts = (a if is_fixed(a) and is_same(a, b) else ir.Value(t) for a, b, t in triples)
            shape = derived_from(frame, rebuild(before, parts), [before, after])
            if is_guess:
                guessed[name] = Binding(shape, new.origin)
            elif old is None or rough_outline(shape) != rough_outline(old.value):
                is_adopted = all(_is_adopted(a.type, b.type, type) for a, b, type in triples)
                (weakly if is_adopted else others)[name] = Binding(shape, new.origin)
        # A wider type, or a conflict, may come only of a number that is still weak.
        self._shapes |= guessed or weakly or others
        if guessed or weakly or others:
            return True
        if failed:
            raise conflict(frame, *failed[0])
        return False

    def _guess(self, name: str, new: Binding) -> list[AnyValue]:
        """Where a variable turns out to be Mixed: that its Python numbers are all constants.

        The round took the constant that it starts as for any Python number, and so tells nothing.
        """
        frame = self._frame
        self._mixed[name] = mixed.count_in(align(frame, [self._shapes.get(name), new])[0])
        hopeful = new._replace(value=mixed.with_constants_only(new.value))
        before, after = align(frame, [self._entry.get(name), hopeful])
        return [derived_from(frame, generalised(before), [before]), after]


def _is_adopted(first: ir.Type, second: ir.Type, merged: ir.Type) -> bool:
    return first is second or (first.weak != second.weak and merged in (first, second))
