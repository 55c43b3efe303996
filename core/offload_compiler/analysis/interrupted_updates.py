"""Statements that read an element, call a helper that writes to its array, and then store it.

In `c[k] += h(c)` Python overwrites whatever `h` has stored at `k`. No atomic does that, and a plain
store also overwrites what other work-items have added.
"""

import linecache
from collections.abc import Hashable, Mapping

from offload.errors import CompileError, located_error
from offload.races.conflicts import may_be_refused, pairs_of
from offload.races.footprint import READ, WRITE, Access, Footprint
from offload.races.survey import Survey
from offload_compiler import ir
from offload_compiler.analysis.footprint import footprint_of
from offload_compiler.analysis.numbering import Numbering
from offload_compiler.analysis.updates import Update
from offload_compiler.analysis.uses import names_in

Interruptions = Mapping[ir.Where, ir.Where]
"""For the line of each such statement, that of the write which comes between."""


def interruptions_in(function: ir.Function) -> Interruptions:
    """Calls must be inlined, and no load yet merged with that of another statement."""
    found: dict[ir.Where, ir.Where] = {}
    if ir.POSITIONS.isdisjoint(names_in(function)):  # it is written for one work-item
        return found
    number, reads = Numbering(arrays_are_apart=True), dict[Hashable, int]()
    writes: dict[ir.Value, list[tuple[str, ir.Where]]] = {}
    for op in ir.operations([function.body]):
        number.visit(op)
        if op.name not in ("load", "store", "atomic") or op.where is None:
            continue
        lines, key = writes.setdefault(op.args[0], []), (op.where, number.place(op))
        if op.name == "load":
            reads.setdefault(key, len(lines))
            continue
        between = lines[reads.pop(key, len(lines)) :] if op.name == "store" else []
        if others := [line for name, line in between if line != op.where or name == "atomic"]:
            found.setdefault(op.where, others[0])
        lines.append((op.name, op.where))
    return found


def refuse_plain_stores(kernel: ir.Kernel, interruptions: Interruptions) -> None:
    """Those that work-items may share, where no launch could be refused for the race."""
    if not interruptions:
        return

    def is_interrupted(access: Access) -> bool:
        return access.kind == WRITE and tuple(access.where[:2]) in interruptions

    def may_lose(footprint: Footprint, first: Access, second: Access) -> bool:
        pairs = (first, second), (second, first)
        meets_an_update = any(
            is_interrupted(a) and b.kind != READ and (b.kind != WRITE or is_interrupted(b))
            for a, b in pairs
        )
        return meets_an_update and not may_be_refused(footprint, first, second)

    footprint, (rank, group, _) = footprint_of(kernel), kernel.grid
    survey = Survey(footprint, {array.position: array.rank for array in kernel.arrays})
    meetings = survey.meetings_in_family(rank, group, {}, {})
    for array in sorted({access.array for access in filter(is_interrupted, footprint.accesses)}):
        for pair in pairs_of(footprint, array, array, is_regular=True, matter=may_lose):
            meetings.renew_effort()
            if any(True for _ in meetings.find(pair)):
                store = next(filter(is_interrupted, (footprint.accesses[n] for n in pair)))
                raise _refusal((store.where[0], store.where[1]), interruptions)


def refuse_shared_update(update: Update, interruptions: Interruptions) -> None:
    """It is atomic only while the helper's stores are to other elements."""
    if update.hazards and (where := update.store.where) and where in interruptions:
        raise _refusal(where, interruptions)


def _refusal(update: ir.Where, interruptions: Interruptions) -> CompileError:
    write = interruptions[update]
    own, other = (f"    {linecache.getline(*where).strip()}" for where in (update, write))
    return located_error(
        *update,
        f"{own}\n{write[0]}:{write[1]}: the call writes here\n{other}",
        "an element is read before a call that writes to its array and updated after it, which "
        "would lose the updates of other work-items",
        "make the call first, as in v = h(a) and then a[k] += v",
    )
