"""Writes through other pointers that come between an update's load and its store.

In `old = a[k]`, `b[j] += 1`, `a[k] = old + 1`, Python overwrites the second if `b` is `a` and `j`
is `k`. An atomic would not.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.pointers import is_allocated, origins_of
from offload_compiler.analysis.updates import Update, updates_in
from offload_compiler.ir.types import GLOBAL


def writes_between(
    function: ir.Function, updates: Sequence[Update], *, are_apart: bool
) -> dict[ir.Op, list[ir.Op]]:
    """By the updates' loads. `are_apart`: no argument that is written overlaps another."""
    origins = origins_of(function)

    def may_alias(one: ir.Value, other: ir.Value) -> bool:
        if one is other or not (one.type is other.type is GLOBAL):
            return False
        if are_apart:
            return not origins(one).isdisjoint(origins(other))
        return not all(map(is_allocated, origins(other)))

    accesses = [op for op in ir.operations([function.body]) if op.name in ir.ACCESSES]
    places, found = {op: n for n, op in enumerate(accesses)}, {}
    for load, store in {update.load: update.store for update in updates}.items():
        writes = (op for op in accesses[places[load] : places[store]] if op.name in ir.WRITES)
        if between := [op for op in writes if may_alias(load.args[0], op.args[0])]:
            found[load] = between
    return found


def gains_from_apart_arguments(function: ir.Function) -> bool:
    """Whether an update that work-items may well share must otherwise watch such a write."""

    def is_own(update: Update) -> bool:
        sources = (index.source for index in ir.Address.of(update.store).indices)
        return any(op and op.name in ir.POSITIONS for op in sources)

    updates = [update for update in updates_in(function) if not is_own(update)]
    return bool(updates and writes_between(function, updates, are_apart=False))
