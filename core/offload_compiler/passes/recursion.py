"""Turn recursion into loops over a stack in run-time memory, which every target has.

    %n = procedure %first          loop (%n, %depth) = (%first, 0):            once for each call
      leave(1) if %n == 0            push %n; again(%n - 1, %depth + 1) if %n != 0
      %r = recurse %n - 1            loop (%r, %depth) = (1, %depth):          once for each return
      leave(%n * %r)                   leave(%r) if %depth == 0
    end_procedure                      pop %n; again(%n * %r, %depth - 1)

What follows each call is copied into the second loop, as far as the next call or the return. A
frame holds only the values that this needs. A third loop around both enlarges a stack that is full.
"""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from offload.errors import CompileError, located_error
from offload_compiler import ir
from offload_compiler.analysis.procedures import around_procedures, uses
from offload_compiler.analysis.split_updates import Sources, sources_in, split_update
from offload_compiler.analysis.uses import names_in
from offload_compiler.ir.nodes import Allocation
from offload_compiler.ir.ops import POINTER_BYTES
from offload_compiler.ir.types import BOOL, F16, F32, F64, GLOBAL, I64, SHARED
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.inline import inline_calls
from offload_compiler.passes.lift_procedures import Call, Lifted, Path
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.slots import slots_for

_FIRST_ROOM = 32
"""In frames."""
_WORD = 8
_MOST_COPIED = 200_000
"""Operations. Each call may need a copy of its whole procedure."""


def lower_recursion(kernel: ir.Kernel, *, keeps_floats_apart: bool = False) -> ir.Kernel:
    """`keeps_floats_apart`: they are never copied as words, which a derivative could not follow."""
    if not uses(kernel.function, "procedure"):
        return kernel
    kernel = remove_dead_code(inline_calls(kernel))  # a copy of our own, for Lifted to change
    return _Finder(kernel, keeps_floats_apart).kernel(kernel)


def _index(number: int) -> ir.Const:
    return ir.Const(I64, number)


class _Finder(Rewriter):
    def __init__(self, kernel: ir.Kernel, keeps_floats_apart: bool) -> None:
        super().__init__()
        self._kernel = kernel
        self._apart = (F16, F32, F64, GLOBAL) if keeps_floats_apart else (GLOBAL,)
        has_many = not ir.POSITIONS.isdisjoint(names_in(kernel.function))
        self._sources = sources_in(kernel.function) if has_many else None

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        for before, start, rest in around_procedures(statements):
            super().statements(before)
            if start is not None and self.builder.reachable:
                _Machine(self, self._kernel, Lifted(start, rest), self._sources, self._apart).run()


class _Union:
    """Variables that hold any one of several lists of values."""

    def __init__(self, lists: Iterable[Sequence[ir.Value]]) -> None:
        self._slots = list(dict.fromkeys(slot for each in lists for slot in slots_for(each)))
        self.types = [type for type, _ in self._slots]

    def packed(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        given = dict(zip(slots_for(values), values, strict=True))
        return [given.get(slot) or ir.Builder.const(slot[0], 0) for slot in self._slots]

    def unpacked(self, held: Sequence[ir.Value], like: Sequence[ir.Value]) -> list[ir.Value]:
        by_slot = dict(zip(self._slots, held, strict=True))
        return [by_slot.get(s) or ir.Builder.const(s[0], 0) for s in slots_for(like)]


class _Column(NamedTuple):
    """Part of the stack: its words, or the values of a type that is kept apart."""

    element: ir.Type
    size: int
    width: int
    """Of a frame, in elements."""


class _Machine(Rewriter):
    def __init__(
        self,
        outer: Rewriter,
        kernel: ir.Kernel,
        lifted: Lifted,
        sources: Sources | None,
        apart: Sequence[ir.Type],
    ) -> None:
        """`sources`: None if the kernel is written for one work-item."""
        super().__init__()
        self.builder, self.values, self.blocks = outer.builder, outer.values, outer.blocks
        self._kernel, self._lifted, self._calls = kernel, lifted, list(lifted.calls)
        self._kept = {op: lifted.kept_by(call) for op, call in lifted.calls.items()}
        self._refuse_what_cannot_recur(sources)
        self._params = _Union([*p.params, *p.captured] for p in lifted.procedures)
        self._results = _Union(procedure.body.results for procedure in lifted.procedures)
        self._has_labels = len(self._calls) > 1
        """Whether a frame starts with the number of its call."""
        self._apart = apart
        counts = [Counter(map(self._element_for, kept)) for kept in self._kept.values()]
        widths = {type: max((c[type] for c in counts), default=0) for type in (I64, *apart)}
        widths[I64] += self._has_labels
        self._columns = [
            _Column(type, POINTER_BYTES if type is GLOBAL else _WORD, width)
            for type, width in widths.items()
            if width
        ]
        self._stack: Sequence[ir.Value] = ()
        self._depth: ir.Value = _index(0)
        self._called = ir.Block()

    def run(self) -> None:
        builder, op, first = self.builder, self.builder.op, self._lifted.first
        self.statements(self._lifted.hoisted)
        builder.where = first.where
        room: ir.Value = _index(_FIRST_ROOM)
        start = [_index(0), _index(0), *self._params.packed(self.all(first.args))]
        count = len(self._columns)
        with builder.block() as done, builder.loop([room, *self._made(room), *start]) as growing:
            room, self._stack = growing.params[0], growing.params[1 : 1 + count]
            with builder.block() as full, builder.loop(growing.params[1 + count :]) as calling:
                with builder.block() as self._called:
                    self._call_and_return(calling.params, done)
                state = self._close(self._called)
                if builder.reachable:
                    builder.jump(full, state, op("eq", state[0], room, type=BOOL))
                    calling.nexts = state
            state = self._close(full)
            if builder.reachable:
                growing.nexts = [*self._grown(room), *state]
        if results := self._close(done):
            self.define(first.results, self._results.unpacked(results, first.results))

    def _close(self, block: ir.Block) -> list[ir.Value]:
        for jump in self.builder.jumps_to(block)[:1]:
            block.results = [ir.Value(arg.type) for arg in jump.args]
        return block.results

    def _call_and_return(self, state: Sequence[ir.Value], done: ir.Block) -> None:
        builder, op, procedures = self.builder, self.builder.op, self._lifted.procedures
        self._depth, which, *params = state
        with builder.block() as returned:
            for number, procedure in enumerate(procedures):
                with builder.block() as other:
                    if procedure is not procedures[-1]:
                        builder.jump(other, when=op("ne", which, _index(number), type=BOOL))
                    own = [*procedure.params, *procedure.captured]
                    self.define(own, self._params.unpacked(params, own))
                    self.blocks[procedure.body] = returned
                    self.statements(procedure.body.body)
        results = self._close(returned)
        if not builder.reachable:
            return
        with builder.loop([state[0], *results]) as returning:
            depth, *results = returning.params
            builder.jump(done, results, op("eq", depth, _index(0), type=BOOL))
            self._depth = op("sub", depth, _index(1))
            label = self._label()
            with builder.block() as returned:
                for number, call in enumerate(self._lifted.calls.values()):
                    with builder.block() as other:
                        if call.op is not self._calls[-1]:
                            builder.jump(other, when=op("ne", label, _index(number), type=BOOL))
                        self.blocks[call.caller.body] = returned
                        self._pop(call, results)
                        self._resume(call.path)
                if builder.reachable:  # there is no call, and so no frame
                    builder.jump(returned, results)
            results = self._close(returned)
            if builder.reachable:
                returning.nexts = [self._depth, *results]

    def jump(self, jump: ir.Jump) -> None:
        if any(jump.target is procedure.body for procedure in self._lifted.procedures):
            results = self._results.packed(self.all(jump.args))
            self.builder.jump(
                self.blocks[jump.target], results, jump.when and self.value(jump.when)
            )
        else:
            super().jump(jump)

    def op(self, op: ir.Op) -> None:
        if (call := self._lifted.calls.get(op)) is None:
            super().op(op)
            return
        if self._has_labels:
            self._access("store", 0, 0, I64, _index(self._calls.index(op)))
        for value, column, place in self._places(op):
            self._access("store", column, place, value.type, self.value(value))
        deeper = self.builder.op("add", self._depth, _index(1))
        which = _index(self._lifted.procedures.index(call.callee))
        args = self._params.packed(self.all(self._lifted.arguments(op)))
        self.builder.jump(self._called, [deeper, which, *args])

    def _pop(self, call: Call, results: Sequence[ir.Value]) -> None:
        for value, column, place in self._places(call.op):
            self.define([value], self._access("load", column, place, value.type))
            if value.type is GLOBAL:  # so that its block can be freed
                self._access("store", column, place, GLOBAL, ir.Const(GLOBAL, 0))
        self.define(call.op.results, self._results.unpacked(results, call.op.results))

    def _resume(self, path: Path) -> None:
        """Copy all that follows the statement."""
        (construct, at), *inner = path
        if inner and isinstance(block := inner[0][0], ir.Block):
            with self.builder.block() as self.blocks[block]:
                self._resume(inner)
            self.close_block(block, block.results)
        elif inner and isinstance(loop := inner[0][0], ir.Loop):
            self._resume(inner)
            if self.builder.reachable and loop.nexts is not None:
                self.loop(self._from_next_round(loop), self.all(loop.nexts))
        self.statements(construct.body[at + 1 :])

    def _from_next_round(self, loop: ir.Loop) -> ir.Loop:
        if not isinstance(loop, ir.For):
            return loop
        rest, step = copy.copy(loop), ir.Const(loop.counter.type, loop.step)
        rest.start, rest.role = ir.Value(step.type), ""
        self.values[rest.start] = self.builder.op("add", self.value(loop.counter), step)
        return rest

    # The stack

    def _places(self, call: ir.Op) -> list[tuple[ir.Value, int, int]]:
        """Each value that it keeps, with its column and its place in the frame."""
        return [
            (value, number, at)
            for number, (element, _, _) in enumerate(self._columns)
            for at, value in enumerate(
                (value for value in self._kept[call] if self._element_for(value) is element),
                self._has_labels and element is I64,
            )
        ]

    def _element_for(self, value: ir.Value) -> ir.Type:
        return value.type if value.type in self._apart else I64

    def _access(
        self, name: str, column: int, place: int, element: ir.Type, *operands: ir.Value
    ) -> Sequence[ir.Value]:
        """In the frame at the present depth."""
        op, (_, size, width) = self.builder.op, self._columns[column]
        offset = op("add", op("mul", self._depth, _index(size * width)), _index(size * place))
        args = [self._stack[column], offset, *operands]
        results = [] if operands else [element]
        return self.builder.emit(name, args, results, ir.Access(element, 0, None))

    def _label(self) -> ir.Value:
        return self._access("load", 0, 0, I64)[0] if self._has_labels else _index(0)

    def _made(self, room: ir.Value) -> list[ir.Value]:
        builder, site = self.builder, self._lifted.first.procedure.no_memory
        made: list[ir.Value] = []
        for element, size, width in self._columns:
            count = builder.op("mul", room, _index(width))
            args = [
                builder.op("mul", count, _index(size)),
                count if element is GLOBAL else _index(0),
            ]
            made += builder.emit("allocate", args, [GLOBAL], Allocation(site, _WORD))
        return made

    def _grown(self, room: ir.Value) -> list[ir.Value]:
        builder, op = self.builder, self.builder.op
        self._depth = op("sub", room, _index(1))
        is_too_deep, label = op("eq", room, _index(ir.MOST_CALLS), type=BOOL), self._label()
        for number, call in enumerate(self._calls):
            is_it = op("eq", label, _index(number), type=BOOL)
            builder.check(op("and", is_too_deep, is_it), call.procedure.too_deep)
        larger = op("min", op("mul", room, _index(4)), _index(ir.MOST_CALLS))
        made = self._made(larger)
        for (element, size, width), old, new in zip(self._columns, self._stack, made, strict=True):
            count, access = op("mul", room, _index(width)), ir.Access(element, 0, None)
            with builder.block() as copied, builder.counted(_index(0), count, 1, []) as loop:
                builder.jump(copied, when=loop.done)
                offset = op("mul", loop.counter, _index(size))
                item = builder.emit("load", [old, offset], [element], access)
                builder.emit("store", [new, offset, *item], [], access)
                loop.nexts = []
        return [larger, *made]

    def _refuse_what_cannot_recur(self, sources: Sources | None) -> None:
        lifted = self._lifted
        operations = list(ir.operations([procedure.body for procedure in lifted.procedures]))
        for op in operations:
            if op.name in ir.COLLECTIVES:
                problem = f"a recursive function cannot call {op.name}()"
                raise located_error(*op.site[1:4], problem, "call it before or after the recursion")
        kept = [value for values in self._kept.values() for value in values]
        made = [op.result for op in operations if op.name == "storage" and op.result.type is SHARED]
        if made or any(value.type.is_pointer and value.type is not GLOBAL for value in kept):
            raise self._refusal(
                "a recursive function cannot make a shared array, or change which shared or "
                "captured array it is given",
                "pass the same one in each call, with the positions that differ",
            )
        arguments = self._kernel.function.params
        if sources is not None and split_update(operations, set(kept), arguments, sources):
            raise self._refusal(
                "an element is read before a recursive call and updated after it, which would lose "
                "the updates of other work-items",
                "make the call first, as in v = f(n - 1) and then a[k] += v",
            )
        if len(operations) * len(self._calls) > _MOST_COPIED:
            raise self._refusal(
                f"this function is too large to call itself in {len(self._calls)} places",
                "make those calls in a loop",
            )

    def _refusal(self, problem: str, cure: str) -> CompileError:
        site = self._kernel.sites[self._lifted.first.procedure.too_deep]
        return located_error(site.filename, site.line, site.excerpt, problem, cure)
