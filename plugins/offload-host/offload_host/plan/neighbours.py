"""A work-item's scattered accesses to neighbouring elements, where they can be made together."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import PRIVATE
from offload_host.plan.lanes import Lanes

MOST_INTERLEAVED = 4
"""The shuffles of a dense block grow with the square of a row's length."""


class Member(NamedTuple):
    op: ir.Op
    position: int
    """In bytes, from a place that is the same for its whole group."""
    checks_before: int
    """How many statements ahead of it may have shown an index to be in bounds."""


def find_rows(kernel: ir.Kernel, lanes: Lanes) -> list[list[Member]]:
    """Each in the order of the program."""
    finder = _Finder(kernel, lanes)
    finder.visit(kernel.function.body.body)
    return [row for group in finder.groups for row in _runs(group)]


def followers_in_rows(kernel: ir.Kernel, lanes: Lanes) -> set[ir.Op]:
    """The accesses that cost little, since they come with the one before them."""
    return {member.op for row in find_rows(kernel, lanes) for member in row[1::2]}


def _runs(group: Sequence[Member]) -> Iterator[list[Member]]:
    size = group[0].op.element.size
    ordered = enumerate(sorted(member.position for member in group))
    for _, run in itertools.groupby(ordered, lambda pair: pair[1] - pair[0] * size):
        if len(positions := {position for _, position in run}) > 1:
            yield [member for member in group if member.position in positions]


class _Finder:
    def __init__(self, kernel: ir.Kernel, lanes: Lanes) -> None:
        self._kernel, self._ranges, self._lanes = kernel, ranges_of(kernel), lanes
        self.groups: list[list[Member]] = []
        self._checks = self._jumps = 0

    def visit(self, statements: Sequence[ir.Statement]) -> None:
        growing: dict[Hashable, list[Member]] = {}
        for statement in statements:
            if isinstance(statement, ir.Op) and statement.name in ir.PURE:
                continue
            key, position = self._place(statement)
            if any(member.position == position for member in growing.get(key, ())):
                del growing[key]
            for other in [other for other in growing if other != key]:
                if not self._may_cross(growing[other][0].op, statement):
                    del growing[other]
            if key is not None and isinstance(statement, ir.Op):
                if key not in growing:
                    self.groups.append(growing.setdefault(key, []))
                growing[key].append(Member(statement, position, self._checks))
            self._checks += self._may_stop(statement)
            self._jumps += isinstance(statement, ir.Jump)
            if isinstance(statement, ir.Block | ir.Loop):
                self.visit(statement.body)

    def _place(self, op: ir.Statement) -> tuple[Hashable, int]:
        """What accesses share that lie at known distances, and its own; None if it stays apart."""
        if not isinstance(op, ir.Op) or op.name not in ("load", "store", "atomic"):
            return None, 0
        at, access, lanes = ir.Address.of(op), op.access, self._lanes
        is_plain = bool(access.hint) if op.name == "atomic" else not access.ordered
        is_plain &= access.overflow is None
        is_uniform = all(map(lanes.is_uniform, op.args[: len(op.args) - len(at.operands)]))
        is_scattered = at.base.type is not PRIVATE and not (is_uniform or lanes.is_run(op))
        if not (is_plain and is_scattered and lanes.is_uniform(at.base)) or op.element.is_bool:
            return None, 0
        offset, position = split_constant(at.offset, self._ranges)
        key = [op.name, op.element, access.atomic, at.base, offset]
        for axis, (index, extent, stride) in enumerate(zip(*at[2:5], strict=True)):
            rest, constant = split_constant(index, self._ranges)
            is_usual = self._ranges.is_in_bounds(op, axis)
            if rest is not None:
                is_usual = op in lanes.may_restart if op.name == "load" else is_usual
                is_usual &= axis == access.rank - 1
            if is_usual and isinstance(stride, ir.Const):
                # A test of the row's length may be all that proves a constant index.
                may_be_tested = rest is None and not isinstance(extent, ir.Const)
                key.append(("near", rest, may_be_tested and self._jumps))
                position += constant * stride.value
            else:
                key.append(ir.key_of(index))
        return (*key, *map(ir.key_of, at.extents), *map(ir.key_of, at.strides)), position

    def _may_stop(self, statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Op) and statement.name in ir.ACCESSES:
            axes = range(statement.access.rank)
            return not all(self._ranges.is_in_bounds(statement, axis) for axis in axes)
        return True

    def _may_cross(self, access: ir.Op, statement: ir.Statement) -> bool:
        if access.name != "load" and self._may_stop(statement):
            return False
        for other in ir.operations([statement]):
            if other.name not in ("load", "store", "atomic"):
                if other.name in ir.CLOBBERS:
                    return False
            elif not self._commute(access, other):
                return False
        return True

    def _commute(self, first: ir.Op, second: ir.Op) -> bool:
        one, other = first.args[0], second.args[0]
        if second.access.ordered or (second.name == "atomic" and not second.access.hint):
            return False
        if first.name == second.name == "load" or one.type is not other.type:
            return True
        if one is other:
            return first.name == second.name == "atomic"
        params = self._kernel.function.params
        return self._kernel.disjoint and one in params and other in params
