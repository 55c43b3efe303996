"""Makes the terms of a footprint: each once, and only those that an access needs."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from offload.races.footprint import OPAQUE, Loop, Term, sources_of

_DEEPEST, _DEEPEST_FLOAT, _MOST_INGREDIENTS = 100, 8, 48


class Terms:
    def __init__(self) -> None:
        self.table: list[Term] = []
        self._numbers: dict[Hashable, int] = {}
        self._depths: list[int] = []
        self._float_depths: list[int] = []
        self._has_data: list[bool] = []
        self._serials = itertools.count()
        self.false, self.true = self.constant(0), self.constant(1)

    def constant(self, value: float) -> int:
        return self.make("const", info=value if isinstance(value, float) else int(value))

    def value_of(self, term: int) -> Any:
        """None unless it is a constant."""
        return self.table[term].info if self.table[term].name == "const" else None

    def has_data(self, term: int) -> bool:
        return self._has_data[term]

    def make(self, name: str, *args: int, info: Any = None) -> int:
        key = (name, repr(info), *args)
        if (found := self._numbers.get(key)) is not None:
            return found
        depth = 1 + max((self._depths[arg] for arg in args), default=0)
        floats = (name == "float") + max((self._float_depths[arg] for arg in args), default=0)
        has_data = name in OPAQUE or any(self._has_data[arg] for arg in args)
        if depth > _DEEPEST:
            return self.unknown()
        if floats > _DEEPEST_FLOAT or (name == "float" and has_data):
            return self.mix(args)
        self._numbers[key] = len(self.table)
        self.table.append(Term(name, info, args))
        self._depths.append(depth)
        self._float_depths.append(0 if name in OPAQUE else floats)
        self._has_data.append(has_data)
        return len(self.table) - 1

    def unknown(self) -> int:
        return self.make("unknown", info=next(self._serials))

    def mix(self, args: Iterable[int]) -> int:
        parts: set[int] = set()
        for arg in args:
            name, _, inner = self.table[arg]
            parts.update(inner if name == "mix" else () if name == "const" else (arg,))
        if len(parts) > _MOST_INGREDIENTS:
            parts = {self.unknown()}
        return self.make("mix", *sorted(parts), info=next(self._serials))

    def of_group(self, term: int) -> int:
        return self.make("group", term, info=next(self._serials))

    def add(self, first: int, second: int) -> int:
        if self.false in (first, second):
            return first if second == self.false else second
        name, _, args = self.table[first]
        if name == "add" and None not in (ends := [self.value_of(t) for t in (args[1], second)]):
            return self.add(args[0], self.constant((sum(ends) + (1 << 63)) % (1 << 64) - (1 << 63)))
        return self.make("add", first, second)

    def multiply(self, first: int, second: int) -> int:
        return first if second == self.true else self.make("mul", first, second)

    def negation(self, term: int) -> int:
        if term in (self.true, self.false):
            return self.true if term == self.false else self.false
        name, _, args = self.table[term]
        return args[0] if name == "not" else self.make("not", term)

    def both(self, first: int, second: int) -> int:
        return self._logic("both", self.true, self.false, first, second)

    def either(self, first: int, second: int) -> int:
        return self._logic("either", self.false, self.true, first, second)

    def _logic(self, name: str, neutral: int, decisive: int, first: int, second: int) -> int:
        if decisive in (first, second):
            return decisive
        if neutral in (first, second) or first == second:
            return first if second == neutral else second
        return self.make(name, first, second)

    def select(self, condition: int, first: int, second: int) -> int:
        if first == second or condition in (self.true, self.false):
            return second if condition == self.false else first
        return self.make("select", condition, first, second)

    def kept(
        self, roots: Iterable[int], loops: Sequence[Loop]
    ) -> tuple[list[Term], list[Loop], Callable[[int], int]]:
        """What these need, and the new number of each term."""
        pending = list(needed := {self.false, *roots})
        for term in pending:
            pending += (new := set(sources_of(self.table[term], loops)) - needed)
            needed |= new
        numbers = {term: number for number, term in enumerate(sorted(needed))}

        def renumber(term: int) -> int:
            return numbers.get(term, 0)

        terms = [self.table[n]._replace(args=[*map(renumber, self.table[n].args)]) for n in numbers]
        loops = [
            Loop(
                renumber(loop.goes_on),
                loop.is_convex,
                None if loop.rounds is None else renumber(loop.rounds),
                [[*map(renumber, pair)] for pair in loop.carried],
            )
            for loop in loops
        ]
        return terms, loops, renumber
