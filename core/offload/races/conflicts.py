"""Which two accesses may conflict, and whether two work-items can meet at them."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from offload.races import polynomials as poly
from offload.races.encoding import Family, System, WorkItem
from offload.races.evaluation import Launch
from offload.races.footprint import (
    ATOMIC,
    DATA,
    EXCLUSIVE,
    FIRST_ROUND,
    GROUP,
    LOCAL,
    PRODUCT,
    READ,
    SUM,
    UPDATE,
    WRITE,
    Access,
    Footprint,
    Interval,
    bit_of,
)
from offload.races.polynomials import ONE, Polynomial
from offload.races.solver import Formula, Solution, Solver, Undecided, all_of, any_of, below, zero

Pair = tuple[int, int]
"""The numbers of two accesses."""

_EFFORT_FOR_UPDATES, _EFFORT_FOR_A_RACE = 12_000, 2500
"""In constraints, each of which takes the solver some microseconds. A proof spares an update its
atomic, and a race only a search."""
_ALL_FOR_UPDATES, _ALL_FOR_RACES, _EFFORT_TO_ASK = 100_000, 10_000, 20
_MOST_DISTANCES = 4


class Visit(NamedTuple):
    """A work-item, in some round of the loops around an access."""

    ids: Sequence[int]
    rounds: Mapping[int, int]


def are_updates(footprint: Footprint, first: Access, second: Access) -> bool:
    """Then they must be atomic, if two work-items meet there."""
    kinds = {first.kind, second.kind}
    return kinds in ({UPDATE}, {UPDATE, ATOMIC}) or _is_absorbed(footprint, first, second)


def _is_absorbed(footprint: Footprint, first: Access, second: Access) -> bool:
    """`a[k] &= 0` becomes a store of 0, which gives the same before or after `a[k] &= v`."""
    store, update = (first, second) if first.kind == WRITE else (second, first)
    if store.kind != WRITE or update.absorbing is None:
        return False
    return footprint.terms[store.value or 0][:2] == ("const", update.absorbing)


def may_be_refused(footprint: Footprint, first: Access, second: Access) -> bool:
    """Whether they race if two work-items meet there, and no data decide if they do.

    A loop that needs a proof is refused for whatever the data might decide, too.
    """
    if EXCLUSIVE in (first.kind, second.kind):
        return True
    return are_unordered(footprint, first, second) and all(
        not footprint.varies[access.offset] & DATA and _may_be_certain(footprint, access.guard)
        for access in (first, second)
    )


def are_unordered(footprint: Footprint, first: Access, second: Access) -> bool:
    """Whether they race if two work-items meet there, unless they happen to store the same."""
    kinds = first.kind, second.kind
    do_not_commute = UPDATE in kinds and {first.operator, second.operator} == {SUM, PRODUCT}
    if WRITE not in kinds and kinds.count(READ) != 1 and not do_not_commute:
        return False
    if _is_absorbed(footprint, first, second):
        return False
    if (first.releases and second.acquires) or (second.releases and first.acquires):
        return False
    if kinds == (READ, ATOMIC) and second.operator != "add":  # a look before the atomic decides
        return False
    return not _store_the_same(footprint, first, second, DATA)


def _store_the_same(footprint: Footprint, first: Access, second: Access, agreed: int) -> bool:
    are_alike = first.kind == second.kind == WRITE and first.value == second.value
    return are_alike and not footprint.varies[first.value or 0] & ~agreed


def _may_be_certain(footprint: Footprint, term: int) -> bool:
    name, _, args = footprint.terms[term]
    if name == "both":
        return all(_may_be_certain(footprint, arg) for arg in args)
    if name == "not" and footprint.terms[args[0]].name in ("both", "either"):
        join = any if footprint.terms[args[0]].name == "both" else all
        return join(not footprint.varies[arg] & DATA for arg in footprint.terms[args[0]].args)
    return name in ("either", "reached", "select") or not footprint.varies[term] & DATA


def _decide_a_launch(footprint: Footprint, first: Access, second: Access) -> bool:
    return are_updates(footprint, first, second) or may_be_refused(footprint, first, second)


def pairs_of(
    footprint: Footprint,
    first: int,
    second: int,
    *,
    is_regular: bool,
    matter: Callable[[Footprint, Access, Access], bool] = _decide_a_launch,
) -> Iterator[Pair]:
    """Those that matter, for two arrays. `is_regular`: they are one, and its elements are apart."""
    numbers = [
        [n for n, access in enumerate(footprint.accesses) if access.array == array]
        for array in (first, second)
    ]
    is_one = first == second
    for pair in itertools.product(*numbers):
        a, b = (footprint.accesses[number] for number in sorted(pair))
        if (is_one and pair[0] > pair[1]) or (is_regular and a.owner == b.owner is not None):
            continue
        if matter(footprint, a, b):
            yield min(pair), max(pair)


class Meetings:
    """In a family of launches, or in one."""

    def __init__(
        self,
        footprint: Footprint,
        launches: Family | Launch,
        strides: Mapping[int, Sequence[int]] | None = None,
    ) -> None:
        """`strides`: for a family, the words that hold each array's."""
        self._footprint, self._launches, self._strides = footprint, launches, strides or {}
        self.renew_effort()
        self._solutions: dict[str, Solution | None] = {}
        self._rank = len(launches.grid.shape) if isinstance(launches, Launch) else launches.rank
        self._has_barriers = any(i.barrier for a in footprint.accesses for i in a.intervals)

    def renew_effort(self) -> None:
        self._efforts = {True: _ALL_FOR_UPDATES, False: _ALL_FOR_RACES}

    @property
    def effort_spent(self) -> int:
        return _ALL_FOR_UPDATES + _ALL_FOR_RACES - sum(self._efforts.values())

    def find(self, pair: Pair) -> Iterator[tuple[Visit, Visit] | None]:
        """Candidates, or None where there may be one. Nothing at all is a proof."""
        first, second = (self._footprint.accesses[number] for number in pair)
        cases: list[tuple[Interval, Interval] | None] = [None] * (first.array >= 0)
        is_alike_in_group = _store_the_same(self._footprint, first, second, DATA | GROUP)
        if (self._has_barriers or first.array < 0) and not is_alike_in_group:
            both = itertools.product(first.intervals, second.intervals)
            cases += [(a, b) for a, b in both if a.barrier == b.barrier]
        for intervals in cases:
            try:
                if visits := self._solve(first, second, intervals):
                    yield visits
            except (Undecided, RecursionError):
                yield None

    def _solve(
        self, first: Access, second: Access, intervals: tuple[Interval, Interval] | None
    ) -> tuple[Visit, Visit] | None:
        """With `intervals` they are of one group, between the same two barriers."""
        is_vital = are_updates(self._footprint, first, second)
        self._efforts[is_vital] -= _EFFORT_TO_ASK
        if self._efforts[is_vital] <= 0:
            raise Undecided
        lags = [{lag[0]: lag[1] for lag in interval.lags} for interval in intervals or ()]
        agreed = DATA | (GROUP if intervals else 0)
        for loop in lags[0].keys() & lags[1].keys() if intervals else ():
            agreed |= bit_of(loop) * (lags[0][loop] == lags[1][loop])
        system = System(self._footprint, self._launches, agreed)
        items, accesses = (WorkItem(system, 1), WorkItem(system, 2)), (first, second)
        overlap = self._overlap(system, items, first, second)
        if not overlap.parts and overlap.kind == "any":
            return None
        formulas = [overlap, self._differ(items, first is second, intervals)]
        formulas += _in_step(items, lags) if intervals else ()
        formulas += [item.within_bounds(a.offset) for item, a in zip(items, accesses, strict=True)]
        formulas += system.facts
        count = len(system.facts)
        formulas += [item.truth(a.guard) for item, a in zip(items, accesses, strict=True)]
        ids = [[item.global_id(axis) for axis in range(self._rank)] for item in items]
        rounds = [
            {n: item.round(n) for n in a.loops} for item, a in zip(items, accesses, strict=True)
        ]
        formulas += system.facts[count:]
        if (values := self._solution(system, formulas, is_vital)) is None:
            return None
        one, other = (
            Visit(
                [poly.value_of(p, values) for p in own_ids],
                {loop: poly.value_of(p, values) for loop, p in own_rounds.items()},
            )
            for own_ids, own_rounds in zip(ids, rounds, strict=True)
        )
        return one, other

    def _solution(self, system: System, formulas: list[Formula], is_vital: bool) -> Solution | None:
        """Many pairs ask the same: a load and a store of one element, or a number's two parts."""
        key = repr((formulas, system.variables.sides))
        if key not in self._solutions:
            most = _EFFORT_FOR_UPDATES if is_vital else _EFFORT_FOR_A_RACE
            solver = Solver(system.variables, effort := min(self._efforts[is_vital], most))
            try:
                self._solutions[key] = solver.solve(formulas)
            finally:
                self._efforts[is_vital] -= effort - solver.effort
        return self._solutions[key]

    def _differ(self, items: Sequence[WorkItem], is_symmetric: bool, intervals: object) -> Formula:
        ways = []
        for axis in range(self._rank):
            if intervals or self._has_barriers:
                name, varies = ("local_id", LOCAL) if intervals else ("group_id", GROUP)
                a, b = (item.position(name, axis, varies) for item in items)
            else:
                a, b = (item.global_id(axis) for item in items)
            ways += [below(a, b)] if is_symmetric and not intervals else [below(a, b), below(b, a)]
        return any_of(*ways)

    def _overlap(
        self, system: System, items: Sequence[WorkItem], first: Access, second: Access
    ) -> Formula:
        one, other = items[0].value(first.offset), items[1].value(second.offset)
        if isinstance(launch := self._launches, Launch) and first.array >= 0:
            one = poly.plus(one, launch.words[first.array] - launch.words[second.array])
        equations = []
        for stride in self._separable(system, first.array, one, other):
            (index, one), (same, other) = poly.divided(one, stride), poly.divided(other, stride)
            equations.append(zero(poly.minus(index, same)))
        return all_of(*equations, _between(poly.minus(one, other), -first.size, second.size))

    def _separable(
        self, system: System, array: int, one: Polynomial, other: Polynomial
    ) -> list[poly.Monomial]:
        """The strides whose indices must be equal for two offsets to be, as elements are apart."""
        if not (words := self._strides.get(array)):
            return []
        strides = [next(iter(system.word(word))) for word in words]
        used = [{variable for monomial in p for variable in monomial} for p in (one, other)]
        first, second = ([stride for stride in strides if stride[0] in each] for each in used)
        hidden = (system.terms[v] for v in used[0] | used[1] if v in system.terms)
        aliases = self._launches.aliases if isinstance(self._launches, Family) else {}
        mask = sum(1 << w for w in {*words, *(w for w in aliases if aliases[w] in words)})
        is_plain = not any(self._footprint.words[term] & mask for term in hidden)
        return first if first == second and is_plain else []


def _in_step(items: Sequence[WorkItem], lags: Sequence[Mapping[int, int]]) -> Iterator[Formula]:
    for item, own in zip(items, lags, strict=True):
        for loop, lag in own.items():
            rounds = item.round(loop)
            yield zero(rounds) if lag == FIRST_ROUND else below(poly.constant(lag - 1), rounds)
    for loop in lags[0].keys() & lags[1].keys():
        if FIRST_ROUND not in (lags[0][loop], lags[1][loop]):
            ahead = poly.minus(items[0].round(loop), items[1].round(loop))
            yield zero(poly.minus(ahead, lags[0][loop] - lags[1][loop]))


def _between(distance: Polynomial, low: int, high: int) -> Formula:
    """Strictly. As equations where it can be, since they tell the solver more."""
    step = math.gcd(*(c for monomial, c in distance.items() if monomial))
    possible = (
        range(low + 1 + (distance.get(ONE, 0) - low - 1) % step, high, step) if step else None
    )
    if possible is None or len(possible) > _MOST_DISTANCES:
        return all_of(below(poly.constant(low), distance), below(distance, poly.constant(high)))
    return any_of(*(zero(poly.minus(distance, each)) for each in possible))
