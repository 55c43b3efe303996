"""Finds the arrays that are updated at a work-item's ids plus constants, and at more than one.

An axis is a *ring* if indices wrap round along it, as `(i + 1) % n` does, or `i - 1` from 0.
An array's other updates, as at its edges, are *strays*.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.indices import as_sum, axes_of, ids_in
from offload_compiler.gradients.adjoint.tree import Body, operations

Shift = tuple[int, ...]


class Offset(NamedTuple):
    """Of an index from the id along one axis."""

    constant: int
    place: int | None
    """Among the access's own indices, if it could lie on a ring."""
    period: ir.Value
    wraps: bool


class Stencils(NamedTuple):
    shifts: dict[ir.Op, Shift]
    """Of each update. But for rings, it counts from the least of its array."""
    offsets: dict[ir.Op, Sequence[Offset]]
    halo: Shift
    periods: dict[int, list[ir.Value]]
    """For each ring: the parameters and constants that must equal the grid's extent."""


def _offsets(update: ir.Op, rank: int, params: Container[ir.Value]) -> list[Offset] | None:
    """None unless it has all the ids among its indices."""
    found: dict[int, Offset] = {}
    axes = list(axes_of(update))
    for place, (index, period, _) in enumerate(axes, update.access.rank - len(axes)):
        if is_modular := index.source is not None and index.source.name == "mod":
            index, period = index.source.args
        terms, constant = as_sum(index)
        ids = ids_in(terms)
        is_known = isinstance(period, ir.Const) or period in params
        may_wrap = place >= 0 and len(terms) == 1 and is_known
        if len(ids) == 1 and (may_wrap or not is_modular):
            wraps = is_modular or (may_wrap and constant < 0 and place not in update.access.proven)
            found.setdefault(ids[0], Offset(constant, place if may_wrap else None, period, wraps))
    return [found[axis] for axis in range(rank)] if len(found) == rank else None


def stencils_in(
    body: Body,
    arrays: Container[ir.Value],
    rank: int,
    params: Container[ir.Value],
    *,
    has_rings: bool,
) -> Stencils:
    by_array: defaultdict[ir.Value, dict[ir.Op, list[Offset] | None]] = defaultdict(dict)
    for op in operations(body.steps):
        if op.name == "atomic" and op.args[0] in arrays:
            by_array[op.args[0]][op] = _offsets(op, rank, params)
    chosen: list[dict[ir.Op, list[Offset]]] = []
    for updates in by_array.values():
        known = {
            op: own
            for op, own in updates.items()
            if own is not None and (has_rings or not any(offset.wraps for offset in own))
        }
        kinds = {tuple(offset.constant for offset in own) for own in known.values()}
        if len(kinds) > 1:
            chosen.append(known)
    offsets: dict[ir.Op, Sequence[Offset]] = {
        op: own for each in chosen for op, own in each.items()
    }
    rings = {axis for own in offsets.values() for axis in range(rank) if own[axis].wraps}
    if any(own[axis].place is None for own in offsets.values() for axis in rings):
        return stencils_in(body, arrays, rank, params, has_rings=False)
    shifts: dict[ir.Op, Shift] = {}
    for known in chosen:
        least = [
            min(own[axis].constant for own in known.values()) * (axis not in rings)
            for axis in range(rank)
        ]
        shifts |= {
            op: tuple(o.constant - low for o, low in zip(own, least, strict=True))
            for op, own in known.items()
        }
    halo = [
        max((s[axis] for s in shifts.values()), default=0) * (axis not in rings)
        for axis in range(rank)
    ]
    periods = {
        axis: [
            own[axis].period for own in offsets.values() if own[axis].constant or own[axis].wraps
        ]
        for axis in sorted(rings)
    }
    return Stencils(shifts, offsets, (*halo,), periods)
