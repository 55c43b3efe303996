"""What is known of a list so far, which later lines of the kernel may add to.

Lists that can meet, in a variable or in a container, share one ListType. Code is translated for the
type as it is at that line. That is right unless a loop comes back to the line after the type has
changed, and then that loop's round is translated again, as for a variable whose type has changed.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

from offload_compiler import ir
from offload_compiler.frontend.refusals import scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Composite,
    Form,
    Parameter,
    Struct,
    composites,
    describe,
    generalised,
    is_fixed,
    leaves,
    transform,
)
from offload_compiler.ir.types import GLOBAL, INT

now = itertools.count().__next__
"""A clock, which orders the events of a translation."""


class Change(NamedTuple):
    """Of a type, by the clock."""

    at: int
    born: int
    last_used: int


def is_outdated(changes: Sequence[Change], start: int) -> bool:
    """Whether a round that began then is wrong for the next. The lists that it makes are new."""
    since = itertools.takewhile(lambda change: change.at > start, reversed(changes))
    return any(change.born < start < change.last_used for change in since)


class ListType:
    """Only the `root` of those that have been united is up to date."""

    def __init__(self, changes: list[Change], declared: Form | None = None) -> None:
        self._changes, self._parent = changes, self
        self.born, self._last_used, self.version = now(), 0, 0
        self.declared = declared
        """If it has one, items are converted to that, as in Numba's typed lists."""
        self.is_captured = self.is_an_item = False
        self.is_in_memory = self.is_changed = self.is_resized = False
        """Each implies those before it."""
        self.first_items: list[AnyValue] = []
        """Those that its lists start with. They need nothing in common until it is in memory."""
        self.samples: dict[Hashable, AnyValue] = {}
        self.item: AnyValue | None = None
        """A value that can stand for each of the samples."""

    @property
    def root(self) -> ListType:
        while self._parent is not self._parent._parent:
            self._parent = self._parent._parent
        return self._parent

    def used(self) -> ListType:
        """The root, for code that would be wrong for a later version of it."""
        self.root._last_used = now()
        return self.root

    def has_changed(self) -> None:
        self.version += 1
        self._changes.append(Change(now(), self.born, self._last_used))

    def give_way_to(self, older: ListType) -> None:
        self.has_changed()
        self._parent = older


@dataclass(frozen=True, eq=False)
class List(Composite):
    """One that the kernel makes. Its items are its address, its first length, and its first items.

    The last two hold until its type says otherwise, so a list that nothing changes is like a tuple.
    """

    kind: ListType
    has_items: bool
    """Whether its first items travel with it."""

    @property
    def address(self) -> ir.Value:
        return scalar(self.items[0], "")

    @property
    def first_length(self) -> ir.Value:
        return scalar(self.items[1], "")

    @property
    def first_items(self) -> tuple[AnyValue, ...]:
        return self.items[2:]

    @property
    def is_sequence(self) -> bool:
        return True

    def structure(self) -> Hashable:
        return self.kind.root, self.has_items

    def generalised(self) -> AnyValue:
        length = self.first_length if is_fixed(self.first_length) else ir.Value(INT)
        items = (ir.Value(GLOBAL), length, *map(generalised, self.first_items))
        return replace(self, items=items)

    def describe(self) -> str:
        type = self.kind.root
        if self.has_items and not type.is_changed:
            return f"a list of {len(self.first_items)}"
        is_flat = type.item is not None and type not in types_in(type.item)
        return f"a list of {describe(type.item)}" if type.item and is_flat else "a list"


def is_list(value: AnyValue) -> TypeGuard[List | Struct]:
    """A Struct is one that is captured, or a snapshot."""
    return isinstance(value, List) or (isinstance(value, Struct) and value.kind is list)


def known_items(value: List | Struct) -> tuple[AnyValue, ...] | None:
    """None if they are in memory."""
    if isinstance(value, Struct):
        return value.items
    type = value.kind.used()
    if value.has_items and not type.is_changed:
        return value.first_items
    return () if type.item is None else None


def snapshots(value: AnyValue) -> AnyValue:
    """With a Struct for each list whose items are known. For what only reads its operands."""
    if isinstance(value, List) and (items := known_items(value)) is not None:
        return Struct(list, tuple(map(snapshots, items)))
    if isinstance(value, Struct) and value.is_sequence:
        return Struct(value.kind, tuple(map(snapshots, value.items)))
    return value


def types_in(*values: AnyValue) -> list[ListType]:
    """Of all the lists that can be reached from these."""
    found: dict[ListType, None] = {}
    pending = list(values)
    for value in pending:
        for part in composites(value):
            if isinstance(part, List) and (type := part.kind.root) not in found:
                found[type] = None
                pending += [] if type.item is None else [type.item]
    return list(found)


def versions_in(*values: AnyValue) -> Hashable:
    """Code that was translated for these values serves for as long as this is the same."""
    return tuple((type.used(), type.version) for type in types_in(*values))


def arguments_in(*values: AnyValue) -> Iterator[Parameter]:
    """The kernel's own that all the items of some list here share, and that it does not store."""
    for type in types_in(*values):
        yield from (v for v in leaves(type.item or NONE) if isinstance(v, Parameter))


@dataclass(frozen=True, eq=False)
class Listed(Composite):
    """For the interpreter: a list of any length. Its only item, if any, stands for each."""

    kind: None


def as_it_stands(value: AnyValue) -> AnyValue:
    """With what is known of each list now, which later lines will not change."""

    def change(part: Composite) -> AnyValue:
        if not isinstance(part, List):
            return part
        if part.has_items and not part.kind.root.is_changed:
            return Struct(list, part.first_items)
        type = part.kind.root
        is_flat = type.item is not None and type not in types_in(type.item)
        return Listed(None, (as_it_stands(type.item),) if type.item and is_flat else ())

    return transform(value, change)
