"""From a tree back to the IR's blocks and jumps."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import Body, Branch, Repeat, operations, results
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
        builder, start, inits = self.builder, self.value(loop.start), self.all(loop.inits)
        with builder.block() as done:
            if loop.stop is None or any(op.name in ir.COLLECTIVES for op in operations([loop])):
                with builder.loop([*inits, start]) as plain:  # no counted loop holds a barrier
                    if loop.stop is not None:
                        test = "ge" if loop.step > 0 else "le"
                        is_done = builder.op(
                            test, plain.params[-1], self.value(loop.stop), type=BOOL
                        )
                        builder.jump(done, plain.params, is_done)
                    plain.nexts = self._round(loop, plain.params, done)
            else:
                with builder.counted(start, self.value(loop.stop), loop.step, inits) as counted:
                    state = [*counted.params, counted.counter]
                    builder.jump(done, state, counted.done)
                    nexts = self._round(loop, state, done)
                    counted.nexts = nexts and nexts[:-1]
        done.results = [ir.Value(result.type) for result in results(loop)]
        self.define(results(loop), done.results)

    def _round(
        self, loop: Repeat, state: Sequence[ir.Value], done: ir.Block
    ) -> list[ir.Value] | None:
        """`state`: the parameters, and then the counter."""
        builder, counter = self.builder, state[-1]
        self.define([*loop.params, loop.counter], state)
        nexts = self.body(loop.body)
        nexts.append(builder.op("add", counter, ir.Const(counter.type, loop.step)))
        if loop.leaves is not None:
            builder.jump(done, nexts, self.value(loop.leaves))
        return nexts if builder.reachable else None
