"""Refuses a derivative in which work-items *collide*: they store different values in one element.

    store<hint=contended> %a[%k], %v        %old = atomic<max> %tags[%k], (tag of me and of %v)
                                            check that %old is nobody's, mine, or of %v too
                                            store %a[%k], %v

Which of those values stays is left to chance, and another launch cannot tell. A *tag* is a word
for each element. Stores that a barrier of their group orders do not collide. An adjoint looks only
at the elements that have a cotangent, so one that takes all the unwanted values does no harm.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.uses import names_in
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.tree import index, within_bounds, zero
from offload_compiler.gradients.adjoint.writes import CONTENDED
from offload_compiler.gradients.derivations import Watched
from offload_compiler.ir.types import BOOL, GLOBAL, I64, PRIVATE, SHARED, U64, unsigned
from offload_compiler.passes.rewrite import Rewriter

_PROBLEM = (
    "work-items store different values in one element here, so the derivative would depend on "
    "their order; give each an element of its own, or combine the values with += or min or max"
)
_SCRAMBLER = ir.Const(U64, 0x9E3779B97F4A7C15)


class _Table(NamedTuple):
    """Of tags. That of shared memory has a part for each group."""

    pointer: ir.Value
    length: ir.Value
    unit: int
    """So many bytes have one tag."""


class _Fields(NamedTuple):
    """A tag's bits, from the highest. With no barrier, each work-item is a team of its own."""

    barriers: int
    team: int
    member: int
    value: int

    def mask(self, name: str) -> ir.Value:
        place = self._fields.index(name)
        return ir.Const(U64, ((1 << self[place]) - 1) << sum(self[place + 1 :]))


_WITH_BARRIERS, _WITHOUT_BARRIERS = _Fields(20, 12, 10, 22), _Fields(0, 32, 0, 32)


def contended_stores(kernel: ir.Kernel) -> list[ir.Op]:
    """In an adjoint they are the exchanges that take their cotangents."""
    writes = (op for op in ir.operations([kernel.function.body]) if op.name in ("store", "atomic"))
    return [op for op in writes if op.access.hint == CONTENDED and op.element.is_float]


def places_in_shared_memory(stores: Sequence[ir.Op]) -> tuple[dict[ir.Storage, int], int]:
    """The first tag of each storage, and how many a group has."""
    firsts, count = dict[ir.Storage, int](), 0
    for op in (store.args[0].source for store in stores if store.args[0].type is SHARED):
        if op is not None and op.storage not in firsts:
            firsts[op.storage], count = count, count + op.storage.size // op.storage.unit
    return firsts, count


def refuse_collisions(
    kernel: ir.Kernel,
    watched: Sequence[Watched],
    library: Library,
    shadows: Mapping[ir.Value, ir.Value] | None = None,
) -> ir.Kernel:
    """It gets a parameter for each table. `shadows`: by their arrays, if it is an adjoint."""
    function, positions = kernel.function, kernel.argument_positions()
    params, arrays = [*function.params], [*kernel.arrays]
    tables: dict[ir.Value | None, _Table] = {}
    for leaf, size in watched:
        arrays.append(ir.ArrayParameter(len(params), 1, U64.size))
        params += ir.Value(GLOBAL), ir.Value(I64), ir.Value(I64)
        own = None if leaf is None else params[positions[leaf]]
        tables[shadows[own] if shadows and own else own] = _Table(params[-3], params[-2], size)
    function = ir.Function(function.name, params, function.body)
    kernel = kernel._replace(function=function, arrays=arrays)
    name = "store" if shadows is None else "atomic"
    if stores := [op for op in contended_stores(kernel) if op.name == name]:
        kernel = _Watcher(kernel, stores, tables, library).kernel(kernel)
    return library.with_sites(kernel)


class _Watcher(Rewriter):
    def __init__(
        self,
        kernel: ir.Kernel,
        stores: Sequence[ir.Op],
        tables: Mapping[ir.Value | None, _Table],
        library: Library,
    ) -> None:
        """`tables`: by the pointers that they watch; None for shared memory."""
        super().__init__()
        self._kernel, self._stores, self._tables = kernel, {*stores}, tables
        self._library = library
        self._firsts, self._tags_of_a_group = places_in_shared_memory(stores)
        self._has_barriers = not ir.COLLECTIVES.isdisjoint(names_in(kernel.function))
        self._counter: list[ir.Value] = []
        """The address of the number of barriers that the work-item has passed."""

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if self._has_barriers and statements is self._kernel.function.body.body:
            storage = ir.Storage(I64.size, I64.size)
            self._counter = [self.builder.op("storage", type=PRIVATE, info=storage), index(0)]
            self._count(index(0))
        super().statements(statements)

    def _barriers(self) -> ir.Value:
        return self.builder.emit("load", self._counter, [I64], ir.Access(I64, 0, None))[0]

    def _count(self, barriers: ir.Value) -> None:
        self.builder.emit("store", [*self._counter, barriers], [], ir.Access(I64, 0, None))

    def op(self, op: ir.Op) -> None:
        if op.name in ir.COLLECTIVES:
            self._count(self.builder.op("add", self._barriers(), index(1)))
        if op not in self._stores:
            super().op(op)
            return
        builder, (*address, value) = self.builder, self.all(op.args)
        access, nothing = op.access._replace(atomic="", hint=""), zero(op.element)
        if table := self._tables.get(None if op.args[0].type is SHARED else op.args[0]):
            own = noted = self._tag(value)
            if op.name == "atomic":  # whoever has taken the cotangent has left a tag
                (cotangent,) = builder.emit("load", address, [op.element], access)
                is_zero = builder.op("eq", cotangent, nothing, type=BOOL)
                noted = builder.op("select", is_zero, zero(U64), own)
            args, most = [*self._address(op, table), noted], within_bounds(U64)
            (old,) = builder.emit("atomic", args, [U64], most._replace(atomic="max"))
            site = self._library.site("GradientError", op.where or ("<unknown>", 0), _PROBLEM)
            builder.check(self._collide(own, old), site)
        args, types = [*address, nothing if op.results else value], [r.type for r in op.results]
        self.define(op.results, builder.emit(op.name, args, types, op.access._replace(hint="")))

    def _address(self, store: ir.Op, table: _Table) -> list[ir.Value]:
        op, base = self.builder.op, store.args[0]
        access = store.access._replace(element=None, atomic="", hint="")
        (offset,) = self.builder.emit("locate", self.all(store.args[:-1]), [I64], access)
        if base.source is None:
            place = op("floordiv", offset, index(table.unit))
        else:
            storage = base.source.storage
            first = op("mul", self._number("group_id"), index(self._tags_of_a_group))
            place = op("floordiv", offset, index(storage.unit))
            place = op("add", op("add", first, index(self._firsts[storage])), place)
        is_behind = op("lt", place, index(0), type=BOOL)  # the pointer, by a negative stride
        place = op("select", is_behind, op("add", place, table.length), place)
        return [table.pointer, index(0), place, table.length, index(U64.size)]

    def _number(self, name: str) -> ir.Value:
        """Of the work-item or its group, counted along all the axes."""
        op = self.builder.op
        number: ir.Value = index(0)
        for axis in range(self._kernel.grid.rank):
            count = op("group_size" if name == "local_id" else "global_size", type=I64, info=axis)
            if name == "group_id":
                size = op("group_size", type=I64, info=axis)
                count = op("floordiv", op("add", count, op("sub", size, index(1))), size)
            number = op("add", op("mul", number, count), op(name, type=I64, info=axis))
        return number

    @property
    def _fields(self) -> _Fields:
        return _WITH_BARRIERS if self._has_barriers else _WITHOUT_BARRIERS

    def _tag(self, value: ir.Value) -> ir.Value:
        """It is never zero, and that of a later barrier is greater."""
        builder, op, fields = self.builder, self.builder.op, self._fields
        if self._has_barriers:
            parts = [self._barriers(), self._number("group_id"), self._number("local_id")]
        else:
            parts = [index(0), self._number("global_id"), index(0)]
        bits = builder.cast(op("bitcast", value, type=unsigned(8 * value.type.size)), U64)
        hashed = op("shr", op("mul", bits, _SCRAMBLER), ir.Const(U64, 64 - fields.value))
        tag: ir.Value = zero(U64)
        for part, width in zip([*parts, hashed], fields, strict=True):
            low = op("and", builder.cast(part, U64), ir.Const(U64, (1 << width) - 1))
            tag = op("or", op("shl", tag, ir.Const(U64, width)), low)
        return op("or", tag, ir.Const(U64, 1))

    def _collide(self, own: ir.Value, old: ir.Value) -> ir.Value:
        op = self.builder.op
        barriers, team, member, value = (
            op("ne", op("and", op("xor", own, old), self._fields.mask(name)), zero(U64), type=BOOL)
            for name in _Fields._fields
        )
        is_unordered = op("or", team, op("and", member, op("not", barriers)))
        return op("and", op("ne", old, zero(U64), type=BOOL), op("and", is_unordered, value))
