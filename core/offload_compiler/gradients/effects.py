"""What the tape must know of a launch. A *leaf* is the position of a scalar or an array."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Obstacle(NamedTuple):
    """A step that has no derivative."""

    filename: str
    line: int
    problem: str
    cure: str


class Window(NamedTuple):
    """An axis of an array on which every index is an integer scalar plus a constant."""

    axis: int
    leaf: int | None
    """Of the scalar. None if the indices are constants."""
    read: range
    written: range
    """The constants. A sum that is negative counts from the end."""


class Effects(NamedTuple):
    read: frozenset[int]
    written: frozenset[int]
    covered: frozenset[int]
    """Those that are never read, and of which every element is written."""
    activated: frozenset[int]
    """The written ones that hold active values afterwards."""
    needed: frozenset[int]
    """The arrays that the adjoint reads, as they were before the launch."""
    shadowed: tuple[int, ...]
    """Those that the adjoint takes a shadow for, and the tangent kernel a tangent."""
    tainted: Mapping[int, Obstacle]
    """The written ones whose cotangents cannot be pulled back."""
    tangent_tainted: Mapping[int, Obstacle]
    replays: bool
    """Whether another run from the same arguments gives the same, but for the order of sums."""
    windows: Mapping[int, Window]

    def as_data(self) -> list[Any]:
        """For JSON."""
        windows = [
            (leaf, w.axis, w.leaf, *((r.start, r.stop) for r in (w.read, w.written)))
            for leaf, w in self.windows.items()
        ]
        sets = (self.read, self.written, self.covered, self.activated, self.needed, self.shadowed)
        taints = [[*taint.items()] for taint in (self.tainted, self.tangent_tainted)]
        return [[*map(sorted, sets)], taints, self.replays, windows]

    @classmethod
    def from_data(cls, data: list[Any]) -> "Effects":
        (*sets, shadowed), taints, replays, rows = data
        read, written, covered, activated, needed = map(frozenset[int], sets)
        tainted, tangent = ({leaf: Obstacle(*why) for leaf, why in each} for each in taints)
        windows = {row[0]: Window(row[1], row[2], range(*row[3]), range(*row[4])) for row in rows}
        return cls(
            read,
            written,
            covered,
            activated,
            needed,
            (*shadowed,),
            tainted,
            tangent,
            replays,
            windows,
        )
