"""Value numbering: which values are computed alike, even if no pass has merged them."""

from collections import Counter
from collections.abc import Hashable

from offload_compiler import ir


class Numbering:
    """It is shown the operations in their order."""

    def __init__(self, *, arrays_are_apart: bool) -> None:
        """With `arrays_are_apart`, a store leaves the loads from other arrays as they were."""
        self._arrays_are_apart = arrays_are_apart
        self._numbers: dict[ir.Value, ir.Value] = {}
        self._known: dict[Hashable, ir.Value] = {}
        self._writes: Counter[ir.Value | None] = Counter()

    def __call__(self, value: ir.Value) -> Hashable:
        return value.value if isinstance(value, ir.Const) else self._numbers.get(value, value)

    def place(self, op: ir.Op) -> Hashable:
        return op.access.element, *map(self, op.args[: 2 + 3 * op.access.rank])

    def visit(self, op: ir.Op) -> None:
        if op.name in ir.PURE:
            detail: Hashable = op.info
        elif op.name in ("load", "locate"):
            detail = op.name == "load" and (self._writes[None], self._writes[op.args[0]])
        else:
            self.note_write(op)
            return
        key = (op.name, op.result.type, detail, *map(self, op.args))
        self._numbers[op.result] = self._known.setdefault(key, op.result)

    def note_write(self, op: ir.Op) -> None:
        if op.name in ir.ACCESSES and op.name in ir.WRITES:
            self._writes[op.args[0] if self._arrays_are_apart else None] += 1
        elif is_synchronising(op):
            self._writes[None] += 1


def is_synchronising(op: ir.Op) -> bool:
    """After it, a work-item is meant to see what others have written."""
    return op.name == "fence" or op.name in ir.COLLECTIVES
