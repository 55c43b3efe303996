"""Plain values that say which derivative of a kernel is wanted. They are parts of caches' keys."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

Zeros = Literal["strict", "nested", "probing", "lenient", "forward"]
"""What a backward sweep makes of a cotangent of zero at a root or a pole.

It may be a mask's, as in where(x > 0, sqrt(x), 0), or have been computed, as in sqrt(x) ** 2.

strict   gives nan. Any slope of zero further back outweighs that, since then the argument does not
         move, as a body's distance from itself does not. So a gradient with no nan is right.
         It gives up at one of the `HIGH_ROOTS`, for which that does not hold.
nested   is as strict, but only a constant's zero outweighs: sqrt(x ** 4) has a second derivative.
probing  starts from nan, which only masks clear, and refuses each such point that it reaches.
lenient  gives zero, which is right once a probing sweep has passed.
forward  is for a tangent that goes through a transposed rule. No slope of zero outweighs it.
"""
ZEROS: ContextVar[Zeros] = ContextVar("zeros", default="strict")

Write = tuple[str, int, int]
"""A file, a line and an array. Another translation of the kernel has the same ones."""
Hull = tuple[tuple[int, tuple[int, ...]], ...]
"""Leaves that are views of one array, each with the index there of its first element."""


class Watched(NamedTuple):
    """Memory in which work-items may store different values in one element."""

    leaf: int | None
    """None for shared memory."""
    size: int
    """How many of a leaf's bytes have one tag, or else how many tags a group has."""


class Setting(NamedTuple):
    """What is known of the launches."""

    overlaps: tuple[tuple[int, ...], ...] = ()
    """Groups of leaves that may share memory. One by itself shares it among its own elements."""
    is_apart: bool = True
    """Whether no written leaf is among those."""
    contended: tuple[Write, ...] = ()
    exposed: tuple[Write, ...] = ()
    """Those, and the writes of elements that another work-item may read meanwhile."""
    is_alone: bool = False
    """Whether there is one work-item."""
    is_serial: bool = False
    """Whether one work-item takes the turns of them all. It then gets the grid's extents."""
    has_long_windows: bool = True
    """Whether two indices of a window are never one, through counting from the end."""
    has_rings: bool = True
    """Whether the indices that wrap round an axis do so at the grid's extent."""
    watched: tuple[Watched, ...] = ()
    """An adjoint and a tangent kernel take a table of tags for each, after the shadows."""


class Part(NamedTuple):
    """One of the launches that make up an adjoint."""

    muted: tuple[int, ...] = ()
    """The inputs whose shadows are left to another."""
    is_last: bool = True
    """The others only read the outputs' shadows, and only add to the inputs'."""
    halo: tuple[int, ...] = ()
    """If it gathers: how many more work-items it has along each axis."""
    gathered: tuple[int, ...] = ()
    """The inputs of which another has made the updates at ids plus constants, but not the rest."""
    has_rings: bool = False
    """Whether the gathering wraps round an axis."""
    hulls: tuple[Hull, ...] = ()
    """It takes an array for each after the shadows, and updates that in place of its views'."""

    @classmethod
    def from_data(cls, data: Sequence[Any]) -> "Part":
        return cls(*map(_as_tuples, data))


def _as_tuples(data: Any) -> Any:
    return tuple(map(_as_tuples, data)) if isinstance(data, list | tuple) else data


class Derivation(NamedTuple):
    mode: Literal["primal", "extremes", "adjoint", "tangent"]
    setting: Setting
    shadowed: tuple[int, ...] = ()
    part: Part = Part()
    totalled: tuple[int, ...] = ()
    """The arrays that come with totals in place of their shadows."""
    zeros: Zeros = "strict"
