"""Finds out what the tape must know of a kernel. The answers are plain data, for the cache."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any

from offload_compiler import ir
from offload_compiler.analysis.activity import active_values
from offload_compiler.analysis.pointers import origins_of
from offload_compiler.analysis.updates import updates_in
from offload_compiler.analysis.uses import used_values
from offload_compiler.gradients.adjoint.adjoint import Adjoint
from offload_compiler.gradients.adjoint.collisions import contended_stores, places_in_shared_memory
from offload_compiler.gradients.adjoint.deriving import (
    Program,
    Reversible,
    aliases,
    leaf_parameters,
)
from offload_compiler.gradients.adjoint.hulls import join_views, may_join
from offload_compiler.gradients.adjoint.memory import WRITING
from offload_compiler.gradients.adjoint.obstacles import (
    is_ordered,
    obstacle,
    obstacles_in,
    of_a_ticket,
)
from offload_compiler.gradients.adjoint.parts import Periods, is_separable, parts_of
from offload_compiler.gradients.adjoint.serial import has_groups
from offload_compiler.gradients.adjoint.tree import operations
from offload_compiler.gradients.adjoint.writes import CONTENDED, ORDERED, facts_of_writes
from offload_compiler.gradients.derivations import Hull, Part, Setting, Watched
from offload_compiler.gradients.effects import Effects, Obstacle
from offload_compiler.ir.types import SHARED


def contention(program: Program, is_apart: bool) -> list[dict[str, Any]]:
    return facts_of_writes(program.kernel, is_apart=is_apart)


def study(
    program: Program, setting: Setting, active: Sequence[int], hulls: Sequence[Hull]
) -> dict[str, Any]:
    shadowed = _shadowed(program, setting, active)
    kernel, tree = program.kernel, Reversible(program, setting, shadowed)
    whole = tree.adjoint(Part())
    if whole.replay.cached & tree.memory.arguments:  # a launch ahead would leave those changed
        tree.extremes = {op for op in tree.extremes if op.args[0].type is SHARED}
    ordered = (op for op in operations(tree.body.steps) if is_ordered(op))
    if any(
        op.args[0] in tree.activity and op not in tree.extremes for op in ordered
    ) and not has_groups(kernel):
        setting = setting._replace(contended=(), exposed=(), is_alone=True, is_serial=True)
        whole = (tree := Reversible(program, setting, shadowed)).adjoint(Part())
    leaves, memory = leaf_parameters(kernel), tree.memory
    found_ahead = {op for op in tree.extremes if op.args[0].type is not SHARED}
    ops = list(ir.operations([kernel.function.body]))
    written = _reached(kernel, (op for op in ops if op.name in WRITING))
    read = _reached(kernel, (op for op in ops if op.name in ("load", "atomic")))
    activated = written.intersection(shadowed)
    tainted, tangent_tainted = (
        _tainted(tree, written, known) for known in (tree.extremes, found_ahead)
    )
    if (ticket := _ticket(whole)) is not None:
        tainted = dict.fromkeys(activated, ticket) | tainted
    touched = {
        memory.of(op)
        for op in (*whole.reads, *whole.replay.writes, *found_ahead)
        if op.name in ir.ACCESSES
    }
    needed = frozenset(n for n in read | written if memory[leaves[n]] in touched)
    used = used_values(kernel.function)
    has_tickets = not setting.is_alone and any(
        op.name == "atomic" and op.result in used for op in ops
    )
    covered = frozenset(n for n in written - read if _is_covered(tree, leaves[n]))
    effects = Effects(
        read,
        written,
        covered,
        activated,
        needed,
        shadowed,
        tainted,
        tangent_tainted,
        not (has_tickets or _leaves_values_to_chance(tree, setting)),
        tree.windows.by_leaf,
    )
    plans: list[tuple[list[Part], Periods]] = [([Part()] if activated else [], {})]
    if activated and not (setting.is_alone or has_groups(kernel)):
        plans = _splits(tree, whole, setting, hulls) or plans
    periods = [(axis, v) for _, each in plans for axis, values in each.items() for v in values]
    changed = whole.replay.cached | {memory.of(op) for op in found_ahead}
    return {
        "effects": effects.as_data(),
        "is_serial": setting.is_serial,
        "parts": [parts for parts, _ in plans],
        "periods": [(axis, _origin(kernel, v)) for axis, v in periods],
        "spoiled": [n for n in sorted(written) if memory[leaves[n]] in changed],
        "inputs": [
            n for n in shadowed if n not in written and leaves[n] in tree.direct and n in read
        ],
        "has_extremes": bool(found_ahead),
        "watched": _watched(tree, shadowed) if activated else [],
    }


def _splits(
    tree: Reversible, whole: Adjoint, setting: Setting, hulls: Sequence[Hull]
) -> list[tuple[list[Part], Periods]]:
    """The parts with no hulls, and then those with, if that gathers some."""
    problem, kernel, shadows = (
        tree.problem(Part()),
        tree.parameters.kernel,
        tree.shadows_of_inputs(),
    )
    if not is_separable(problem, whole):
        return []
    joinable = tuple(hull for hull in hulls if may_join(whole.body, kernel, shadows, hull))
    found = [parts_of(whole.body, problem, shadows, setting, kernel.function.params)]
    if joinable:
        kernel, shadows = join_views(body := tree.adjoint(Part()).body, kernel, shadows, joinable)
        joint = parts_of(body, problem, shadows, setting, kernel.function.params, joinable)
        pointers = {shadows[hull[0][0]] for hull in joinable}
        gathered = (shadows[n] for p in joint[0] if p.halo for n in shadows.keys() - p.muted)
        found += [joint] * pointers.issubset(gathered)
    return found


def _watched(tree: Reversible, shadowed: Sequence[int]) -> list[Watched]:
    stores = contended_stores(tree.kernel)
    sizes = {
        n: [op.element.size for op in stores if op.args[0] is tree.leaves[n]] for n in shadowed
    }
    _, count = places_in_shared_memory(stores)
    in_arguments = [Watched(n, min(each)) for n, each in sizes.items() if each]
    return in_arguments + [Watched(None, count)] * bool(count)


def _leaves_values_to_chance(tree: Reversible, setting: Setting) -> bool:
    """Whether work-items may change an element in an order that counts, and nothing would tell."""
    if setting.is_alone:
        return False
    in_any_order = {u.store for u in updates_in(tree.kernel.function) if u.family is not None}
    watched = {op for op in contended_stores(tree.kernel) if op.args[0] in tree.activity}
    return any(
        op.access.hint in (ORDERED, CONTENDED) or op.access.atomic in ("exchange", "cas")
        for op in ir.operations([tree.kernel.function.body])
        if op.name in WRITING and op not in in_any_order and op not in watched
    )


def _tainted(tree: Reversible, written: Iterable[int], extremes: set[ir.Op]) -> dict[int, Obstacle]:
    reasons = obstacles_in(tree.body, tree.memory, tree.activity, extremes)
    for op in ir.operations([tree.kernel.function.body]):
        if op.name == "bitcast" and op.args[0].type.is_pointer and tree.activity.varied:
            reason = obstacle(
                op, "this hands an array to compiled code", "wrap the launch in ol.custom_vjp"
            )
            reasons = dict.fromkeys(tree.memory.arguments, reason) | reasons
    places = {leaf: tree.memory[tree.leaves[leaf]] for leaf in written}
    return {leaf: reasons[place] for leaf, place in places.items() if place in reasons}


def _origin(kernel: ir.Kernel, value: ir.Value) -> int | tuple[int, int]:
    """A constant; or a leaf, and one of its axes or else -1."""
    if isinstance(value, ir.Const):
        return int(value.value)
    position, firsts = kernel.function.params.index(value), kernel.argument_positions()
    leaf = bisect.bisect_right(firsts, position) - 1
    return leaf, position - firsts[leaf] - 1


def _shadowed(program: Program, setting: Setting, active: Sequence[int]) -> tuple[int, ...]:
    kernel, leaves = program.kernel, leaf_parameters(program.kernel)
    seeds = {leaves[n] for n in active if leaves[n].type.is_float or leaves[n].type.is_pointer}
    while True:
        found = active_values(kernel.function, seeds, program.library.is_constant)
        met = (group for group in aliases(kernel, setting) if not found.isdisjoint(group))
        if not (more := {array for group in met for array in group} - found):
            return tuple(number for number, leaf in enumerate(leaves) if leaf in found)
        seeds |= more


def _reached(kernel: ir.Kernel, accesses: Iterable[ir.Op]) -> frozenset[int]:
    origins = {origin for op in accesses for origin in origins_of(kernel.function)(op.args[0])}
    return frozenset(n for n, leaf in enumerate(leaf_parameters(kernel)) if leaf in origins)


def _ticket(whole: Adjoint) -> Obstacle | None:
    """The first of the values that it reads which another run may not give again."""
    unsure = (
        op for op in whole.reads if op.name == "atomic" or (op.name == "load" and op.access.ordered)
    )
    return next(map(of_a_ticket, unsure), None)


def _is_covered(tree: Reversible, array: ir.Value) -> bool:
    """Whether each work-item stores the whole element that its ids name."""
    kernel, params = tree.kernel, tree.kernel.function.params
    (own,) = (each for each in kernel.arrays if params[each.position] is array)
    size = 0
    stores = (s for s in tree.body.steps if isinstance(s, ir.Op) and s.name == "store")
    for store in (op for op in stores if op.args[0] is array and array in tree.direct):
        at, axes = ir.Address.of(store), own.axes(params)
        ids = [place.source and (place.source.name, place.source.info) for place in at.indices]
        is_own = ids == [("global_id", axis) for axis in range(kernel.grid.rank)]
        if (
            is_own
            and [*at.extents] == [extent for extent, _ in axes]
            and isinstance(at.offset, ir.Const)
        ):
            size += store.element.size * (at.offset.value == size)
    return size == own.itemsize
