"""Which memory each access may reach, and whether that is written along a stretch of a function."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import permutations

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.pointers import is_allocated, origins_of
from offload_compiler.analysis.uses import names_in
from offload_compiler.ir.array_loops import FILTER, MAP
from offload_compiler.lower.order import order_of

_ARGUMENTS = "the arguments, which may overlap"
_KNOWN_POINTERS = ("allocate", "storage", "table", "select", "load")


@per_function
def aliasing_of(function: ir.Function) -> "Aliasing":
    return Aliasing(function)


def only_reads(op: ir.Op) -> bool:
    """Or checks, or allocates. Nothing else can tell when it ran."""
    if op.name == "call":
        computes = all(name in ir.PURE or name == "load" for name in names_in(op.callee))
        return computes and not any(arg.type.is_pointer for arg in op.args)
    if op.name == "load":
        return not op.access.ordered
    return op.name in ir.PURE or op.name in ("locate", "check", "allocate")


class Aliasing:
    def __init__(self, function: ir.Function) -> None:
        self._order, self._origins = order_of(function), origins_of(function)
        operations = list(ir.operations([function.body]))
        self._is_blind = any(
            result.type.is_pointer and op.name not in _KNOWN_POINTERS
            for op in operations
            for result in op.results
        )
        self._stores: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._others: list[int] = []
        """The positions of the effects that are no plain stores."""
        for op in operations:
            if op.name != "store":
                self._others += [] if only_reads(op) else [self._order.start[op]]
            elif not self.gives_an_element(op):
                for region in self.regions(op) | self.regions(op, are_apart=True):
                    self._stores[region].append(self._order.start[op])

    def gives_an_element(self, store: ir.Op) -> bool:
        """Whether it is a map's or a filter's own. Nothing can have read its array yet."""
        match self._order.loops_around[store]:
            case [*_, ir.For() as axis] if axis.role in (MAP, FILTER):
                base, indices = store.args[0], ir.Address.of(store).indices
                is_next = [*indices[-1:]] == (axis.params or [axis.counter])
                return is_next and is_allocated(base) and not self._order.defines(axis, base)
        return False

    def regions(self, access: ir.Op, *, are_apart: bool = False) -> set[Hashable]:
        """Two accesses with none in common do not overlap. `are_apart` is about the arguments."""
        if self._is_blind:
            return {_ARGUMENTS}
        return {
            _ARGUMENTS if origin.source is None and not are_apart else origin
            for origin in self._origins(access.args[0])
        }

    def may_meet(self, first: ir.Op, second: ir.Op, *, are_apart: bool = False) -> bool:
        """Of two accesses whose pointers are at hand in one place."""
        for old, new in permutations((first.args[0], second.args[0])):
            if is_allocated(new) and self._order.is_older(old, new):
                return False
        one, other = (self.regions(each, are_apart=are_apart) for each in (first, second))
        return not one.isdisjoint(other)

    def is_local_to(self, statement: ir.Statement, access: ir.Op) -> bool:
        """Whether it reaches only memory that the statement allocates."""
        return all(
            isinstance(region, ir.Value)
            and is_allocated(region)
            and self._order.defines(statement, region)
            for region in self.regions(access)
        )

    def may_change(
        self, loads: Iterable[ir.Op], first: int, last: int, *, are_apart: bool = False
    ) -> bool:
        """Whether what they read may be written from one position up to another."""
        regions = {region for load in loads for region in self.regions(load, are_apart=are_apart)}
        writes = [self._others, *(self._stores.get(region, []) for region in regions)]
        return bool(regions) and any(_has_any(each, first, last) for each in writes)

    def has_effects(self, first: int, last: int) -> bool:
        """Whether anything there can be seen after the launch has failed."""
        writes = self._others, self._stores.get(_ARGUMENTS, [])
        return any(_has_any(each, first, last) for each in writes)


def _has_any(positions: list[int], first: int, last: int) -> bool:
    return bisect_left(positions, first) < bisect_left(positions, last)
