"""Compute a work-item's position from the hardware's numbers, in 32 bits if the launch is small.

    %1 = global_id<0>           %0 = mul group_index<0>, parameter<group_size0>
                                %1 = add %0, local_index<0>

A launch runs whole groups. Where the group was not asked for, work-items past the end leave first.
"""

import functools
import operator

from offload.backend import gpu_abi
from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.gpu.lowering.base import Lowering
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import I32, I64


class Positions(Lowering[Traits]):
    concerns = frozenset({"global_id", "global_size", "local_id", "group_id", "group_size"})

    def has_work(self) -> bool:
        return not self.is_helper

    def body(self, body: ir.Block) -> None:
        grid = self.source.grid
        self._type = I32 if grid.small else I64
        has_arena = any(op.info == gpu_abi.ARENA for op in ir.operations([body]))
        self._is_one_part = self.traits.has_long_grids and not has_arena
        if grid.group is None:
            is_past = (
                self._position("global_id", axis).bits >= self._position("global_size", axis).bits
                for axis in range(grid.rank)
            )
            self.leave(self.blocks[body], when=functools.reduce(operator.or_, is_past))
        super().body(body)

    def op(self, op: ir.Op) -> None:
        if op.name not in self.concerns:
            super().op(op)
            return
        low, high = ranges_of(self.source)[op.result]
        bounds = ir.Bounds(max(low, 0), min(high, self._type.max))
        self.replace(op, self._position(op.name, op.number).apply("assume", info=bounds).to(I64))

    def _position(self, name: str, axis: int) -> Expression:
        grid, dimension = self.source.grid, self.source.grid.rank - 1 - axis
        match name:
            case "global_size":
                return self._given(gpu_abi.SIZE, axis)
            case "group_size" if grid.fixed_group:
                return self.number(self._type, grid.fixed_group[axis])
            case "group_size":
                return self._given(gpu_abi.GROUP_SIZE, axis)
            case "local_id":
                return self.given("local_index", self._type, dimension)
            case "group_id":
                number = self.given("group_index", self._type, dimension)
                if grid.small and dimension == 0 and self._is_one_part:
                    return number
                return number.apply("add", self._given(gpu_abi.FIRST_GROUP, axis), info=ir.NO_WRAP)
        group, size = self._position("group_id", axis), self._position("group_size", axis)
        first = group.apply("mul", size, info=ir.NO_WRAP)
        return first.apply("add", self._position("local_id", axis), info=ir.NO_WRAP)

    def _given(self, name: str, axis: int) -> Expression:
        return self.given("parameter", self._type, f"{name}{axis}")
