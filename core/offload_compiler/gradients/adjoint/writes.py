"""Tells which writes are a work-item's own, and which only add to an element.

    %1 = load %a[%k]                        atomic<add hint=update> %a[%k], %v
    store %a[%k], (add %1, %v)
    store %out[%i], %v                      store<hint=own> %out[%i], %v

A write is *contended* if another work-item may write its element between the same barriers. That
depends on the launch, so a Judge decides it, from a footprint in which every write is an update.
One is *exposed* if another may read the element meanwhile, which is no race where the value stays.
"""

from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any

from offload.races.footprint import ATOMIC, EXTREME, READ, SUM, Footprint
from offload.races.footprint import UPDATE as UPDATES
from offload.races.survey import summarise
from offload_compiler import ir
from offload_compiler.analysis.footprint import accessing_ops, footprint_of
from offload_compiler.analysis.pointers import may_be_shared, origins_of
from offload_compiler.analysis.updates import Update, loads_only_for_updates, updates_in
from offload_compiler.analysis.uses import names_in
from offload_compiler.gradients.adjoint.tree import is_same
from offload_compiler.gradients.derivations import Setting, Write
from offload_compiler.passes.atomic_updates import UpdateRewriter
from offload_compiler.passes.rewrite import Rewriter

_HINTS = "own", "exposed", "update", "ordered", "contended"
OWN, EXPOSED, UPDATE, ORDERED, CONTENDED = _HINTS
"""Of a write that is not contended; of such a store that is exposed; of a sum that may be
contended; of any other contended update; and of a plain store whose work-items may collide. One
that always stores the same value has no hint."""

_LINEAR = ("add", "sub", "fma", "cast", "select")


def _name(op: ir.Op, array: int) -> Write:
    return (*(op.where or ("", 0)), array)


def _named(kernel: ir.Kernel, names: Collection[Write]) -> set[ir.Op]:
    found = accessing_ops(kernel).items() if names else ()
    writes = ((op, array) for (array, kind), ops in found if kind != READ for op in ops)
    return {op for op, array in writes if _name(op, array) in names}


def facts_of_writes(kernel: ir.Kernel, *, is_apart: bool) -> list[dict[str, Any]]:
    """For a Judge of the contended ones, and for one of the exposed if those may be more.

    Their updates are the numbers of the `writes`.
    """
    footprint, ops = (
        footprint_of(kernel, is_literal=True),
        {at: iter(each) for at, each in accessing_ops(kernel).items()},
    )
    names: dict[Write, int] = {}
    accesses = []
    for access in (access for access in footprint.accesses if access.kind != READ):
        name = _name(next(ops[access.array, access.kind]), access.array)
        number = names.setdefault(name, len(names))
        accesses.append(access._replace(kind=UPDATES, update=number, operator=SUM, absorbing=None))
    loaded = {(a.array, a.offset) for a in footprint.accesses if a.kind in (READ, UPDATES)}
    rewritten = {write.array for write in accesses if (write.array, write.offset) in loaded}
    reads = [
        read._replace(kind=ATOMIC, operator=SUM)
        for read in footprint.accesses
        if read.kind == READ and (read.array in rewritten or not is_apart)
    ]
    wanted = [accesses, *[accesses + reads] * bool(reads)]
    return [_facts(kernel, footprint, each) | {"writes": list(names)} for each in wanted]


def facts_of_updates(kernel: ir.Kernel) -> dict[str, Any]:
    """For the Judge of a derivative. It refuses nothing, since the launch itself was judged."""
    footprint = footprint_of(kernel)
    kept = [a._replace(operator=SUM) for a in footprint.accesses if a.kind in (UPDATES, ATOMIC)]
    return _facts(kernel, footprint, kept)


def _facts(kernel: ir.Kernel, footprint: Footprint, accesses: Sequence[Any]) -> dict[str, Any]:
    (rank, group, _), ranks = kernel.grid, {array.position: array.rank for array in kernel.arrays}
    return summarise(Footprint(footprint.terms, footprint.loops, accesses), rank, group, ranks)


def mark_writes(
    kernel: ir.Kernel,
    setting: Setting,
    overlapping: Container[ir.Value],
    *,
    keeps_own_sums: bool = False,
) -> ir.Kernel:
    """`overlapping`: the arguments that may share memory with another."""
    shared, exposed = (_named(kernel, each) for each in (setting.contended, setting.exposed))
    function, updates = kernel.function, updates_in(kernel.function)
    order = list(ir.operations([function.body]))
    others = {u.load for u in updates if not _is_a_sum(u, function, order, overlapping)}
    own = {op for op in order if op.name == "store"} - shared
    sums = {u.store for u in updates if u.load not in others}
    hints = {op: EXPOSED if op in exposed and op not in sums else OWN for op in own}
    stores = {op for op in shared if op.name == "store"} - {u.store for u in updates}
    hints |= _hints_of_contended(stores, function, overlapping)
    hints |= {u.store: ORDERED for u in updates if u.load in others and u.store in shared}
    hints |= {u.store: UPDATE for u in updates if u.load not in others and u.store in shared}
    moved = {u.load for u in updates if u.store in shared or not keeps_own_sums} - others
    return _Marker(kernel, [u for u in updates if u.load in moved], hints).kernel(kernel)


def _hints_of_contended(
    stores: Collection[ir.Op], function: ir.Function, overlapping: Container[ir.Value]
) -> dict[ir.Op, str]:
    """Collisions are found only where one pointer leads to the memory. Others need an order."""
    origins, hints = origins_of(function), {}
    for op in stores:
        own = origins(base := op.args[0])
        rivals = [
            other
            for other in stores
            if not own.isdisjoint(theirs := origins(other.args[0]))
            or all(any(each in overlapping for each in some) for some in (own, theirs))
        ]
        value = op.args[-1]
        is_fixed = isinstance(value, ir.Const) or value in function.params
        if not (is_fixed and all(is_same(value, other.args[-1]) for other in rivals)):
            is_named = base in function.params or (base.source and base.source.name == "storage")
            is_single = is_named and all(other.args[0] is base for other in rivals)
            hints[op] = CONTENDED if is_single else ORDERED
    return hints


def _is_a_sum(
    update: Update, function: ir.Function, order: list[ir.Op], overlapping: Container[ir.Value]
) -> bool:
    if update.family != SUM or update.hazards or update.may_move or not update.old.type.is_float:
        return False
    if update.load not in loads_only_for_updates(function) or not all(
        isinstance(step, ir.Op) and step.name in _LINEAR and step.result.type.is_float
        for step in update.steps
    ):
        return False
    base = update.store.args[0]
    between = order[order.index(update.load) : order.index(update.store)]
    bases = {op.args[0] for op in between if op.name in ("store", "atomic")} - {base}
    bases = {other for other in bases if may_be_shared(function, other)}
    return not bases or (base not in overlapping and {base, *bases} <= {*function.params})


class _Marker(UpdateRewriter):
    def __init__(
        self, kernel: ir.Kernel, sums: Sequence[Update], hints: Mapping[ir.Op, str]
    ) -> None:
        super().__init__(kernel, ())
        self._sums, self._hints = {update.store: update for update in sums}, hints

    def _extreme_of(self, store: ir.Op) -> tuple[str, ir.Value] | None:
        """Its operator and its operand, if it is contended and one atomic does it."""
        if self._hints.get(store) != ORDERED or not store.element.is_float:
            return None
        function = self._kernel.function
        if (update := next((u for u in updates_in(function) if u.store is store), None)) is None:
            return None
        is_alone = (
            update.load in loads_only_for_updates(function) and update.old is update.load.result
        )
        is_plain = update.is_straight and not (update.hazards or update.may_move)
        return (
            self._as_one_atomic(update)
            if update.family == EXTREME and is_alone and is_plain
            else None
        )

    def op(self, op: ir.Op) -> None:
        builder, hint = self.builder, self._hints.get(op, "")
        if (update := self._sums.get(op)) is not None:
            nothing = ir.Const(update.old.type, -0.0)
            term = self._replay(update, nothing)[op.args[-1]]
            access = op.access._replace(atomic="add", hint=hint)
            builder.emit("atomic", [*self.all(op.args[:-1]), term], [op.element], access)
        elif (extreme := self._extreme_of(op)) is not None:
            self._atomic(op, *extreme)
        elif op.name == "store":
            self.annotated(op, op.access._replace(hint=hint))
        else:
            super().op(op)


def spell_out_atomics(kernel: ir.Kernel, contended: Collection[Write]) -> ir.Kernel:
    """One that is not contended becomes a load and a store."""
    if "atomic" not in names_in(kernel.function):
        return kernel
    return _Speller(_named(kernel, contended)).kernel(kernel)


class _Speller(Rewriter):
    def __init__(self, shared: Container[ir.Op]) -> None:
        super().__init__()
        self._shared = shared

    def op(self, op: ir.Op) -> None:
        if op.name != "atomic" or op in self._shared:
            super().op(op)
            return
        builder, operator = self.builder, op.access.atomic
        operands = self.all(ir.Address.of(op).operands)
        address, access = (
            self.all(op.args[: -len(operands)]),
            op.access._replace(atomic="", ordered=False),
        )
        (old,) = builder.emit("load", address, [op.element], access)
        if operator == "cas":
            bits = ir.types.unsigned(op.element.size * 8)
            pair = (builder.op("bitcast", value, type=bits) for value in (old, operands[0]))
            new = builder.op(
                "select", builder.op("eq", *pair, type=ir.types.BOOL), operands[1], old
            )
        else:
            new = operands[0] if operator == "exchange" else builder.op(operator, old, operands[0])
        builder.emit("store", [*address, new], [], access)
        self.values[op.result] = old


def unmark_writes(kernel: ir.Kernel) -> ir.Kernel:
    """A marked sum becomes a plain update, which the judge makes atomic where it must be."""
    return _Unmarker().kernel(kernel)


class _Unmarker(Rewriter):
    def op(self, op: ir.Op) -> None:
        if op.name not in ir.ACCESSES:
            super().op(op)
        elif op.access.hint not in _HINTS:
            self.annotated(op, op.access._replace(region=0))
        elif op.name == "atomic":
            builder, access = self.builder, op.access._replace(hint="", atomic="", region=0)
            *address, term = self.all(op.args)
            (old,) = builder.emit("load", address, [op.element], access)
            builder.emit("store", [*address, builder.op("add", old, term)], [], access)
        else:
            self.annotated(op, op.access._replace(hint="", region=0))
