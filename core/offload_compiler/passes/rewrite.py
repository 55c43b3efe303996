"""The base of the passes: copies a function through a Builder, which folds as it goes."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager

from offload_compiler import ir
from offload_compiler.ir.reductions import reduction_operator


class Rewriter:
    def __init__(self) -> None:
        self.builder = ir.Builder()
        self.values: MutableMapping[ir.Value, ir.Value] = {}
        self.blocks: dict[ir.Block, ir.Block] = {}

    def kernel(self, kernel: ir.Kernel) -> ir.Kernel:
        return kernel.with_function(self.function(kernel.function))

    def function(self, function: ir.Function) -> ir.Function:
        params = self.parameters(function.params)
        self.values.update(zip(function.params, params, strict=True))
        with self.builder.block() as body:
            self.blocks[function.body] = body
            self.statements(function.body.body)
        body.results = [ir.Value(self.type(result)) for result in function.body.results]
        copy = ir.Function(function.name, params, body)
        copy.inline = function.inline
        return copy

    def parameters(self, params: Sequence[ir.Value]) -> Sequence[ir.Value]:
        return params

    def type(self, value: ir.Value) -> ir.Type:
        return value.type

    def value(self, value: ir.Value) -> ir.Value:
        return value if isinstance(value, ir.Const) else self.values[value]

    def all(self, values: Iterable[ir.Value]) -> list[ir.Value]:
        return [*map(self.value, values)]

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        self.values.update(zip(old, new, strict=True))

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        for statement in statements:
            if not self.builder.reachable:
                return
            if isinstance(statement, ir.Op):
                self.builder.exact, self.builder.where = statement.exact, statement.where
                self.op(statement)
            elif isinstance(statement, ir.Jump):
                self.jump(statement)
            elif isinstance(statement, ir.Block):
                self.block(statement)
            else:
                self.loop(statement, self.all(statement.inits))

    def op(self, op: ir.Op) -> None:
        args = self.all(op.args)
        if op.name in ir.PURE:
            old = op.results[0]
            self.values[old] = self.builder.op(op.name, *args, type=self.type(old), info=op.info)
        elif op.name == "check":
            self.builder.check(args[0], op.number, args[1:])
        else:
            results = [self.type(result) for result in op.results]
            self.define(op.results, self.builder.emit(op.name, args, results, op.info))

    def ahead(self, values: Iterable[ir.Value]) -> list[ir.Value]:
        """Compute now what pure operations make of values that have been copied already."""

        @functools.cache
        def computed(value: ir.Value) -> ir.Value:
            if (op := value.source) is None or value in self.values:
                return self.value(value)
            args = [*map(computed, op.args)]
            self.builder.exact = op.exact
            return self.builder.op(op.name, *args, type=value.type, info=op.info)

        return [*map(computed, values)]

    def annotated(self, op: ir.Op, access: ir.Access) -> None:
        """Copy an access, with another attribute."""
        results = [self.type(result) for result in op.results]
        self.define(op.results, self.builder.emit(op.name, self.all(op.args), results, access))

    def jump(self, jump: ir.Jump) -> None:
        when = jump.when and self.value(jump.when)
        self.builder.jump(self.blocks[jump.target], self.all(jump.args), when)

    def block(self, block: ir.Block) -> None:
        with self.builder.block() as self.blocks[block]:
            self.statements(block.body)
        self.close_block(block, block.results)

    def close_block(self, block: ir.Block, results: Sequence[ir.Value]) -> None:
        """Give the copy its results, or dissolve it if it is left only at its end."""
        copy, builder = self.blocks[block], self.builder
        jumps = builder.jumps_to(copy)
        if not jumps:
            builder.statements[-1:] = copy.body
        elif len(jumps) == 1 and jumps[0] is copy.body[-1]:
            builder.statements[-1:] = copy.body[:-1]
            self.define(results, jumps[0].args)
        else:
            copy.results = [ir.Value(arg.type) for arg in jumps[0].args]
            self.define(results, copy.results)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, inits) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self.all(loop.nexts)

    @contextmanager
    def copying(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> Iterator[ir.Loop]:
        """Open a loop that counts as this one does. Its parameters and body are the caller's."""
        if not isinstance(loop, ir.For):
            with self.builder.loop(inits) as plain:
                yield plain
            return
        start, stop = self.value(loop.start), self.value(loop.stop)
        with self.builder.counted(start, stop, loop.step, inits) as copy:
            self.values[loop.counter], self.values[loop.done] = copy.counter, copy.done
            copy.role = loop.role
            yield copy
        for old, operator in loop.reductions.items():
            param = self.values.get(old)
            if param is not None and reduction_operator(copy, param) == operator:
                copy.reductions[param] = operator


class ShadowRewriter(Rewriter, ABC):
    """Some values get a second one, such as a tangent, which follows them wherever they go."""

    @abstractmethod
    def with_shadows(
        self, values: Sequence[ir.Value], targets: Sequence[ir.Value]
    ) -> list[ir.Value]:
        """The copies of `values`, and then the shadows that `targets` take."""

    def jump(self, jump: ir.Jump) -> None:
        args = self.with_shadows(jump.args, jump.target.results)
        self.builder.jump(self.blocks[jump.target], args, jump.when and self.value(jump.when))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, self.with_shadows(loop.inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self.with_shadows(loop.nexts, loop.params)


def annotate(kernel: ir.Kernel, accesses: dict[ir.Op, ir.Access]) -> ir.Kernel:
    """Give these accesses new attributes."""

    class Annotator(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op in accesses:
                self.annotated(op, accesses[op])
            else:
                super().op(op)

    return Annotator().kernel(kernel) if accesses else kernel
