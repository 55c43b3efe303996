"""Splits an adjoint into launches whose updates need no atomics.

The shadows of stencils' inputs are gathered in one. Inputs that overlap get a launch each, unless
they have a hull. All of those read the outputs' shadows, so the last launch changes them. It also
makes the stencils' stray updates, which may be atomic.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from offload_compiler import ir
from offload_compiler.gradients.adjoint.adjoint import Adjoint
from offload_compiler.gradients.adjoint.edges import split_at_edges
from offload_compiler.gradients.adjoint.gather import gather, gather_speculating
from offload_compiler.gradients.adjoint.guards import speculate_on_guards
from offload_compiler.gradients.adjoint.indices import as_sum
from offload_compiler.gradients.adjoint.memory import WRITING, Memory
from offload_compiler.gradients.adjoint.pruning import prune
from offload_compiler.gradients.adjoint.reverse import Problem
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.stencils import Shift, Stencils, stencils_in
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Repeat,
    bodies,
    is_same,
    operations,
    walk,
)
from offload_compiler.gradients.adjoint.writes import OWN
from offload_compiler.gradients.derivations import Hull, Part, Setting

_WORTH_OF_AN_ATOMIC = 80
_WIDEST_HALO = 16


Periods = Mapping[int, Sequence[ir.Value]]


def parts_of(
    body: Body,
    problem: Problem,
    shadows: Mapping[int, ir.Value],
    setting: Setting,
    params: Sequence[ir.Value],
    hulls: tuple[Hull, ...] = (),
) -> tuple[list[Part], Periods]:
    """Also the periods that they rest on. `shadows`: the inputs' pointers, by their leaves.

    `body` is that of a separable adjoint, and is changed.
    """

    def only(leaves: Iterable[int], halo: Shift = ()) -> Part:
        return Part((*sorted(shadows.keys() - leaves),), False, halo, hulls=hulls)

    joined = {leaf for hull in hulls for leaf, _ in hull}
    groups = [[n for n in group if n in shadows.keys() - joined] for group in setting.overlaps]
    has_loops = any(isinstance(step, Repeat) for step in walk(body.steps))
    turns = range(1, max(map(len, groups), default=0) * (not has_loops))
    parts = [only(group[turn] for group in groups if group[turn:]) for turn in turns]
    apart = {shadows[leaf] for leaf in shadows.keys() - set().union(*groups)}
    split_at_edges(body, apart, has_rings=setting.has_rings)
    stencils = stencils_in(body, apart, problem.rank, params, has_rings=setting.has_rings)
    bases, strays = set[ir.Value](), set[ir.Value]()
    if is_gathered := _repays_gathering(stencils, body, problem, params):
        bases = {op.args[0] for op in stencils.shifts}
        updates = (op for op in operations(body.steps) if op.name == "atomic")
        strays = {op.args[0] for op in updates if op not in stencils.shifts} & bases
        parts.append(only((leaf for leaf in shadows if shadows[leaf] in bases), stencils.halo))
    done = {leaf for part in parts for leaf in shadows if leaf not in part.muted}
    gathered = {leaf for leaf in shadows if shadows[leaf] in bases and strays}
    last = Part((*sorted(done - gathered),), gathered=(*sorted(gathered),), hulls=hulls)
    periods = stencils.periods if is_gathered else {}
    return [part._replace(has_rings=bool(periods)) for part in (*parts, last)], periods


def cut_to_part(
    body: Body,
    part: Part,
    shadows: Mapping[int, ir.Value],
    rank: int,
    params: Sequence[ir.Value],
    setting: Setting,
    library: Library,
) -> Body:
    """Of a stencil's updates, it keeps those that the part makes. It speculates on the guards."""
    arrays = params if part.halo else [shadows[leaf] for leaf in part.gathered]
    split_at_edges(body, arrays, has_rings=setting.has_rings)
    stencils = stencils_in(body, arrays, rank, params, has_rings=part.has_rings)
    if part.halo:
        assert stencils.halo == part.halo, "another translation has other stencils"
        return gather_speculating(body, stencils, params, library)
    if stencils.shifts:
        for each in (body, *(inner for step in walk(body.steps) for inner in bodies(step))):
            each.steps[:] = [step for step in each.steps if step not in stencils.shifts]
        prune(body, params)
    speculate_on_guards(body, library.is_chain)
    return body


def _repays_gathering(
    stencils: Stencils, body: Body, problem: Problem, params: Sequence[ir.Value]
) -> bool:
    if not stencils.shifts or max(stencils.halo) > _WIDEST_HALO:
        return False
    extra = _cost(gather(body, stencils, params), problem) - _cost(body, problem)
    return extra <= _WORTH_OF_AN_ATOMIC * len(stencils.shifts)


def _cost(body: Body, problem: Problem) -> int:
    """A loop is taken to have ten rounds."""
    total = 0
    for step in body.steps:
        if not isinstance(step, ir.Op):
            total += sum(_cost(inner, problem) for inner in bodies(step)) * (
                10 if isinstance(step, Repeat) else 1
            )
        elif step.name != "atomic" and any(result.type.is_float for result in step.results):
            total += 2 if problem.library.is_chain(step) else ir.OPS[step.name].cost
    return total


def is_separable(problem: Problem, whole: Adjoint) -> bool:
    """Whether no cotangent depends on a change that the adjoint makes to an argument's shadow."""
    replay, memory = whole.replay, whole.replay.memory
    if problem.extremes or any(memory.is_outside(op.args[0]) for op in replay.writes):
        return False
    accesses: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
    for op in operations(problem.body.steps):
        is_output = op.name in ("load", *WRITING) and op not in problem.inputs
        if is_output and op.args[0] in problem.activity and memory.of(op) in memory.arguments:
            accesses[memory.of(op)].append(op)
    return all(_are_independent(ops, memory) for ops in accesses.values())


def _are_independent(ops: Sequence[ir.Op], memory: Memory) -> bool:
    """Whether nothing reads or overwrites what one of them has written."""
    writes, stores = (
        [op for op in ops if op.name != "load"],
        {op for op in ops if op.name == "store"},
    )
    if any(memory.may_precede(w, op) for w in writes for op in ops if op.name == "load"):
        return False
    pairs = (pair for pair in itertools.combinations(writes, 2) if not stores.isdisjoint(pair))
    return all(op.access.hint == OWN and _moves_each_round(op, memory) for op in stores) and all(
        _are_apart(*pair, memory) or memory.are_exclusive(*pair) for pair in pairs
    )


def _moves_each_round(store: ir.Op, memory: Memory) -> bool:
    places = [as_sum(ir.Address.of(store).indices[axis]).terms for axis in store.access.proven]
    return all((loop.counter,) in places for loop in memory.path[store] if isinstance(loop, Repeat))


def _are_apart(first: ir.Op, second: ir.Op, memory: Memory) -> bool:
    """Two fields of one element, or two columns of one array."""
    one, other = ir.Address.of(first), ir.Address.of(second)
    (terms, start), (same, further) = as_sum(one.offset), as_sum(other.offset)
    if one.base is not other.base or terms != same or len(one.indices) != len(other.indices):
        return False
    if not all(map(is_same, one.strides, other.strides)):
        return False
    if start != further:
        distance, step = abs(start - further), one.strides[-1] if one.strides else None
        is_clear = distance >= max(first.element.size, second.element.size)
        if any(isinstance(around, Repeat) for around in memory.path[first]):  # nor a later round's
            is_clear &= isinstance(step, ir.Const) and distance < abs(step.value)
        return is_clear and all(map(is_same, one.indices, other.indices))
    return any(
        isinstance(a, ir.Const) and isinstance(b, ir.Const) and 0 <= a.value != b.value >= 0
        for a, b in zip(one.indices, other.indices, strict=True)
    )
