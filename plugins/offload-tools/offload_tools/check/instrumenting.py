"""Adds the checks of arguments and shared arrays, as it makes a kernel's shared updates atomic.

    store (%out + 0)[%k of %n by 8], %v       external<offload_visit> watch, site, address, %v, ...
                                              store (%out + 0)[%k of %n by 8], %v

It sees the kernel that the judge does, in which an update is still a load and a store.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from offload.backend.loader import Library
from offload_compiler import ir
from offload_compiler.analysis.pointers import origins_of
from offload_compiler.analysis.uses import names_in, used_values
from offload_compiler.arena.routines import Code, Variable, Word
from offload_compiler.ir import types
from offload_compiler.ir.reductions import REDUCTIONS
from offload_compiler.ir.types import I64, SHARED
from offload_compiler.passes.atomic_updates import UpdateRewriter, chosen_updates
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.promote import promote_arrays
from offload_compiler.passes.rewrite import annotate
from offload_tools.check import layout
from offload_tools.check.own_arrays import HOISTED
from offload_tools.check.unset import Read, Source, UnsetReads, bits_of, offset_of


class Orders(NamedTuple):
    library: Library
    reads: UnsetReads
    names: Mapping[int, str]
    """Of the arrays, by the position of their pointers."""
    atomic: Collection[int]
    """The updates that must be."""
    sites: Mapping[ir.Op, tuple[int, bool]]
    """The accesses to watch: each one's site, and whether it is a plain store."""
    watch: int
    """The address of their WATCH."""


def instrument(kernel: ir.Kernel, orders: Orders) -> ir.Kernel:
    return remove_dead_code(promote_arrays(_Instrumenter(kernel, orders).kernel(kernel)))


def without_locks(kernel: ir.Kernel) -> ir.Kernel:
    """For one thread. The loads of our checks would keep an array from being privatised."""
    if "fence" in names_in(kernel.function):
        return kernel
    atomics = (op for op in ir.operations([kernel.function.body]) if op.name == "atomic")
    sums = (op for op in atomics if op.access.atomic in REDUCTIONS)
    return annotate(kernel, {op: op.access._replace(hint="copied") for op in sums})


def shared_arrays(kernel: ir.Kernel) -> dict[ir.Storage, ir.Where | None]:
    """Each with the first line that names it."""
    found: dict[ir.Storage, ir.Where | None] = {}
    for op in ir.operations([kernel.function.body]):
        if op.name == "storage" and op.result.type is SHARED:
            found.setdefault(op.storage, op.where)
    return found


class _Instrumenter(UpdateRewriter):
    def __init__(self, kernel: ir.Kernel, orders: Orders) -> None:
        super().__init__(kernel, chosen_updates(kernel, orders.atomic))
        self._source, self._orders, self._code = kernel, orders, Code(self.builder)
        self._origins, self._used = origins_of(kernel.function), used_values(kernel.function)
        self._arrays = {kernel.function.params[array.position]: array for array in kernel.arrays}
        self._shared = shared_arrays(kernel)
        self._epoch: Variable | None = None

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if statements is self._source.function.body.body:
            self._begin()
        super().statements(statements)

    def _begin(self) -> None:
        code = self._code
        if self._orders.sites and self._source.grid.group:
            self._epoch = code.variable(0)
        if self._shared:
            with code.when(self._flat("local_id", "group_size").equals(0)):
                for storage in self._shared:
                    start = code.address(self.builder.op("storage", type=SHARED, info=storage))
                    self._call("offload_poison", start, storage.size)
            self.builder.emit("barrier", [], info=ir.Site("collective", "", 0, ""))

    def op(self, op: ir.Op) -> None:
        if (
            op.name == "notify"
            and isinstance(test := self.value(op.args[0]), ir.Const)
            and not test.value
        ):
            return
        if op in self._orders.sites:
            self._visit(op)
        is_checked = self._reads_what_others_may_set(op)
        is_plain = op.name == "load" and not (op in self.dropped or op.element.is_bool)
        if is_checked and not is_plain:
            bits = types.unsigned(8 * op.element.size)
            access, place = (
                ir.Access(bits, *op.access[1:3], proven=op.access.proven),
                self._place(op),
            )
            self._check(op, self.builder.emit("load", place, [bits], access)[0])
        super().op(op)
        if is_checked and is_plain:
            self._check(op, bits_of(self.builder, self.value(op.result)))
        if op.name in ir.COLLECTIVES and self._epoch is not None:
            self._epoch.set(self._epoch + 1)

    def _reads_what_others_may_set(self, op: ir.Op) -> bool:
        if op.name not in ("load", "atomic") or op.element.is_pointer or op.access.hint == HOISTED:
            return False
        is_read = op.result in self._used or op.access.atomic not in ("", "exchange")
        origins = self._origins(op.args[0])
        return is_read and (op.args[0].type is SHARED or not origins.isdisjoint(self._arrays))

    def _place(self, op: ir.Op) -> list[ir.Value]:
        return self.all(op.args[: 2 + 3 * op.access.rank])

    def _check(self, op: ir.Op, bits: ir.Value) -> None:
        builder, kernel, params = self.builder, self._source, self._source.function.params
        read = Read(kernel.function.name, kernel.grid.rank, op.where, op.element.size)
        arrays = sorted(self._arrays[o] for o in self._origins(op.args[0]) if o in self._arrays)
        read = read._replace(sources=[Source(self._orders.names[a.position], a) for a in arrays])
        if op.args[0].type is SHARED:
            read = read._replace(own="a shared array", made_at=self._shared[self._storage_of(op)])
        words = [
            builder.cast(self.value(param), I64)
            for array in arrays
            for param in params[array.position :][: 1 + 2 * array.rank]
        ]
        place = builder.cast(self.value(op.args[0]), I64), offset_of(builder, op, self._place(op))
        self._orders.reads.emit_check(builder, read, bits, place, words, is_bool=op.element.is_bool)

    def _storage_of(self, op: ir.Op) -> ir.Storage:
        """No variable holds a shared array, since they have been pooled."""
        assert op.args[0].source is not None
        return op.args[0].source.storage

    def _visit(self, op: ir.Op) -> None:
        builder, code = self.builder, self._code
        located = ir.Access(None, *op.access[1:3], proven=op.access.proven)
        offset = Word(code, builder.emit("locate", self._place(op), [I64], located)[0])
        address = offset + Word(code, builder.cast(self.value(op.args[0]), I64))
        scale, is_shared = op.element.size.bit_length() - 1, op.args[0].type is SHARED
        if is_shared:
            key = offset + layout.SHARED_ROOM * [*self._shared].index(self._storage_of(op))
        else:
            key = address & (1 << layout.ADDRESS_BITS) - 1
        key = key >> scale | scale << layout.ADDRESS_BITS | layout.IS_SHARED * is_shared
        visit, leader = (number << layout.SERIAL for number in self._who())
        if self._epoch is not None:
            visit |= code.op("min", self._epoch, layout.LAST_EPOCH) << layout.SITE_BITS
        site, stores = self._orders.sites[op]
        words = self._orders.watch, key, address, visit | site, leader
        if stores:
            value = builder.cast(bits_of(builder, self.value(op.args[-1])), I64)
            self._call("offload_visit_to_store", *words, Word(code, value))
        else:
            self._call("offload_visit", *words)

    def _who(self) -> tuple[Word, Word]:
        """The work-item's number, in the order in which groups run, and that of its leader."""
        if self._source.grid.group is None:
            return (item := self._flat("global_id", "global_size")), item
        leader, size = self._position("group_id", 0), self._position("group_size", 0)
        for axis in range(1, self._source.grid.rank):
            side = self._position("group_size", axis)
            count = self._code.op("floordiv", self._position("global_size", axis) + side - 1, side)
            leader, size = leader * count + self._position("group_id", axis), size * side
        return (leader := leader * size) + self._flat("local_id", "group_size"), leader

    def _flat(self, name: str, extent: str) -> Word:
        number = self._position(name, 0)
        for axis in range(1, self._source.grid.rank):
            number = number * self._position(extent, axis) + self._position(name, axis)
        return number

    def _position(self, name: str, axis: int) -> Word:
        return Word(self._code, self.builder.op(name, type=I64, info=axis))

    def _call(self, name: str, *words: Word | int) -> None:
        given = (self._orders.library.address(name), *words)
        args = [ir.Const(I64, word) if isinstance(word, int) else word.value for word in given]
        self.builder.emit("external", args, info=ir.External(None))
