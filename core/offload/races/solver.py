"""Whether integer constraints have a solution. "No" is a proof, and a solution only a candidate.

Equations are solved for one variable after another, and inequalities by Fourier and Motzkin's
elimination, with branching on fractions. A disjunction is split only when a solution breaks it.
A product counts as a variable, but `n * x + y = 0` is split into `x = 0` and `|y| >= |n|`, which is
what tells `a[i * n + j]` apart.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from offload.races import polynomials as poly
from offload.races.polynomials import ONE, Monomial, Polynomial

T = TypeVar("T")

_DEEPEST_BRANCH = 8

Solution = dict[int, int]


class Formula(NamedTuple):
    kind: str
    """"zero" or "nonnegative", of a polynomial; "all" or "any", of formulas."""
    parts: Any


TRUE, FALSE = Formula("all", ()), Formula("any", ())


class Undecided(Exception):
    """It would take too long."""


def zero(p: Polynomial) -> Formula:
    return Formula("zero", p) if poly.as_constant(p) is None else FALSE if p else TRUE


def nonnegative(p: Polynomial) -> Formula:
    number = poly.as_constant(p)
    return Formula("nonnegative", p) if number is None else TRUE if number >= 0 else FALSE


def below(lesser: Polynomial, greater: Polynomial) -> Formula:
    return nonnegative(poly.minus(poly.minus(greater, lesser), 1))


def all_of(*parts: Formula) -> Formula:
    return _joined("all", parts, FALSE)


def any_of(*parts: Formula) -> Formula:
    return _joined("any", parts, TRUE)


def _joined(kind: str, parts: Iterable[Formula], decisive: Formula) -> Formula:
    flat = [p for part in parts for p in (part.parts if part.kind == kind else (part,))]
    return decisive if decisive in flat else flat[0] if len(flat) == 1 else Formula(kind, (*flat,))


def _holds(formula: Formula, values: Solution) -> bool:
    kind, parts = formula
    if kind in ("all", "any"):
        return (all if kind == "all" else any)(_holds(part, values) for part in parts)
    value = poly.value_of(parts, values)
    return value == 0 if kind == "zero" else value >= 0


class Variables:
    """Each belongs to one of two work-items, 1 and 2, or to both, 0."""

    def __init__(self) -> None:
        self.sides: list[int] = []
        self.nonnegative: set[int] = set()

    def new(self, side: int) -> int:
        self.sides.append(side)
        return len(self.sides) - 1


class Solver:
    def __init__(self, variables: Variables, effort: int) -> None:
        self._variables = variables
        self.effort = effort
        """How many more constraints it may handle."""

    def solve(self, formulas: Sequence[Formula]) -> Solution | None:
        """Earlier disjunctions are split first."""
        by_kind: dict[str, list[Any]] = {"zero": [], "nonnegative": [], "any": []}
        whole = all_of(*formulas)
        for kind, parts in whole.parts if whole.kind == "all" else (whole,):
            by_kind[kind].append(parts)
        if () in by_kind["any"]:
            return None
        values = self._conjunction(by_kind["zero"], by_kind["nonnegative"])
        if values is None:
            return None
        for parts in by_kind["any"]:
            if not any(_holds(part, values) for part in parts):
                flat = whole.parts if whole.kind == "all" else ()
                rest = [formula for formula in flat if formula.parts is not parts]
                return _first(self.solve([part, *rest]) for part in parts)
        return values

    def _spend(self, effort: int) -> None:
        self.effort -= effort
        if self.effort < 0:
            raise Undecided

    def _conjunction(self, zeros: list[Polynomial], bounds: list[Polynomial]) -> Solution | None:
        solved: list[tuple[int, Polynomial]] = []
        values = self._eliminate(zeros, bounds, solved)
        for variable, value in reversed(solved if values is not None else ()):
            assert values is not None
            values[variable] = poly.value_of(value, values)
        return values

    def _eliminate(
        self, zeros: list[Polynomial], bounds: list[Polynomial], solved: list[Any]
    ) -> Solution | None:
        while zeros:
            equation, *zeros = sorted(zeros, key=self._difficulty)
            if not (content := _content(equation)) or equation.get(ONE, 0) % content:
                if equation:
                    return None
                continue
            equation = {monomial: c // content for monomial, c in equation.items()}
            if self._difficulty(equation) == 2 and (factor := self._common_factor(equation)):
                return _first(
                    self._conjunction([*zeros, *equal], [*bounds, *more])
                    for equal, more in self._cases(equation, factor)
                )
            if (step := self._isolate(equation)) is None:
                bounds = [*bounds, equation, poly.scaled(equation, -1)]
                continue
            solved.append(step)
            self._spend((len(zeros) + len(bounds)) // 4)
            zeros = [poly.substituted(p, *step) for p in (equation, *zeros)]
            bounds = [poly.substituted(p, *step) for p in bounds]
        known = self._variables.nonnegative
        products = {m for p in bounds for m in p if len(m) > 1 and known.issuperset(m)}
        found = self._inequalities([*bounds, *({m: 1} for m in products)], _DEEPEST_BRANCH)
        return None if found is None else {m[0]: n for m, n in found.items() if len(m) == 1}

    def _difficulty(self, equation: Polynomial) -> int:
        """0 if it is linear, 1 if its products are of one work-item, and else 2."""
        sides = self._variables.sides
        if not (products := [monomial for monomial in equation if len(monomial) > 1]):
            return 0
        return 1 + ({1, 2} <= {sides[variable] for product in products for variable in product})

    def _isolate(self, equation: Polynomial) -> tuple[int, Polynomial] | None:
        """A variable and its value. With no coefficient of 1, a step of Euclid's algorithm."""
        in_products = {v for monomial in equation if len(monomial) > 1 for v in monomial}
        sides = self._variables.sides
        alone = [m for m in equation if len(m) == 1 and m[0] not in in_products]
        if not alone:
            return None
        chosen = min(alone, key=lambda m: (abs(equation[m]), not sides[m[0]], -m[0]))
        rest, pivot = {m: c for m, c in equation.items() if m != chosen}, equation[chosen]
        if abs(pivot) == 1:
            return chosen[0], poly.scaled(rest, -pivot)
        if in_products:
            return None
        fresh: Polynomial = {(self._variables.new(sides[chosen[0]]),): 1}
        return chosen[0], poly.minus(fresh, {m: c // pivot for m, c in rest.items() if c // pivot})

    def _common_factor(self, equation: Polynomial) -> Monomial:
        """Of the most products, among what is the same for both work-items."""
        sides = self._variables.sides
        varying = [m for m in equation if any(sides[variable] for variable in m)]
        counts = Counter(v for monomial in varying for v in set(monomial) if not sides[v])
        if not counts:
            return ONE
        ((commonest, _),) = counts.most_common(1)
        having = [monomial for monomial in varying if commonest in monomial]
        return tuple(sorted(v for v in counts if all(v in monomial for monomial in having)))

    def _cases(
        self, equation: Polynomial, factor: Monomial
    ) -> Iterator[tuple[list[Polynomial], list[Polynomial]]]:
        quotient, rest = poly.divided(equation, factor)
        content = math.gcd(*quotient.values())
        quotient = {monomial: c // content for monomial, c in quotient.items()}
        yield [quotient, rest], []
        signs = (1,) if self._variables.nonnegative.issuperset(factor) else (1, -1)
        for sign, direction in itertools.product(signs, (1, -1)):
            size = {factor: sign * content}
            beyond = poly.minus(poly.scaled(rest, -sign * direction), size)
            yield [], [size, poly.minus(poly.scaled(quotient, direction), 1), beyond]

    def _inequalities(self, bounds: list[Polynomial], depth: int) -> dict[Monomial, int] | None:
        if depth < 0:
            raise Undecided
        if (stages := _project(bounds, self._spend)) is None:
            return None
        values: dict[Monomial, int] = {ONE: 1}
        for unknown, rows in reversed(stages):
            lows, highs = list[tuple[int, int]](), list[tuple[int, int]]()
            for row in rows:
                rest = sum(c * values.get(m, 0) for m, c in row.items() if m != unknown)
                (lows if row[unknown] > 0 else highs).append((-rest, row[unknown]))
            low = max((-(-n // d) for n, d in lows), default=None)
            high = min((n // d for n, d in highs), default=None)
            if low is not None and high is not None and low > high:
                return self._branch(bounds, rows, unknown, values, depth)
            nearest = 0 if low is None else max(low, 0)
            values[unknown] = nearest if high is None else min(nearest, high)
        return values

    def _branch(
        self,
        bounds: list[Polynomial],
        rows: list[Polynomial],
        unknown: Monomial,
        values: dict[Monomial, int],
        depth: int,
    ) -> dict[Monomial, int] | None:
        """No integer lies between its bounds, so it is below that gap or above."""
        above = max(
            -(sum(c * values.get(m, 0) for m, c in row.items()) // row[unknown])
            for row in rows
            if row[unknown] > 0
        )
        halves = poly.minus({unknown: 1}, above), poly.plus({unknown: -1}, above - 1)
        return _first(self._inequalities([*bounds, half], depth - 1) for half in halves)


def _first(attempts: Iterable[T | None]) -> T | None:
    return next((found for found in attempts if found is not None), None)


def _content(p: Polynomial) -> int:
    return math.gcd(*(c for monomial, c in p.items() if monomial))


def _project(
    bounds: list[Polynomial], spend: Callable[[int], None]
) -> list[tuple[Monomial, list[Polynomial]]] | None:
    """Each unknown as it is eliminated, with the bounds that it then has. None if they clash."""
    tightest: dict[frozenset[tuple[Monomial, int]], Polynomial] = {}
    stages: list[tuple[Monomial, list[Polynomial]]] = []
    while True:
        for row in bounds:
            if not (content := _content(row)):
                if row.get(ONE, 0) < 0:
                    return None
                continue
            if content > 1:
                row = {m: c // content for m, c in row.items() if c // content}
            key = frozenset(item for item in row.items() if item[0])
            if key not in tightest or row.get(ONE, 0) < tightest[key].get(ONE, 0):
                tightest[key] = row
        if not tightest:
            return stages
        spend(len(bounds) + len(tightest) // 4)
        unknown = _cheapest(tightest.values())
        rows = [tightest.pop(key) for key, row in list(tightest.items()) if unknown in row]
        stages.append((unknown, rows))
        bounds = [
            poly.plus(poly.scaled(low, -high[unknown]), high, low[unknown])
            for low in rows
            if low[unknown] > 0
            for high in rows
            if high[unknown] < 0
        ]


def _cheapest(rows: Iterable[Polynomial]) -> Monomial:
    """The unknown whose elimination is exact, if there is one, and makes the fewest new bounds."""
    tallies: dict[Monomial, list[int]] = {}
    for row in rows:
        for monomial, coefficient in row.items():
            if monomial:
                tally = tallies.setdefault(monomial, [0, 0, 0, 0])
                tally[coefficient < 0] += 1
                tally[2 + (coefficient < 0)] |= abs(coefficient) > 1

    def cost(monomial: Monomial) -> tuple[int, int]:
        lows, highs, *are_steep = tallies[monomial]
        return all(are_steep), lows * highs - lows - highs

    return min(tallies, key=cost)
