"""Whether a loop's rounds may pass values through memory, as far as its code can tell."""

import itertools
from collections.abc import Callable, Container, Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import Stride
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import GLOBAL
from offload_host.plan.variant import WIDEST

Pair = tuple[ir.Op, ir.Op]
"""Two accesses in the order of the program, at least one of which writes."""

_MOST_PAIRS = 48


def dependences(
    kernel: ir.Kernel,
    accesses: Sequence[ir.Op],
    is_invariant: Callable[[ir.Value], bool],
    stride: Callable[[ir.Value], Stride],
    cycles: Container[ir.Value],
) -> list[Pair] | None:
    """The pairs that only their addresses can clear. None if some are likely not to be cleared."""
    moving = [op for op in accesses if op.name != "locate"]
    if any(op.name in ir.WRITES and not any(stride(v) != 0 for v in _place(op)) for op in moving):
        return None
    found: dict[tuple[object, ...], Pair] = {}
    for pair in itertools.combinations(moving, 2):
        if ir.WRITES.isdisjoint(op.name for op in pair) or _are_apart(kernel, *pair):
            continue
        first, second = places = [ir.Address.of(op) for op in pair]
        frames = [(at.base, at.offset, *at.extents, *at.strides) for at in places]
        if not all(map(is_invariant, itertools.chain(*frames))):
            return None
        if _keys(frames[0]) == _keys(frames[1]) and pair[0].element is pair[1].element:
            indices = (*first.indices, *second.indices)
            if _keys(first.indices) == _keys(second.indices) and _is_own(first, stride):
                continue
            is_irregular = any(index in cycles or stride(index) is None for index in indices)
            if is_irregular or 0 < _lead(kernel, first, second, stride) < WIDEST:
                return None
        found[tuple((_keys(_place(op)), op.element) for op in pair)] = pair
    return None if len(found) > _MOST_PAIRS else list(found.values())


def _place(op: ir.Op) -> Sequence[ir.Value]:
    return op.args[: 2 + 3 * op.access.rank]


def _keys(values: Sequence[ir.Value]) -> tuple[object, ...]:
    return tuple(map(ir.key_of, values))


def _are_apart(kernel: ir.Kernel, first: ir.Op, second: ir.Op) -> bool:
    one, other, params = first.args[0], second.args[0], kernel.function.params
    if one.type is not other.type:
        return True
    if one.type is GLOBAL:
        are_arguments = kernel.disjoint and one is not other and one in params and other in params
        return are_arguments or first.access.region != second.access.region
    storages = [v.source.storage for v in (one, other) if v.source and v.source.name == "storage"]
    return len(set(storages)) == 2


def _is_own(at: ir.Address, stride: Callable[[ir.Value], Stride]) -> bool:
    """Whether each round of a vector has an element of its own there."""
    moved = [(stride(i), size) for i, size in zip(at.indices, at.strides, strict=True)]
    match [pair for pair in moved if pair[0] != 0]:
        case [(int(), ir.Const(value=size))]:
            return bool(size)
    return False


def _lead(
    kernel: ir.Kernel, first: ir.Address, second: ir.Address, stride: Callable[[ir.Value], Stride]
) -> float:
    """By how many rounds the second comes to an element before the first. 0 if it is not known."""
    leads = []
    for pair in zip(first.indices, second.indices, strict=True):
        (one, early), (other, late) = (split_constant(index, ranges_of(kernel)) for index in pair)
        if one is not other or (early != late and not stride(pair[0])):
            return 0
        leads += [(late - early) / step] if (step := stride(pair[0])) else []
    return leads[0] if len(leads) == 1 else 0
