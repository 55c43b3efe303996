"""Split a variable that holds arrays of several memories into a tag, and a pointer for each.

    %1: global pointer = cast %tile             %tag = select %c, 0, 1
    %p = select %c, %1, %x                      if %tag == 0: load %tile[%i]
    load %p[%i]                                 else: load %x[%i]

The front end casts any pointers that meet to global ones. Shared memory and each table are memories
of their own. So are the small new arrays that meet only arguments, as in `x = states[i]` ahead of a
loop with `x = F @ x`, since they can then still become registers.
"""

import functools
import linecache
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from offload.errors import CompileError, located_error
from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.pointers import pointer_flows
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.types import BOOL, CONSTANT, GLOBAL, I64
from offload_compiler.passes.rewrite import Rewriter

_SMALL = "small new arrays"
_MOST_SMALL = 2048
"""In bytes."""

Memory = ir.Type | bytes | str
"""An address space, a table's contents, or `_SMALL`."""


class _Parts(NamedTuple):
    tag: ir.Value
    pointers: dict[Memory, ir.Value]
    """A table has none."""


def separate_memories(kernel: ir.Kernel) -> ir.Kernel:
    if not (flows := [*_flows(kernel.function)]):
        return kernel
    memories = _memories(kernel.function, flows)
    split = {
        variable
        for _, variable in flows
        if len(memories[variable]) > 1 or {*memories[variable]} - {variable.type, _SMALL}
    }
    return _Separator(kernel.function, memories, split).kernel(kernel) if split else kernel


@per_function
def mixes_spaces(function: ir.Function) -> bool:
    """Whether shared or captured arrays meet others, in it or in what it calls."""
    return any(pointer.type is not GLOBAL for pointer, _ in _flows(function)) or any(
        op.name == "call" and mixes_spaces(op.callee) for op in ir.operations([function.body])
    )


def _is_cast(statement: ir.Statement | None) -> bool:
    return (
        isinstance(statement, ir.Op)
        and statement.name == "cast"
        and statement.result.type.is_pointer
    )


def _flows(function: ir.Function) -> Iterator[tuple[ir.Value, ir.Value]]:
    for statement in ir.walk([function.body]):
        yield from (pair for pair in pointer_flows(statement) if pair[1].type in (GLOBAL, CONSTANT))
        if isinstance(statement, ir.Op) and _is_cast(statement):
            yield statement.args[0], statement.result


def _memories(
    function: ir.Function, flows: Sequence[tuple[ir.Value, ir.Value]]
) -> defaultdict[ir.Value, dict[Memory, None]]:
    """Those that each pointer may be to."""
    receivers: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    related: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    for pointer, variable in flows:
        if not isinstance(pointer, ir.Const):  # which stands for no array yet
            receivers[pointer].append(variable)
            related[pointer].append(variable)
            related[variable].append(pointer)
    variables, seen = {variable for _, variable in flows}, set[ir.Value]()
    memories: defaultdict[ir.Value, dict[Memory, None]] = defaultdict(dict)
    for first in receivers:
        if first in seen:
            continue
        seen.update(family := reachable([first], related.__getitem__))
        roots = [value for value in family if value not in variables]
        made = [root for root in roots if root.type is GLOBAL and root not in function.params]
        are_small = all(map(_is_small, made)) and all(
            _is_only_accessed(function, v) for v in family
        )
        starts: defaultdict[Memory, list[ir.Value]] = defaultdict(list)
        for root in roots:
            is_table = root.source is not None and root.source.name == "table"
            own = root.source.data if root.source and is_table else root.type
            starts[_SMALL if are_small and root in made else own].append(root)
        for memory, pointers in starts.items():
            for value in reachable(pointers, lambda each: receivers.get(each, ())):
                memories[value][memory] = None
    return memories


def _is_small(pointer: ir.Value) -> bool:
    match pointer.source:
        case ir.Op(name="allocate", args=[ir.Const(value=size), ir.Const(value=0)]):
            return bool(size <= _MOST_SMALL)
    return False


def _is_only_accessed(function: ir.Function, pointer: ir.Value) -> bool:
    return all(
        user.name == "select"
        or _is_cast(user)
        or (user.name in ir.ACCESSES and pointer not in user.args[1:])
        for user in users_of(function)[pointer]
        if isinstance(user, ir.Op)
    )


def _refusal(op: ir.Op, problem: str, cure: str) -> CompileError:
    filename, line = op.where or ("", 0)
    return located_error(
        filename, line, f"    {linecache.getline(filename, line).strip()}", problem, cure
    )


class _Separator(Rewriter):
    def __init__(
        self,
        function: ir.Function,
        memories: dict[ir.Value, dict[Memory, None]],
        split: set[ir.Value],
    ) -> None:
        super().__init__()
        self._memories, self._split = memories, split
        self._parts: dict[ir.Value, _Parts] = {}
        self._tags: dict[Memory, ir.Value] = {}
        self._homes: dict[ir.Value, Hashable] = {}
        """Variables with one home take their values together."""
        self._given: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for statement in ir.walk([function.body]):
            for value, variable in ir.transfers(statement):
                self._homes[variable] = getattr(statement, "target", statement)
                self._given[variable].append(value)
            if isinstance(statement, ir.Op) and statement.name == "select":
                self._homes[statement.result], *self._given[statement.result] = statement.args
        self._constant = functools.cache(self._find_constant)

    def _tag(self, memory: Memory) -> ir.Value:
        return self._tags.setdefault(memory, ir.Const(I64, len(self._tags)))

    def _with_pointers(self, variable: ir.Value) -> list[Memory]:
        return [memory for memory in self._memories[variable] if not isinstance(memory, bytes)]

    def _spread(self, value: ir.Value, variable: ir.Value) -> list[ir.Value]:
        """What a variable receives for a value."""
        if variable not in self._split:
            return [self.value(value)]
        if (parts := self._parts.get(value)) is None:
            own = dict.fromkeys(self._memories.get(value, ()), self.value(value))
            parts = _Parts(self._tag(next(iter(own or self._memories[variable]))), own)
        return [
            parts.tag,
            *(
                parts.pointers.get(memory)
                or ir.Const(memory if isinstance(memory, ir.Type) else GLOBAL, 0)
                for memory in self._with_pointers(variable)
            ),
        ]

    def _sent(self, values: Sequence[ir.Value], variables: Sequence[ir.Value]) -> list[ir.Value]:
        return [
            part for pair in zip(values, variables, strict=True) for part in self._spread(*pair)
        ]

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        rest = iter(new)
        for value in old:
            if value in self._split:
                self._parts[value] = _Parts(
                    next(rest), {m: next(rest) for m in self._with_pointers(value)}
                )
            else:
                self.values[value] = next(rest)

    def jump(self, jump: ir.Jump) -> None:
        args = self._sent(jump.args, jump.target.results)
        self.builder.jump(self.blocks[jump.target], args, jump.when and self.value(jump.when))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, self._sent(loop.inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._sent(loop.nexts, loop.params)

    def value(self, value: ir.Value) -> ir.Value:
        return value if value in self._split else super().value(value)

    def op(self, op: ir.Op) -> None:
        if _is_cast(op) and op.result in self._split:
            self.define(op.results, self._spread(op.args[0], op.result))
        elif op.name == "select" and op.result in self._split:
            arms = zip(*(self._spread(arm, op.result) for arm in op.args[1:]), strict=True)
            self.define(
                op.results, [self.builder.op("select", self.value(op.args[0]), *a) for a in arms]
            )
        elif self._split.isdisjoint(op.args):
            super().op(op)
        elif op.name not in (*ir.ACCESSES, "cast") or not self._split.isdisjoint(op.args[1:]):
            problem = "an array that may be shared or captured cannot be kept here with others"
            raise _refusal(op, problem, "keep its .copy()")
        elif op.name == "locate":  # which reads nothing, and must not keep an array from registers
            memory = max(self._memories[op.args[0]], key=lambda each: each != _SMALL)
            args = [self._pointer(op.args[0], memory), *self.all(op.args[1:])]
            self.define(op.results, self.builder.emit(op.name, args, [op.result.type], op.info))
        else:
            self._in_its_memory(op)

    def _pointer(self, variable: ir.Value, memory: Memory) -> ir.Value:
        if isinstance(memory, bytes):
            return self.builder.op("table", type=CONSTANT, info=memory)
        return self._parts[variable].pointers[memory]

    def _in_its_memory(self, op: ir.Op) -> None:
        builder, variable = self.builder, op.args[0]
        *others, last = memories = self._memories[variable]
        if op.name in ir.WRITES and any(isinstance(memory, bytes) for memory in memories):
            raise _refusal(
                op, "a kernel cannot write to a captured array", "pass it as an argument"
            )
        with builder.block() as done:
            for memory in others:
                is_other = builder.op("ne", self._parts[variable].tag, self._tag(memory), type=BOOL)
                with builder.block() as elsewhere:
                    builder.jump(elsewhere, when=is_other)
                    builder.jump(done, self._within(memory, variable, op))
            builder.jump(done, self._within(last, variable, op))
        self.blocks[stand_in := ir.Block()] = done
        self.close_block(stand_in, op.results)

    def _within(self, memory: Memory, variable: ir.Value, op: ir.Op) -> Sequence[ir.Value]:
        """The operation, with the offset and the strides that the arrays of that memory have."""
        last = 2 + 3 * op.access.rank if op.name in ir.ACCESSES else 1
        args = [self._known(memory, variable, arg) for arg in op.args[1:last]]
        args = [self._pointer(variable, memory), *args, *self.all(op.args[last:])]
        return self.builder.emit(op.name, args, [result.type for result in op.results], op.info)

    def _known(
        self, memory: Memory, variable: ir.Value, value: ir.Value, depth: int = 4
    ) -> ir.Value:
        if (constant := self._constant(memory, variable, value)) is not None:
            return constant
        op = value.source
        if op is not None and op.name == "locate" and op.args[0] is variable:
            return self._within(memory, variable, op)[0]
        if op is None or op.name not in ("add", "mul") or not depth:
            return self.value(value)
        args = [self._known(memory, variable, arg, depth - 1) for arg in op.args]
        return self.value(value) if args == self.all(op.args) else self.builder.op(op.name, *args)

    def _find_constant(
        self, memory: Memory, variable: ir.Value, value: ir.Value
    ) -> ir.Const | None:
        """What the value is whenever the variable holds an array of that memory."""
        found: set[int] = set()
        pairs = [(variable, value)]
        for pointer, number in pairs:
            if memory not in self._memories.get(pointer, ()):
                continue
            if isinstance(number, ir.Const):
                found.add(number.value)
            elif pointer in self._homes and self._homes[pointer] is self._homes.get(number):
                earlier = zip(self._given[pointer], self._given[number], strict=True)
                pairs += [pair for pair in dict.fromkeys(earlier) if pair not in pairs]
            else:
                return None
        return ir.Const(I64, found.pop()) if len(found) == 1 else None
