"""From a tree back to the IR's blocks and jumps."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import Body, Branch, Repeat, operations
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.rewrite import Rewriter


def with_jumps(name: str, params: Sequence[ir.Value], body: Body) -> ir.Function:
    writer = _Writer()
    writer.define(params, params)
    with writer.builder.block() as block:
        writer.builder.jump(block, writer.body(body))
    block.results = [ir.Value(value.type) for value in body.yields]
    return ir.Function(name, params, block)


class _Writer(Rewriter):
    def body(self, body: Body) -> list[ir.Value]:
        for step in body.steps:
            if isinstance(step, ir.Op):
                self.statements([step])
            elif isinstance(step, Branch):
                self._branch(step)
            else:
                self._repeat(step)
        return self.all(body.yields)

    def _branch(self, branch: Branch) -> None:
        builder, (first, second) = self.builder, branch.arms
        if isinstance(condition := self.value(branch.condition), ir.Const):
            self.define(branch.results, self.body(first if condition.value else second))
            return
        with builder.block() as done:
            if not first.steps:
                builder.jump(done, self.all(first.yields), condition)
                builder.jump(done, self.body(second))
            elif not second.steps:
                builder.jump(done, self.all(second.yields), builder.op("not", condition))
                builder.jump(done, self.body(first))
            else:
                with builder.block() as otherwise:
                    builder.jump(otherwise, when=builder.op("not", condition))
                    builder.jump(done, self.body(first))
                builder.jump(done, self.body(second))
        done.results = [ir.Value(result.type) for result in branch.results]
        self.define(branch.results, done.results)

    def _repeat(self, loop: Repeat) -> None:
        builder, stop = self.builder, loop.stop and self.value(loop.stop)
        for values in (loop.params, loop.results):
            self.define(values, self.all(loop.inits))
        moving = [n for n, param in enumerate(loop.params) if loop.body.yields[n] is not param]
        *inits, start = self.all([*(loop.inits[place] for place in moving), loop.start])
        has_barrier = any(op.name in ir.COLLECTIVES for op in operations([loop]))
        with builder.block() as done:
            if stop is None or has_barrier:  # which no counted loop holds
                with builder.loop([*inits, start]) as plain:
                    if stop is not None:
                        test, counter = "ge" if loop.step > 0 else "le", plain.params[-1]
                        builder.jump(done, plain.params, builder.op(test, counter, stop, type=BOOL))
                    plain.nexts = self._round(loop, moving, plain.params, done)
            else:
                with builder.counted(start, stop, loop.step, inits) as counted:
                    state = [*counted.params, counted.counter]
                    builder.jump(done, state, counted.done)
                    nexts = self._round(loop, moving, state, done)
                    counted.nexts = nexts and nexts[:-1]
        done.results = [ir.Value(value.type) for value in (*inits, start)]
        self.define([*(loop.results[place] for place in moving), loop.end], done.results)

    def _round(
        self, loop: Repeat, moving: Sequence[int], state: Sequence[ir.Value], done: ir.Block
    ) -> list[ir.Value] | None:
        """`state`: the parameters at the `moving` places, and then the counter."""
        builder, counter = self.builder, state[-1]
        self.define([*(loop.params[place] for place in moving), loop.counter], state)
        yields, step = self.body(loop.body), ir.Const(counter.type, loop.step)
        nexts = [*(yields[place] for place in moving), builder.op("add", counter, step)]
        if loop.leaves is not None:
            builder.jump(done, nexts, self.value(loop.leaves))
        return nexts if builder.reachable else None
