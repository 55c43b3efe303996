"""How a jagged array lies in flat ones. An adapter makes these; a kernel sees lists and records.

A layout is a row of items. A plain array is one too, of its numbers or its rows.
"""

from typing import Any, NamedTuple


class Whole(NamedTuple):
    """The argument: a list of all of a layout's items."""

    content: Any


class Lists(NamedTuple):
    """Item k is `content[starts[k] : stops[k]]`."""

    starts: Any
    stops: Any
    content: Any


class ListsWithin(Lists):
    """Even the empty ones lie within the content, which is quicker to check."""

    __slots__ = ()


class EqualLists(NamedTuple):
    """Item k is `content[k * size : (k + 1) * size]`."""

    length: int
    size: int
    content: Any


class Records(NamedTuple):
    """Item k has item k of each of the contents as a field."""

    length: int
    names: tuple[str, ...]
    contents: tuple[Any, ...]


class Indexed(NamedTuple):
    """Item k is `content[indices[k]]`."""

    indices: Any
    content: Any


class IndexedOrNone(NamedTuple):
    """The same, but None where the index is negative."""

    indices: Any
    content: Any


class Masked(NamedTuple):
    """Item k is `content[k]` where the mask's bit k is `valid_when`, and None elsewhere."""

    length: int
    mask: Any
    valid_when: bool
    order: str
    """`bytes` for a byte each, or `little` or `big` for the order of the bits in one."""
    content: Any


class Opaque(NamedTuple):
    """Items that a kernel cannot read. Only trying to is an error."""

    length: int
    what: str
