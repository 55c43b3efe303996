"""Lowers a function for one work-item at a time. A target supplies what depends on the machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.loops import is_rare
from offload_compiler.analysis.overflow_checks import overflow_test_in
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm import overflows
from offload_compiler.llvm.arithmetic import Arithmetic, literal, memory_type, register_type
from offload_compiler.llvm.builder import Operand, Variable, constant

_ATOMIC_INSTRUCTIONS = {"add": "add", "and": "and", "or": "or", "xor": "xor", "exchange": "xchg"}


class ScalarLowering(ABC):
    def __init__(self, arithmetic: Arithmetic, kernel: ir.Kernel) -> None:
        self.b = arithmetic.b
        self.arithmetic = arithmetic
        self.kernel = kernel
        self.function = kernel.function
        self.ranges = ranges_of(kernel)
        self.values: dict[ir.Value, Operand] = {}
        self.slots: dict[ir.Value, Variable] = {}
        self.ends: dict[ir.Block, str] = {}
        self._likely: set[ir.Jump | None] = set()

    @abstractmethod
    def special(self, op: ir.Op, args: Sequence[Operand]) -> Operand | None:
        """Positions, storage, messages, subgroup operations, and the target's own."""

    @abstractmethod
    def fault(self, site: int, words: Sequence[Operand]) -> None:
        """Report a failed check, and leave the kernel."""

    def lower(self, args: Sequence[Operand]) -> list[Operand]:
        self.values.update(zip(self.function.params, args, strict=True))
        self.block(self.function.body)
        return [self.values[result] for result in self.function.body.results]

    def operand(self, value: ir.Value) -> Operand:
        return (
            literal(value.type, value.value) if isinstance(value, ir.Const) else self.values[value]
        )

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        for statement in statements:
            if isinstance(statement, ir.Op):
                self.op(statement)
            elif isinstance(statement, ir.Jump):
                self.jump(statement)
            elif isinstance(statement, ir.Block):
                self.block(statement)
            else:
                self.loop(statement)

    # Control flow

    def declare(self, values: Sequence[ir.Value]) -> None:
        self.slots.update((value, self.b.variable(self.type_of(value))) for value in values)

    def type_of(self, value: ir.Value) -> llvm.Type:
        return register_type(value.type)

    def assign(self, targets: Sequence[ir.Value], sources: Sequence[ir.Value]) -> None:
        for target, source in zip(targets, sources, strict=True):
            self.b.set(self.slots[target], self.operand(source))

    def fetch(self, values: Sequence[ir.Value]) -> None:
        self.values.update((value, self.b.get(self.slots[value])) for value in values)

    def block(self, block: ir.Block) -> None:
        self.ends[block] = self.b.label()
        self.declare(block.results)
        self._likely.add(_guard_of_rare_loop(block))
        self.statements(block.body)
        self.b.start(self.ends[block])
        self.fetch(block.results)

    def jump(self, jump: ir.Jump) -> None:
        self.assign(jump.target.results, jump.args)
        if jump.when is None:
            self.b.branch(self.ends[jump.target])
        else:
            likely = jump in self._likely or None
            self.b.branch_if(self.operand(jump.when), self.ends[jump.target], likely=likely)

    def loop(self, loop: ir.Loop) -> None:
        head = self.b.label()
        self.declare(loop.params)
        self.assign(loop.params, loop.inits)
        if isinstance(loop, ir.For):
            self.declare([loop.counter])
            self.assign([loop.counter], [loop.start])
        self.b.start(head)
        self.fetch(loop.params)
        if isinstance(loop, ir.For):
            self.fetch([loop.counter])
            ends = self.operand(loop.counter), self.operand(loop.stop)
            self.values[loop.done] = is_done(self.b, loop, *ends)
        self.enter_loop(loop)
        self.statements(loop.body)
        if loop.nexts is not None:
            self.assign(loop.params, loop.nexts)
            if isinstance(loop, ir.For):
                rises_from_zero = loop.step > 0 and self.ranges.is_nonnegative(loop.start)
                flags = "nuw " * rises_from_zero + "nsw"
                following = self.b.binary("add", self.operand(loop.counter), loop.step, flags)
                self.b.set(self.slots[loop.counter], following)
            (self.b.repeat_plainly if is_rare(loop) else self.b.branch)(head)

    def enter_loop(self, loop: ir.Loop) -> None:  # noqa: B027
        """At the start of each round."""

    # Operations

    def op(self, op: ir.Op) -> None:
        args = [self.operand(arg) for arg in op.args]
        result: Operand | None = None
        if op.name in ir.ACCESSES:
            result = self.access(op)
        elif op.name == "check":
            self.check(op, args)
        elif op.name == "external":
            self.values.update(zip(op.results, self._external(op, args), strict=True))
        elif op.name in ("call", "invoke"):
            self.values.update(zip(op.results, self.call(op, args), strict=True))
        elif op.name == "table":
            result = self.b.module.table(op.data)
        elif op.name in ir.PURE and args:
            result = self.arithmetic.lower(op, args, self.ranges)
        else:
            result = self.special(op, args)
        if result is not None:
            self.values[op.result] = result

    def check(self, op: ir.Op, args: Sequence[Operand]) -> None:
        if isinstance(op.args[0], ir.Const):
            self.fault(op.number, self.words(op.args[1:]))
        else:
            # What else the check depends on may be hard to predict, so it is tested second.
            test = overflow_test_in(op.args[0])
            first = args[0] if test is None else overflows.alarm(self.b, test, self.operand)
            with self.b.when(first, rarely=True), self.b.when(args[0]):
                self.fault(op.number, self.words(op.args[1:]))

    def words(self, values: Sequence[ir.Value]) -> list[Operand]:
        return [self.arithmetic.to_word(self.operand(value), value.type) for value in values]

    def call(self, op: ir.Op, args: Sequence[Operand]) -> list[Operand]:
        """The results come back through memory, a word each."""
        b, callee = self.b, op.callee
        if callee not in b.module.helpers:
            name = b.module.helpers[callee] = f"{callee.name}.{len(b.module.helpers)}"
            params = [llvm.POINTER, *(arg.type for arg in args)]
            inner = b.sibling(name, params)
            kernel = self.kernel._replace(function=callee, known={})
            results = _Computation(self.arithmetic.within(inner), kernel).lower(inner.params[1:])
            for position, result in enumerate(results):
                inner.store(result, inner.offset(inner.params[0], 8 * position))
            inner.finish()
        returned = b.reserve(8 * len(op.results), 8)
        b.call(b.module.helpers[callee], llvm.VOID, [returned, *args])
        return [
            b.load(register_type(result.type), b.offset(returned, 8 * position))
            for position, result in enumerate(op.results)
        ]

    def _external(self, op: ir.Op, args: list[Operand]) -> list[Operand]:
        b, external = self.b, op.external
        if external.llvm is None:
            callee = external.symbol or b.convert("inttoptr", args.pop(0), llvm.POINTER)
            result = b.call(
                callee, register_type(op.result.type) if op.results else llvm.VOID, args
            )
            return [result] if op.results else []
        assert external.symbol is not None
        b.module.linked[external.symbol] = external
        returned = b.reserve(8 * len(op.results))
        passed = [
            self.arithmetic.to_memory(v, arg.type) for v, arg in zip(args, op.args, strict=True)
        ]
        places = [b.convert("addrspacecast", p, llvm.POINTER) for p in (returned, b.reserve(8))]
        results = [b.call(external.symbol, llvm.I32, [*places, *passed])]
        position = 0
        for value in op.results[1:]:
            position += -position % value.type.size
            stored = b.load(memory_type(value.type), b.offset(returned, position))
            results.append(self.arithmetic.from_memory(stored, value.type))
            position += value.type.size
        return results

    # Memory

    def is_in_bounds(self, op: ir.Op, axis: int) -> bool:
        return self.ranges.is_in_bounds(op, axis)

    def checked_index(
        self, op: ir.Op, axis: int, report: Callable[[ir.Op], None] | None = None
    ) -> Operand:
        """One unsigned comparison sends both negative and bad indices down the cold path."""
        b, at, report = self.b, ir.Address.of(op), report or self.index_fault
        index, extent = self.operand(at.indices[axis]), self.operand(at.extents[axis])
        if self.is_in_bounds(op, axis):
            return index
        is_checked = op.access.site is not None
        wrapped = b.variable(llvm.I64)
        b.set(wrapped, index)
        is_unusual = b.compare("uge", index, extent) if is_checked else b.compare("slt", index, 0)
        with b.when(is_unusual, rarely=not isinstance(at.indices[axis], ir.Const)):
            if self.ranges.is_nonnegative(at.indices[axis]):
                report(op)
            else:
                b.set(wrapped, from_end := b.binary("add", index, extent))
                if is_checked:
                    with b.when(b.compare("uge", from_end, extent), rarely=True):
                        report(op)
        return b.get(wrapped)

    def index_fault(self, op: ir.Op) -> None:
        at = ir.Address.of(op)
        assert op.access.site is not None
        self.fault(op.access.site, self.words([*at.indices, *at.extents]))

    def pointer(self, op: ir.Op, offset: Operand) -> Operand:
        return self.b.offset(self.operand(op.args[0]), offset)

    def byte_offset(self, op: ir.Op) -> Operand:
        b, at = self.b, ir.Address.of(op)
        offset = self.operand(at.offset)
        for axis, stride in enumerate(at.strides):
            step = b.binary("mul", self.checked_index(op, axis), self.operand(stride))
            offset = b.binary("add", offset, step)
        return offset

    def element(self, op: ir.Op) -> Operand:
        return self.pointer(op, self.byte_offset(op))

    def access(self, op: ir.Op, values: Sequence[Operand] | None = None) -> Operand | None:
        """`values` stand in for the operands."""
        if op.name == "locate":
            return self.byte_offset(op)
        b, at, element = self.b, ir.Address.of(op), op.element
        pointer = self.element(op)
        if op.name == "load":
            stored = b.load(memory_type(element), pointer, "seq_cst" * op.access.ordered)
            return self.arithmetic.from_memory(stored, element)
        values = values or [self.operand(value) for value in at.operands]
        if op.name == "store":
            b.store(self.arithmetic.to_memory(values[0], element), pointer)
            return None
        return self.atomic(op, pointer, values)

    def updated(self, op: ir.Op, old: Operand, values: Sequence[Operand]) -> Operand:
        """What an atomic leaves in place of `old`."""
        if op.access.atomic == "exchange":
            return values[0]
        if op.access.atomic == "cas":
            is_expected = self.b.compare("eq", self.bits_of(old), self.bits_of(values[0]))
            return self.b.select(is_expected, values[1], old)
        return self.arithmetic.apply(op.access.atomic, op.element, [old, values[0]])

    def atomic(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        b, kind, type = self.b, op.access.atomic, values[0].type
        ordering = "seq_cst" if op.access.ordered else "monotonic"
        bits = [self.bits_of(value) for value in values]
        if kind == "cas":
            return b.reinterpret(b.compare_and_swap(pointer, bits[0], bits[1], ordering), type)
        if kind in _ATOMIC_INSTRUCTIONS and (kind == "exchange" or op.element.is_integer):
            old = b.atomic(_ATOMIC_INSTRUCTIONS[kind], pointer, bits[0], ordering)
            return b.reinterpret(old, type)
        return self.atomic_by_retrying(op, pointer, values, ordering)

    def atomic_by_retrying(
        self, op: ir.Op, pointer: Operand, values: Sequence[Operand], ordering: str
    ) -> Operand:
        b, type = self.b, values[0].type
        seen, retry = b.variable(llvm.integer(type.bits)), b.label()
        b.set(seen, b.load(seen.type, pointer, "monotonic"))
        b.start(retry)
        expected = b.get(seen)
        wanted = self.bits_of(self.updated(op, b.reinterpret(expected, type), values))
        with b.when(b.compare("ne", wanted, expected)):  # a min or a max mostly changes nothing
            b.set(seen, found := b.compare_and_swap(pointer, expected, wanted, ordering))
            b.branch_if(b.compare("ne", found, expected), retry)
        return b.reinterpret(expected, type)

    def bits_of(self, value: Operand) -> Operand:
        return self.b.reinterpret(value, llvm.integer(value.type.bits))


class _Computation(ScalarLowering):
    """A function that is not inlined, and that neither knows its position nor can fail."""

    def special(self, op: ir.Op, args: Sequence[Operand]) -> Operand | None:
        raise AssertionError(f"{op.name} in a function that was kept apart")

    def fault(self, site: int, words: Sequence[Operand]) -> None:
        raise AssertionError("a check in a function that was kept apart")


def is_done(b: llvm.Builder, loop: ir.For, counter: Operand, stop: Operand) -> Operand:
    return b.invert(b.compare("slt" if loop.step > 0 else "sgt", counter, stop))


def index(value: int) -> Operand:
    return constant(llvm.I64, value)


def half_of_padded(b: llvm.Builder, count: Operand) -> Operand:
    """Half of the least power of two that is `count` or more."""
    zeros = b.intrinsic("ctlz", b.binary("sub", count, 1), constant(llvm.I1, 0))
    length = b.binary("sub", constant(count.type, count.type.bits), zeros)
    return b.binary("lshr", b.binary("shl", constant(count.type, 1), length), 1)


def _guard_of_rare_loop(block: ir.Block) -> ir.Jump | None:
    guard = None
    for statement in block.body:
        if is_rare(statement):
            return guard
        guard = statement if isinstance(statement, ir.Jump) else guard
    return None
