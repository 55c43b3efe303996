"""What is known to be in memory, as a pass goes through a function in order."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.ir.types import CONSTANT, GLOBAL

_Key = ir.Value | int
_Space = tuple[ir.Type, int]


def _space_of(op: ir.Op) -> _Space:
    type = op.args[0].type
    return type, op.access.region if type is GLOBAL else 0


class Place(NamedTuple):
    """An element. Two with equal fields are the same one."""

    space: _Space
    element: ir.Type
    is_checked: bool
    """Or proven."""
    row: tuple[_Key, ...]
    """All of the address but its last index."""
    column: _Key | None

    @classmethod
    def of(cls, op: ir.Op, args: Sequence[ir.Value]) -> "Place":
        """`args` stand in for the operation's own."""
        rank = op.access.rank
        keys = [int(v.value) if isinstance(v, ir.Const) else v for v in args[: 2 + 3 * rank]]
        column = keys.pop(1 + rank) if rank else None
        is_checked = op.access.site is not None or len(op.access.proven) == rank
        return cls(_space_of(op), op.element, is_checked, tuple(keys), column)

    def may_overlap(self, other: "Place") -> bool:
        """Address spaces, regions, a block's fields and the constant columns of a row are apart."""
        if self.space != other.space:
            return False
        match self.row, other.row:
            case (base, int(offset)), (other_base, int(start)) if base is other_base:
                return bool(-self.element.size < offset - start < other.element.size)
        first, second, stride = self.column, other.column, self.row[-1]
        if not (isinstance(first, int) and isinstance(second, int) and isinstance(stride, int)):
            return True
        size = max(self.element.size, other.element.size)
        return (
            self.row != other.row or min(first, second) < 0 or abs((first - second) * stride) < size
        )


class Held:
    """Compared by identity, so that storing a value again is not taken for never having lost it."""

    def __init__(self, value: ir.Value) -> None:
        self.value = value


class Contents:
    def __init__(self, disjoint: Container[_Key] = ()) -> None:
        """`disjoint`: pointers to arrays that do not overlap each other."""
        self.known: dict[Place, Held] = {}
        self._disjoint = disjoint

    def store(self, place: Place, value: ir.Value) -> None:
        base = place.row[0]
        self._keep(lambda other: self._is_apart(other, base) or not other.may_overlap(place))
        self.known[place] = Held(value)

    def forget_what_changes(self, op: ir.Op) -> None:
        """Whatever its arguments are. An atomic may also be how a work-item waits for another."""
        if op.name == "store" or (op.name == "atomic" and op.access.hint):
            base, space = op.args[0], _space_of(op)
            self._keep(lambda place: place.space != space or self._is_apart(place, base))
        elif op.name == "allocate":
            return
        elif op.name in ir.CLOBBERS or (op.name == "load" and op.access.ordered):
            self._keep(lambda place: place.space[0] is CONSTANT)

    def _is_apart(self, place: Place, base: _Key) -> bool:
        own = place.row[0]
        return own is not base and own in self._disjoint and base in self._disjoint

    def merge_with(self, earlier: dict[Place, Held]) -> None:
        """Where paths meet: what was known before they parted, and has been ever since."""
        self._keep(lambda place: earlier.get(place) is self.known[place])

    def _keep(self, holds: Callable[[Place], bool]) -> None:
        self.known = {place: held for place, held in self.known.items() if holds(place)}
