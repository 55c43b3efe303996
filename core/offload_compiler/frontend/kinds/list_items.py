"""Finding the one form that stands for all the items of a list, as the kernel puts them in."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.list_types import List, ListType
from offload_compiler.frontend.merge import common_types, first_conflict, is_same, lifted
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Composite,
    Form,
    Parameter,
    Struct,
    composites,
    describe,
    generalised,
    is_fixed,
    leaves,
    outline,
    rebuild,
)
from offload_compiler.ir.types import GLOBAL

_MOST_SAMPLES = 16
"""Beyond these, constants are no longer told apart."""

_CURE = "a list that changes holds items of one kind; put unlike things in a tuple or a dataclass"


def cannot_change() -> Refusal:
    return Refusal(
        "a kernel cannot change a list that is captured or passed to it, or may be such a one",
        "copy it with list() first",
    )


def new_type(frame: Frame, which: Hashable = "", declared: Form | None = None) -> ListType:
    """A loop's later translations get the same one, and so start from what the first found."""
    if (site := frame.occurrence(which, declared)) not in frame.list_types:
        frame.list_types[site] = ListType(frame.unit.list_changes, declared)
    return frame.list_types[site].root


@contextmanager
def merging_items(frame: Frame) -> Iterator[None]:
    """They merge by the user's rules, whichever function puts them in."""
    outer, frame.is_merging_items = frame.is_merging_items, True
    try:
        yield
    finally:
        frame.is_merging_items = outer


def _with_its_constants(item: AnyValue) -> AnyValue:
    """Generalised, but for the constants that may yet meet a narrower type."""
    if isinstance(item, Struct | Complex):
        holder: Composite = item
        return replace(holder, items=tuple(map(_with_its_constants, item.items)))
    if isinstance(item, List):
        items = (*leaves(item.generalised())[:2], *map(_with_its_constants, item.first_items))
        return replace(item, items=items)
    return item if isinstance(item, ir.Const) and item.type.weak else generalised(item)


def _sample(item: AnyValue) -> AnyValue:
    """It means the same in every function."""
    parts = (
        (leaf.argument or ir.Value(leaf.type)) if isinstance(leaf, Parameter) else leaf
        for leaf in leaves(item)
    )
    return rebuild(item, parts)


def _common_form(frame: Frame, samples: Sequence[AnyValue]) -> AnyValue:
    """Its fixed leaves are the same in all the items."""
    with merging_items(frame):
        items = [generalised(item) for item in lifted(frame, samples)]
    if (types := common_types(items)) is None:
        first, second = (describe(items[at]) for at in first_conflict(items))
        raise Refusal(f"cannot keep both {first} and {second} in this list", _CURE)
    parts = [
        first if is_fixed(first) and all(is_same(first, v) for v in rest) else ir.Value(type)
        for type, (first, *rest) in zip(types, zip(*map(leaves, items), strict=True), strict=True)
    ]
    if any(v.type.is_pointer and v.type is not GLOBAL and not is_fixed(v) for v in parts):
        raise Refusal(
            "a list that changes cannot hold shared arrays, or several captured ones",
            "keep a .copy() of each, or its index",
        )
    return rebuild(items[0], iter(parts))


def admit(frame: Frame, type: ListType, items: Sequence[AnyValue]) -> None:
    """Make the type's item able to stand for these too."""
    samples, count = type.root.samples, len(type.root.samples)
    for item in items:
        for part in composites(item):
            kind_of(part).check_item(part)
        as_general = _sample(generalised(item))
        is_special = len(samples) < _MOST_SAMPLES and outline(as_general) not in samples
        sample = _sample(_with_its_constants(item)) if is_special else as_general
        samples.setdefault(outline(sample), sample)
    if len(samples) > count:
        _settle(frame, type)


def _settle(frame: Frame, type: ListType) -> None:
    """Merging the samples may unite the type with another, if a list can hold its own kind."""
    samples: list[AnyValue] = []
    while len(samples) != len(type.root.samples):
        samples = list(type.root.samples.values())
        item = _common_form(frame, samples)
    if not samples:
        return
    type = type.root
    if type.item is None or outline(item) != outline(type.item):
        type.item = item
        type.has_changed()
    for part in composites(item):
        if isinstance(part, List):
            part.kind.root.is_an_item = True


def start_with(frame: Frame, type: ListType, items: Sequence[AnyValue]) -> None:
    if type.root.is_in_memory:
        admit(frame, type, items)
    else:
        type.root.first_items += items


def put_in_memory(frame: Frame, type: ListType) -> None:
    if not (type := type.root).is_in_memory:
        type.is_in_memory = True
        items, type.first_items = type.first_items, []
        admit(frame, type, items)


def let_change(frame: Frame, type: ListType, *, is_resized: bool) -> None:
    if type.root.is_captured:
        raise cannot_change()
    put_in_memory(frame, type)
    if not (type := type.root).is_changed or is_resized > type.is_resized:
        type.is_changed, type.is_resized = True, is_resized
        type.has_changed()


def unite(frame: Frame, types: Iterable[ListType]) -> None:
    """For lists that meet. They must have one declared form, or none."""
    oldest, *others = sorted({type.root for type in types}, key=lambda type: type.born)
    for other in others:
        if (other := other.root) is (oldest := oldest.root):
            continue
        other.give_way_to(oldest)
        oldest.is_captured |= other.is_captured
        oldest.is_an_item |= other.is_an_item
        if oldest.is_captured and oldest.is_changed:
            raise cannot_change()
        if other.is_in_memory:
            put_in_memory(frame, oldest)
        start_with(frame, oldest, [*other.first_items, *other.samples.values()])
        if other.is_changed:
            let_change(frame, oldest, is_resized=other.is_resized)
