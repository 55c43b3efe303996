"""Turns blocks that any Leave may end into SPIR-V's selections, loops and breaks.

A Leave is free where falling off the end of a branch gets there. Otherwise it is a break: from a
loop, or from a switch with one case that is put around its block for the purpose.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload.backend.lowered import Block, Instruction, Leave, Loop, Operand, Statement

_DEEPEST = 48
"""Of selections that hold all the rest of a block."""


class Give(NamedTuple):
    """Sets a block's results."""

    label: int
    values: Sequence[Operand]


class Enter(NamedTuple):
    block: Block


class Take(NamedTuple):
    """Reads them, at its end."""

    block: Block


class Break(NamedTuple):
    label: int


class Return(NamedTuple):
    values: Sequence[Operand]


class If(NamedTuple):
    condition: Operand
    then: list["Node"]
    otherwise: list["Node"]


class Breakable(NamedTuple):
    reaches: frozenset[int]
    """The blocks whose ends a break from it leads to."""
    body: list["Node"]
    loop: Loop | None = None


Node = Instruction | Give | Enter | Take | Break | Return | If | Breakable


def _leaves(statements: Sequence[Statement]) -> Iterator[Leave]:
    for statement in statements:
        if isinstance(statement, Leave):
            yield statement
        elif not isinstance(statement, Instruction):
            yield from _leaves(statement.body)


def structured(body: Block) -> list[Node]:
    return _Structurer(body).nodes(body.body, frozenset(), 0)


class _Structurer:
    def __init__(self, body: Block) -> None:
        self._function = body.label
        self._counts = Counter(leave.label for leave in _leaves(body.body))
        self._loops: list[frozenset[int]] = []
        self._broken: set[int] = set()

    def nodes(
        self, statements: Sequence[Statement], tail: frozenset[int], depth: int
    ) -> list[Node]:
        """`tail`: the blocks whose ends are reached by falling off these statements."""
        found: list[Node] = []
        pending = list(statements[::-1])
        while pending:
            statement = pending.pop()
            if isinstance(statement, Instruction):
                found.append(statement)
            elif isinstance(statement, Loop):
                self._loops.append(tail)
                body = self.nodes(statement.body, frozenset(), depth + 1)
                found.append(Breakable(self._loops.pop(), body, statement))
            elif isinstance(statement, Leave):
                if statement.when is None:
                    found += self._leave(statement, tail)
                elif statement.label in tail and depth < _DEEPEST:
                    rest = self.nodes(pending[::-1], tail, depth + 1)
                    return [*found, If(statement.when, self._leave(statement, tail), rest)]
                else:
                    found.append(If(statement.when, self._leave(statement, frozenset()), []))
            elif (at := self._only_leave(statement)) is not None:
                leave, rest_inside = statement.body[at], statement.body[at + 1 :]
                assert isinstance(leave, Leave)
                assert leave.when is not None
                found += [Enter(statement), *self.nodes(statement.body[:at], frozenset(), depth)]
                arrival: list[Node] = [Give(leave.label, leave.values), Take(statement)]
                if depth < _DEEPEST and any(each.label in tail for each in _leaves(rest_inside)):
                    rest = [*arrival, *self.nodes(pending[::-1], tail, depth + 1)]
                    return [*found, If(leave.when, rest, self.nodes(rest_inside, tail, depth + 1))]
                found.append(If(leave.when, [], self.nodes(rest_inside, frozenset(), depth + 1)))
                found += arrival
            else:
                found += [Enter(statement), *self._block(statement, depth), Take(statement)]
        return found

    def _only_leave(self, block: Block) -> int | None:
        """Where it is, if the block has just one, with a condition and at its own level."""
        for at, statement in enumerate(block.body if self._counts[block.label] == 1 else ()):
            if isinstance(statement, Leave) and statement.label == block.label:
                return None if statement.when is None else at
        return None

    def _block(self, block: Block, depth: int) -> list[Node]:
        own = frozenset({block.label})
        body = self.nodes(block.body, own, depth)
        return [Breakable(own, body)] if block.label in self._broken else body

    def _leave(self, leave: Leave, tail: frozenset[int]) -> list[Node]:
        if leave.label == self._function:
            return [Return(leave.values)]
        if leave.label in tail:
            return [Give(leave.label, leave.values)]
        if not any(leave.label in reaches for reaches in self._loops):
            self._broken.add(leave.label)
        return [Give(leave.label, leave.values), Break(leave.label)]
