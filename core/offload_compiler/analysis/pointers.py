"""Which memory a pointer may be to, wherever it has been on its way. Calls must be inlined."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import names_in

_ANY_SLOT, _ALL_SLOTS, _AS_NUMBER = "any slot", "all slots", "as a number"


def is_allocated(origin: ir.Value) -> bool:
    return origin.source is not None and origin.source.name == "allocate"


def pointer_flows(statement: ir.Statement) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Each pointer that it passes on, with the variable that receives it."""
    if isinstance(statement, ir.Op):
        if statement.name == "select" and statement.result.type.is_pointer:
            yield from ((arm, statement.result) for arm in statement.args[1:])
    else:
        yield from (pair for pair in ir.transfers(statement) if pair[1].type.is_pointer)


@per_function
def origins_of(function: ir.Function) -> Callable[[ir.Value], set[ir.Value]]:
    """Gives the parameters and the operations' results that a pointer may be a copy of."""
    found = _Origins(function).found
    return lambda pointer: found.get(pointer, set())


def may_be_shared(function: ir.Function, pointer: ir.Value) -> bool:
    """Whether other work-items may reach its memory."""
    origins = origins_of(function)(pointer)
    return pointer.type is not ir.types.PRIVATE and not all(map(is_allocated, origins))


class _Origins:
    """Andersen's analysis. A holder is a value, or a slot of the blocks from one allocation."""

    def __init__(self, function: ir.Function) -> None:
        self.found: defaultdict[Hashable, set[ir.Value]] = defaultdict(set)
        self._receivers: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        self._accesses: defaultdict[Hashable, list[ir.Op]] = defaultdict(list)
        self._pending: list[tuple[Hashable, ir.Value]] = [
            (param, param) for param in function.params if param.type.is_pointer
        ]
        for statement in ir.walk([function.body]):
            for pointer, variable in pointer_flows(statement):
                self._connect(pointer, variable)
            if isinstance(statement, ir.Op) and statement.name != "select":
                self._visit(statement)
        while self._pending:
            self._arrive(*self._pending.pop())

    def _visit(self, op: ir.Op) -> None:
        if op.name in ("load", "store") and op.element.is_pointer:
            self._accesses[op.args[0]].append(op)
            return
        self._pending += [(result, result) for result in op.results if result.type.is_pointer]
        if op.name == "bitcast" and op.args[0].type.is_pointer:
            self._connect(op.args[0], _AS_NUMBER)
        elif op.name == "bitcast" and op.result.type.is_pointer:
            self._connect(_AS_NUMBER, op.result)

    def _connect(self, holder: Hashable, receiver: Hashable) -> None:
        if receiver not in self._receivers[holder]:
            self._receivers[holder].add(receiver)
            self._pending += [(receiver, origin) for origin in self.found[holder]]

    def _arrive(self, holder: Hashable, origin: ir.Value) -> None:
        is_a_cast = holder == _AS_NUMBER and origin.source and origin.source.name == "bitcast"
        if origin in self.found[holder] or is_a_cast:  # each cast stands for all the arena
            return
        self.found[holder].add(origin)
        self._pending += [(receiver, origin) for receiver in self._receivers[holder]]
        for op in self._accesses[holder]:
            slot = ir.Address.of(op).constant_offset()
            if op.name == "store":
                for each in (_ANY_SLOT if slot is None else slot, _ALL_SLOTS):
                    self._connect(op.args[-1], (origin, each))
            else:
                for each in (_ALL_SLOTS,) if slot is None else (slot, _ANY_SLOT):
                    self._connect((origin, each), op.result)


def may_be_null(function: ir.Function, pointer: ir.Value) -> bool:
    """Whatever its extents say. Where there is an arena, any but an argument may be."""
    is_global = pointer.type is ir.types.GLOBAL
    if is_global and "arena" in names_in(function) and pointer not in function.params:
        return True
    return pointer in _nullable(function)


@per_function
def _nullable(function: ir.Function) -> set[ir.Value]:
    """The pointers that on some path stand for no array."""
    flows = [pair for each in ir.walk([function.body]) for pair in pointer_flows(each)]
    receivers: dict[ir.Value, list[ir.Value]] = {}
    for pointer, variable in flows:
        receivers.setdefault(pointer, []).append(variable)
    nulls: list[ir.Value] = [pointer for pointer in receivers if isinstance(pointer, ir.Const)]
    return set(reachable(nulls, lambda each: receivers.get(each, ())))
