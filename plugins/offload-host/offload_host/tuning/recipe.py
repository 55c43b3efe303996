"""What follows a kernel's code in the cache: all that it takes to run it in other ways."""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

_END = struct.Struct("<II8s")  # the sizes of the recipe's two parts, and a mark
_MARK = b"schedule"


class Reach(NamedTuple):
    """The rows of an array that a work-item may touch, counted from its outermost id."""

    position: int
    rank: int
    itemsize: int
    is_written: bool
    axis: int = -1
    """Negative if it may touch any."""
    lowest: int = 0
    highest: int = 0
    provided: Sequence[tuple[int, int]] = ()
    """What some of the array's extents and strides must be, or else it was seen through a view."""
    own: Sequence[tuple[int, int]] = ()
    """If a work-item keeps to elements of its own: for each id, the axis that it indexes and the
    constant that is added to it."""


class Margin(NamedTuple):
    """Holds if every id along a launch's axis, plus `shift`, is an index into an extent."""

    axis: int
    shift: int
    extent: int
    """Its position among the arguments."""


class Safety(NamedTuple):
    """A launch cannot fail if its margins hold, and one of that shape and these words has not."""

    words: Sequence[int]
    margins: Sequence[Margin]


class Recipe(NamedTuple):
    size_words: Sequence[int]
    """The positions of the arrays' extents and strides among the arguments."""
    operations: int
    reaches: Sequence[Reach] | None
    safety: Safety | None
    family: str
    """Only kernels of one may be fused. Empty if this one is not to be."""
    pickled: bytes
    """The kernel's IR and its first schedule."""


def with_recipe(code: bytes, recipe: Recipe) -> bytes:
    facts = json.dumps(recipe[:-1]).encode()
    return code + facts + recipe.pickled + _END.pack(len(facts), len(recipe.pickled), _MARK)


def split_recipe(data: bytes) -> tuple[bytes, Recipe | None]:
    if not data.endswith(_MARK):
        return data, None
    end = len(data) - _END.size
    facts_size, pickled_size, _ = _END.unpack_from(data, end)
    middle = end - pickled_size
    size_words, operations, rows, told, family = json.loads(data[middle - facts_size : middle])
    reaches = rows and [Reach(*map(_frozen, row)) for row in rows]
    safety = told and Safety(told[0], [Margin(*row) for row in told[1]])
    recipe = Recipe(size_words, operations, reaches, safety, family, data[middle:end])
    return data[: middle - facts_size], recipe


def _frozen(item: Any) -> Any:
    return tuple(map(_frozen, item)) if isinstance(item, list) else item
