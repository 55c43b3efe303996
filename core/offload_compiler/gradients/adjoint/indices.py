"""Indices as a sum of values and a constant, and what that tells of the elements that they name."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.effects import Window

_MOST_TERMS = 8


class Sum(NamedTuple):
    terms: tuple[ir.Value, ...]
    constant: int


@functools.lru_cache(1024)
def as_sum(value: ir.Value) -> Sum:
    """An index that has wrapped round 64 bits is in no array, so that is of no account."""
    if isinstance(value, ir.Const):
        return Sum((), int(value.value))
    match value.source if value.type.bits == 64 else None:
        case ir.Op(name="assume", args=[inner]):
            return as_sum(inner)
        case ir.Op(name="add", args=[left, right]):
            first, second = as_sum(left), as_sum(right)
            if len(first.terms) + len(second.terms) <= _MOST_TERMS:
                return Sum(first.terms + second.terms, first.constant + second.constant)
        case ir.Op(name="sub", args=[left, ir.Const() as right]):
            first = as_sum(left)
            return Sum(first.terms, first.constant - int(right.value))
    return Sum((value,), 0)


def ids_in(terms: Iterable[ir.Value]) -> list[int]:
    """The axes of those that are a work-item's ids."""
    return [term.source.number for term in terms if term.source and term.source.name == "global_id"]


class Axis(NamedTuple):
    place: ir.Value
    extent: ir.Value
    stride: ir.Value


def axes_of(access: ir.Op) -> Iterator[Axis]:
    """Its own, and those of the indexing that gave its view."""
    at = ir.Address.of(access)
    for term in as_sum(at.offset).terms:
        if term.source is not None and term.source.name == "locate":
            yield from axes_of(term.source)
    yield from map(Axis, at.indices, at.extents, at.strides)


class Windows:
    """The arrays whose every access has a scalar plus a constant for its index on one axis."""

    def __init__(self, kernel: ir.Kernel, accesses: Iterable[ir.Op], direct: set[ir.Value]) -> None:
        """`direct`: the arrays that are reached through no variable."""
        params = kernel.function.params
        leaves = {params[at]: leaf for leaf, at in enumerate(kernel.argument_positions())}
        by_array: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
        for op in accesses:
            by_array[op.args[0]].append(op)
        self.by_leaf: dict[int, Window] = {}
        self.constants: dict[ir.Op, int] = {}
        for array in kernel.arrays:
            base = params[array.position]
            for axis in range(array.rank * (base in direct)):
                sums = {op: _index_on(op, array.axes(params)[: axis + 1]) for op in by_array[base]}
                found = {op: each for op, each in sums.items() if each is not None}
                terms = {each.terms for each in found.values()}
                if len(terms) == 1 and len(found) == len(sums) and _is_a_scalar(min(terms), leaves):
                    self.constants |= {op: each.constant for op, each in found.items()}
                    read = _span([s.constant for op, s in found.items() if op.name != "store"])
                    written = _span([s.constant for op, s in found.items() if op.name != "load"])
                    scalar = next((leaves[term] for term in terms.pop()), None)
                    self.by_leaf[leaves[base]] = Window(axis, scalar, read, written)
                    break


def _is_a_scalar(terms: Sequence[ir.Value], leaves: dict[ir.Value, int]) -> bool:
    return len(terms) <= 1 and all(term in leaves for term in terms)


def _index_on(access: ir.Op, axes: Sequence[tuple[ir.Value, ir.Value]]) -> Sum | None:
    """On the last of these, which are an array's first, each with its extent and its stride.

    A stride that has become a constant does not tell its axis, but the axes up to it do.
    """
    used, (extent, stride) = [*axes_of(access)], axes[-1]
    is_in_order = [own.extent for own in used[: len(axes)]] == [each for each, _ in axes]
    found = [
        as_sum(own.place)
        for number, own in enumerate(used, 1)
        if own.extent is extent
        and (own.stride is stride or (is_in_order and number == len(axes) and _is_forwards(own)))
    ]
    is_whole = all(t.source and t.source.name == "locate" for t in as_sum(access.args[1]).terms)
    return (
        found[0] if len(found) == 1 and is_whole and not as_sum(access.args[1]).constant else None
    )


def _is_forwards(axis: Axis) -> bool:
    return isinstance(axis.stride, ir.Const) and axis.stride.value > 0


def _span(constants: Sequence[int]) -> range:
    return range(min(constants), max(constants) + 1) if constants else range(0)
