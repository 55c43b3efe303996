"""Learning which lists must be able to grow, and what they will hold.

What is learnt outlives a translation, so it keeps no value of one: an item is noted as a sample.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame, Restart
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Composite,
    GrowingList,
    MutableList,
    Struct,
    generalised,
    leaves,
    rebuild,
    skeleton,
)

List = Struct | MutableList | GrowingList


class _Argument(ir.Value):
    """In a sample: a leaf of the function's arguments, such as the address of a row's array."""

    __slots__ = ("position",)

    def __init__(self, type: ir.Type, position: int) -> None:
        super().__init__(type)
        self.position = position


def is_list(value: AnyValue) -> TypeGuard[List]:
    is_in_memory = isinstance(value, MutableList | GrowingList)
    return is_in_memory or (isinstance(value, Struct) and value.kind is list)


def _with_its_constants(item: AnyValue) -> AnyValue:
    """Generalised, but for the constants that may yet meet a narrower type."""
    if isinstance(item, Struct | Complex):
        holder: Composite = item
        return replace(holder, items=tuple(map(_with_its_constants, item.items)))
    return item if isinstance(item, ir.Const) and item.type.weak else generalised(item)


def _sample(frame: Frame, item: AnyValue) -> AnyValue:
    positions = {leaf: at for at, leaf in reversed(list(enumerate(frame.argument_leaves)))}
    parts = (
        _Argument(leaf.type, positions[leaf])
        if leaf in positions and not isinstance(leaf, ir.Const)
        else leaf
        for leaf in leaves(_with_its_constants(item))
    )
    return rebuild(item, parts)


def _outline(sample: AnyValue) -> object:
    parts = (
        (v.type, getattr(v, "position", repr(getattr(v, "exact", None)))) for v in leaves(sample)
    )
    return skeleton(sample), *parts


def _items_of(holder: List) -> Sequence[AnyValue]:
    if isinstance(holder, GrowingList):
        return [holder.item(lambda _, type: ir.Value(type))]
    return [holder.kind.like] if isinstance(holder, MutableList) else holder.items


def let_grow(frame: Frame, holders: Sequence[List], *more: AnyValue) -> None:
    """Start again, if it is news that these lists must hold each other's items and these."""
    if any(holder.site is None for holder in holders):
        return
    known = frame.unit.list_items
    is_known = len(holders) == 1 and isinstance(holders[0], GrowingList)
    held = [] if is_known else [item for holder in holders for item in _items_of(holder)]
    samples = [_sample(frame, item) for item in (*more, *held)]
    found = {_outline(sample): sample for sample in samples}
    for holder in holders:
        found |= known.get(holder.site, {})
    if any(known.get(holder.site, {}).keys() != found.keys() for holder in holders):
        known.update((holder.site, found) for holder in holders)
        raise Restart


def noted(frame: Frame, site: object) -> list[AnyValue]:
    """What the lists from a place will hold. Which argument that involves is a guess."""

    def restored(leaf: ir.Value) -> ir.Value:
        if isinstance(leaf, _Argument):
            for own in frame.argument_leaves[leaf.position : leaf.position + 1]:
                if own.type is leaf.type:
                    return own
        return leaf if isinstance(leaf, ir.Const) else ir.Value(leaf.type)

    samples = frame.unit.list_items.get(site, {}).values()
    return [rebuild(sample, map(restored, leaves(sample))) for sample in samples]
