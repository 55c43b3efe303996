"""Hand a small private array to a variable by its elements, where nothing else keeps it.

    %a = storage<8>                      %a = storage<8>
    loop (%x = %a)                       loop (%0 = load %a)
      %b = storage<8>                      %x = storage<8>; store %x, %0
      store %b, neg (load %x)              %b = storage<8>
      again(%b)                            store %b, neg (load %x)
                                           again(load %b)

`x = F @ x` in a loop then has no pointer that varies, so `x` can be promoted to registers, where
the copies cost nothing. An array that is still used after it is handed on would tell a copy from
an alias. It is left to `pool_storage`, with every array that it meets in a variable.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.types import I64, PRIVATE
from offload_compiler.passes.promote import MOST_PROMOTED
from offload_compiler.passes.rewrite import Rewriter


class _Elements(NamedTuple):
    type: ir.Type
    number: int


class _Handover(NamedTuple):
    variable: ir.Value
    value: ir.Value
    is_last_use: bool


def move_arrays(kernel: ir.Kernel) -> ir.Kernel:
    moved = _Ownership(kernel.function).movable()
    return _Mover(moved).kernel(kernel) if moved else kernel


class _Ownership:
    def __init__(self, function: ir.Function) -> None:
        self._function = function
        self._starts: dict[ir.Statement, int] = {}
        self._ends: dict[ir.Statement, int] = {}
        self._loops_around: dict[ir.Statement, tuple[ir.Loop, ...]] = {}
        self._depths: dict[ir.Value, int] = {}
        """The number of loops in each round of which a private array is a new one."""
        self._number([function.body], ())

    def _number(self, statements: Sequence[ir.Statement], loops: tuple[ir.Loop, ...]) -> None:
        for statement in statements:
            self._starts[statement], self._loops_around[statement] = len(self._starts), loops
            inner = (*loops, statement) if isinstance(statement, ir.Loop) else loops
            self._depths |= {v: len(inner) for v in ir.outputs(statement) if v.type is PRIVATE}
            self._number(getattr(statement, "body", ()), inner)
            self._ends[statement] = len(self._starts)

    def _handovers(self) -> Iterator[_Handover]:
        for statement in self._starts:
            if isinstance(statement, ir.Jump):
                target = statement.target
                yield from self._edge(target.results, statement.args, target, self._ends[target])
            elif isinstance(statement, ir.Loop):
                start = self._starts[statement] + 1
                yield from self._edge(statement.params, statement.inits, statement, start)
                for variable, value in zip(statement.params, statement.nexts or (), strict=False):
                    is_own = self._depths.get(value, 0) == self._depths.get(variable)
                    is_alone = (statement.nexts or []).count(value) == 1
                    if variable.type is PRIVATE:
                        yield _Handover(variable, value, is_own and is_alone)

    def _edge(
        self,
        variables: Sequence[ir.Value],
        values: Sequence[ir.Value],
        construct: ir.Statement,
        resumes_at: int,
    ) -> Iterator[_Handover]:
        for variable, value in zip(variables, values, strict=True):
            if variable.type is PRIVATE:
                users = users_of(self._function)[value]
                # A loop that has it for its next round uses it at its end.
                places = (
                    self._ends[user] if value in (getattr(user, "nexts", ()) or ()) else -1
                    for user in users
                )
                last = max(*places, *(self._starts[user] for user in users))
                is_new = self._depths.get(value, 0) >= len(self._loops_around[construct])
                is_last_use = is_new and last < resumes_at and values.count(value) == 1
                yield _Handover(variable, value, is_last_use)

    def movable(self) -> dict[ir.Value, _Elements]:
        families: defaultdict[ir.Value, set[ir.Value]] = defaultdict(set)
        spoilt = set()
        for variable, value, is_last_use in self._handovers() if self._depths else ():
            if not isinstance(value, ir.Const):  # which stands for no array yet
                family = {variable, value} | families[variable] | families[value]
                families.update(dict.fromkeys(family, family))
                spoilt |= set() if is_last_use else {variable}
        moved: dict[ir.Value, _Elements] = {}
        for family in {id(family): family for family in families.values()}.values():
            if family.isdisjoint(spoilt) and (elements := self._elements_of(family)) is not None:
                moved |= {value: elements for value in family if value.source is None}
        return moved

    def _elements_of(self, family: set[ir.Value]) -> _Elements | None:
        """None unless they are few and alike. Two buffers that a loop only swaps stay put, too."""
        users = users_of(self._function)
        ops = [user for value in family for user in users[value] if isinstance(user, ir.Op)]
        made = [value.source for value in family if value.source is not None]
        if any(op.name not in ir.ACCESSES for op in ops) or any(o.name != "storage" for o in made):
            return None
        types = {op.element for op in ops if op.name != "locate"}
        sizes = {op.storage.size for op in made}
        is_swapped = any(self._depths[v] for v in family) and not any(
            self._depths[op.result] for op in made
        )
        if len(types) != 1 or len(sizes) != 1 or is_swapped:
            return None
        elements = _Elements(type := types.pop(), sizes.pop() // type.size)
        is_dense = all(op.storage.unit == type.size for op in made)  # a packed record is not
        return elements if is_dense and elements.number <= MOST_PROMOTED else None


class _Mover(Rewriter):
    def __init__(self, moved: dict[ir.Value, _Elements]) -> None:
        super().__init__()
        self._moved = moved

    def _access(self, array: ir.Value, type: ir.Type, at: int, *stored: ir.Value) -> list[ir.Value]:
        args = [array, ir.Const(I64, at * type.size), *stored]
        name, results = ("store", []) if stored else ("load", [type])
        return list(self.builder.emit(name, args, results, ir.Access(type, 0, None)))

    def _hand(self, variables: Sequence[ir.Value], values: Sequence[ir.Value]) -> list[ir.Value]:
        handed = []
        for variable, value in zip(variables, values, strict=True):
            if variable not in self._moved:
                handed.append(value)
            elif isinstance(value, ir.Const):
                type, number = self._moved[variable]
                handed += [self.builder.const(type, 0)] * number
            else:
                type, number = self._moved[variable]
                handed += [self._access(value, type, at)[0] for at in range(number)]
        return handed

    def _take(self, variables: Sequence[ir.Value], handed: Sequence[ir.Value]) -> None:
        values = iter(handed)
        for variable in variables:
            if variable not in self._moved:
                self.values[variable] = next(values)
                continue
            type, number = self._moved[variable]
            storage = ir.Storage(number * type.size, type.size)
            array = self.values[variable] = self.builder.op("storage", type=PRIVATE, info=storage)
            for at in range(number):
                self._access(array, type, at, next(values))

    def jump(self, jump: ir.Jump) -> None:
        args = self._hand(jump.target.results, self.all(jump.args))
        self.builder.jump(self.blocks[jump.target], args, jump.when and self.value(jump.when))

    def block(self, block: ir.Block) -> None:
        with self.builder.block() as copy:
            self.blocks[block] = copy
            self.statements(block.body)
        jumps = self.builder.jumps_to(copy)
        stand_ins = [ir.Value(arg.type) for arg in jumps[0].args] if jumps else []
        self.close_block(block, stand_ins)
        if self.builder.reachable:
            self._take(block.results, self.all(stand_ins))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, self._hand(loop.params, inits)) as copy:
            self._take(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._hand(loop.params, self.all(loop.nexts))
