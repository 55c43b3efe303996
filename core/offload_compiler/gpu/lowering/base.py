"""The base of the lowering passes. Each rewrites a kernel and the helpers that it calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, Generic, TypeVar

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.uses import names_in
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import I64, PRIVATE
from offload_compiler.passes.rewrite import Rewriter

T = TypeVar("T", bound=Traits)

ALIGNED, RELAXED = "aligned", "relaxed"
"""Hints of an access: it is aligned even in a kernel with packed records; and also atomic."""
_GENERATED = ir.Site("collective", "", 0, "")


@per_function
def names_reached(function: ir.Function) -> frozenset[str]:
    """Of its operations and those of its helpers."""
    calls = (op for op in ir.operations([function.body]) if op.name == "call")
    return names_in(function).union(*(names_reached(op.callee) for op in calls))


def is_aligned(access: ir.Op, kernel: ir.Kernel) -> bool:
    """Whether its address is surely a multiple of its size."""
    base, size, params = access.args[0], access.element.size, kernel.function.params
    if kernel.aligned or access.access.hint in (ALIGNED, RELAXED):
        return True
    if base.source is not None and base.source.name == "storage":
        return bool(base.source.storage.unit == size)
    return any(params[a.position] is base and a.itemsize == size for a in kernel.arrays)


def escapes(statements: Sequence[ir.Statement]) -> list[ir.Block]:
    """The blocks around these statements that they may leave."""
    inside = dict.fromkeys(ir.walk(statements))
    targets = (s.target for s in inside if isinstance(s, ir.Jump))
    return list(dict.fromkeys(target for target in targets if target not in inside))


class Writer:
    """Writes new code."""

    builder: ir.Builder

    def wrap(self, value: ir.Value) -> Expression:
        return Expression(self.builder, value)

    def number(self, type: ir.Type, value: float) -> Expression:
        return self.wrap(self.builder.const(type, value))

    def given(self, name: str, type: ir.Type, info: ir.Info = None) -> Expression:
        """An operation that takes nothing."""
        return self.wrap(self.builder.op(name, type=type, info=info))

    def emit(self, name: str, type: ir.Type, *args: Expression, info: ir.Info = None) -> Expression:
        return self.wrap(self.builder.emit(name, [arg.value for arg in args], [type], info)[0])

    def barrier(self) -> None:
        self.builder.emit("barrier", [], info=_GENERATED)

    def leave(self, block: ir.Block, *args: Expression, when: Expression | None = None) -> None:
        self.builder.jump(block, [arg.value for arg in args], None if when is None else when.value)

    def results(self, block: ir.Block, types: Sequence[ir.Type]) -> list[Expression]:
        block.results = [ir.Value(type) for type in types]
        return list(map(self.wrap, block.results))

    @contextmanager
    def when(self, condition: Expression, *, rarely: bool = False) -> Iterator[None]:
        with self.builder.block() as after:
            otherwise = ~condition
            is_hinted = rarely and otherwise.known is None
            self.leave(after, when=otherwise.apply("likely") if is_hinted else otherwise)
            yield
            self.leave(after)

    def either(
        self, condition: Expression, make: Callable[[], Expression], otherwise: Expression
    ) -> Expression:
        """`make` writes code that runs only where the condition holds."""
        with self.builder.block() as block:
            self.leave(block, otherwise, when=~condition)
            self.leave(block, make())
        return self.results(block, [otherwise.type])[0]

    def place(self, base: Expression, type: ir.Type, offset: Expression | int = 0) -> "Place":
        return Place(self, type, [base, self.number(I64, 0).like(offset).to(I64)])

    def variable(self, first: Expression) -> "Place":
        """It is private memory, which every code generator keeps in a register."""
        size = first.type.size
        place = self.place(self.given("storage", PRIVATE, ir.Storage(size, size)), first.type)
        place.store(first)
        return place


class Place:
    """An element in memory. Its address is as an access takes it, and is in bounds."""

    def __init__(
        self,
        writer: Writer,
        type: ir.Type,
        address: Sequence[Expression],
        access: ir.Access | None = None,
    ) -> None:
        self._writer, self.type, self._address = writer, type, address
        rank = (len(address) - 2) // 3
        plain = ir.Access(type, rank, None, proven=frozenset(range(rank)), hint=ALIGNED)
        self._access = plain if access is None else access._replace(element=type, atomic="")

    def load(self, *, is_atomic: bool = False) -> Expression:
        access = self._access._replace(hint=RELAXED) if is_atomic else self._access
        return self._writer.emit("load", self.type, *self._address, info=access)

    def store(self, value: Expression | float) -> None:
        args = [*self._address, self._typed(value)]
        self._writer.builder.emit("store", [arg.value for arg in args], info=self._access)

    def atomic(self, operator: str, *values: Expression | float) -> Expression:
        args = [*self._address, *map(self._typed, values)]
        access = self._access._replace(atomic=operator)
        return self._writer.emit("atomic", self.type, *args, info=access)

    def _typed(self, value: Expression | float) -> Expression:
        return self._writer.number(self.type, 0).like(value)


class Lowering(Rewriter, Writer, Generic[T]):
    concerns: ClassVar[frozenset[str]]
    """A function with none of these operations stays as it is."""

    def __init__(
        self, kernel: ir.Kernel, traits: T, helpers: dict[object, ir.Function] | None = None
    ) -> None:
        super().__init__()
        self.source, self.traits = kernel, traits
        self.is_helper = helpers is not None
        self.helpers = {} if helpers is None else helpers
        """The functions that the pass has made, for the whole kernel."""

    @classmethod
    def run(cls, kernel: ir.Kernel, traits: T) -> ir.Kernel:
        return kernel.with_function(cls(kernel, traits).lowered())

    def has_work(self) -> bool:
        return not self.concerns.isdisjoint(names_reached(self.source.function))

    def lowered(self) -> ir.Function:
        original = self.source.function
        if not self.has_work():
            return original
        params = self.parameters(original.params)
        self.define(original.params, params[: len(original.params)])
        with self.builder.block() as self.blocks[original.body]:
            body = self.blocks[original.body]
            self.body(original.body)
        body.results = [ir.Value(type) for type in self.result_types()]
        copy = ir.Function(original.name, params, body)
        copy.inline, copy.callers = original.inline, original.callers
        return copy

    def body(self, body: ir.Block) -> None:
        self.statements(body.body)

    def result_types(self) -> list[ir.Type]:
        return [self.type(result) for result in self.source.function.body.results]

    def helper(self, callee: ir.Function) -> ir.Function:
        if callee not in self.helpers:
            kernel = self.source._replace(function=callee, known={}, arrays=())
            self.helpers[callee] = self.for_helper(kernel).lowered()
        return self.helpers[callee]

    def for_helper(self, kernel: ir.Kernel) -> "Lowering[T]":
        return type(self)(kernel, self.traits, self.helpers)

    def call(self, callee: ir.Function, args: Sequence[ir.Value]) -> Sequence[ir.Value]:
        return self.builder.emit("call", args, [r.type for r in callee.body.results], callee)

    def op(self, op: ir.Op) -> None:
        if op.name == "call":
            self.define(op.results, self.call(self.helper(op.callee), self.all(op.args)))
        else:
            super().op(op)

    def of(self, value: ir.Value) -> Expression:
        """What stands for a value of the old function."""
        return self.wrap(self.value(value))

    def replace(self, op: ir.Op, result: Expression) -> None:
        self.values[op.result] = result.value

    def zeros(self, values: Sequence[ir.Value]) -> list[Expression]:
        return [self.number(value.type, 0) for value in values]

    def byte_offset(self, at: ir.Address) -> Expression:
        """Of an access of the old function whose indices are in bounds."""
        offset = self.of(at.offset)
        for index, stride in zip(at.indices, at.strides, strict=True):
            offset += self.of(index) * self.of(stride)
        return offset

    def uncounted(self, loop: ir.For, inits: Sequence[ir.Value]) -> None:
        """Copy a counted loop as a plain one."""
        with self.builder.loop([self.value(loop.start), *inits]) as copy:
            self.define([loop.counter, *loop.params], copy.params)
            counter, stop = self.wrap(copy.params[0]), self.of(loop.stop)
            self.values[loop.done] = (counter >= stop if loop.step > 0 else counter <= stop).value
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = [(counter + loop.step).value, *self.all(loop.nexts)]
