"""Refill the lanes of an uneven loop, or compact those that take a costly branch.

    loop with (%x) = (%first):              loop with (%x) = (%first):
      leave block1(%x) if %is_over            if are_few:
      ...                                       defer %i, %x
                                                leave block0()
                                              leave block1(%x) if %is_over

A lane that is deferred puts what it needs into its thread's queue, and is off for the rest of the
vector. Whenever the queue holds a full vector, the *resumption* runs: the kernel from that point
on. In a loop, lanes are deferred once fewer than half are left, and the resumption does so too.
At a branch all that take it are.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.deferral import Path, Point, point_for
from offload_host.plan.variant import Schedule


def defer_lanes(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    point = point_for(kernel, schedule)
    return remove_dead_code(_Deferrer(kernel, point).kernel(kernel)) if point else kernel


def resume_lanes(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    point = point_for(kernel, schedule)
    return remove_dead_code(_Resumer(kernel, point).kernel(kernel)) if point else kernel


class _Deferrer(Rewriter):
    def __init__(self, kernel: ir.Kernel, point: Point) -> None:
        super().__init__()
        self.body, self.point = kernel.function.body, point

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        own, at = self.point.path[-1]
        if statements is own and self.point.loop is None:
            super().statements(statements[:at])
            self._defer()
        else:
            super().statements(statements)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if loop is not self.point.loop:
            super().loop(loop, inits)
            return
        with self.copying(loop, inits) as copy:
            self.rounds(loop, copy)

    def rounds(self, loop: ir.Loop, copy: ir.Loop) -> None:
        b, header = self.builder, loop.header if isinstance(loop, ir.For) else []
        self.define(loop.params, copy.params)
        self.statements(header)
        with b.block() as stays:
            b.jump(stays, when=b.op("not", b.emit("are_few", [], [BOOL])[0]))
            self._defer()
        self.statements(loop.body[len(header) :])
        if b.reachable and loop.nexts is not None:
            copy.nexts = self.all(loop.nexts)

    def _defer(self) -> None:
        if self.builder.reachable:
            self.builder.emit("defer", self.all(self.point.state))
            self.builder.jump(self.blocks[self.body])


class _Resumer(_Deferrer):
    def __init__(self, kernel: ir.Kernel, point: Point) -> None:
        super().__init__(kernel, point)
        self._ranges = ranges_of(kernel)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if statements is not self.body.body:
            super().statements(statements)
            return
        for column, value in enumerate(self.point.state):
            (resumed,) = self.builder.emit("resume", [], [value.type], column)
            if value.type.is_integer and self._ranges[value] != (value.type.min, value.type.max):
                resumed = self.builder.op("assume", resumed, info=ir.Bounds(*self._ranges[value]))
            self.values[value] = resumed
        for earlier, at in self.point.path:
            for op in earlier[:at]:
                if isinstance(op, ir.Op) and self._can_repeat(op):
                    super().statements([op])
        self._go_on(self.point.path)

    def _can_repeat(self, op: ir.Op) -> bool:
        if op.name not in ir.PURE or op.name in ir.POSITIONS or op.result in self.values:
            return False
        return all(isinstance(arg, ir.Const) or arg in self.values for arg in op.args)

    def _go_on(self, path: Path) -> None:
        b, (statements, at), loop = self.builder, path[0], self.point.loop
        if path[1:]:
            block = statements[at]
            assert isinstance(block, ir.Block)
            with b.block() as self.blocks[block]:
                self._go_on(path[1:])
            self.close_block(block, block.results)
            self.statements(statements[at + 1 :])
        elif loop is None:
            self.statements(statements[at:])
        elif isinstance(loop, ir.For):
            start, stop = self.all([loop.counter, loop.stop])
            with b.counted(start, stop, loop.step, self.all(loop.params)) as counted:
                self.define([loop.counter, loop.done], [counted.counter, counted.done])
                self.rounds(loop, counted)
        else:
            with b.loop(self.all(loop.params)) as copy:
                self.rounds(loop, copy)
