"""Two work-items that surely race, whatever the arrays hold. Nothing is refused without them."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.races.conflicts import Pair, Visit
from offload.races.evaluation import Launch, Points
from offload.races.footprint import DATA, GROUP, READ, WRITE, Access, Footprint, bit_of, sources_of

_MOST_SAMPLES, _MOST_WORK_ITEMS, _MOST_ROUNDS = 16384, 2048, 32
_MOST_COMPARED = 12
_SCATTER = 0x1E3779B97F4A7C15


class Witness(NamedTuple):
    pair: Pair
    ids: Sequence[tuple[int, ...]]
    addresses: Sequence[int]


class _Untraceable(Exception):
    """There is no telling what a value is made of."""


def confirm(launch: Launch, pair: Pair, visits: Sequence[Visit]) -> Witness | None:
    numbers = [n for visit in visits for n in (*visit.ids, *visit.rounds.values())]
    if not all(0 <= number < 1 << 62 for number in numbers):
        return None
    first, second = (
        Points(launch, [np.array([n]) for n in ids], {n: np.array([r]) for n, r in rounds.items()})
        for ids, rounds in visits
    )
    return _among(launch, pair, first, second)


class _Table(NamedTuple):
    """Of an access, by the sampled points at which it happens."""

    keys: Any
    """Sorted. They are equal where two points may conflict."""
    places: Any


class Search:
    """Among the first and the last work-items and the first rounds; in a small launch, all."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._accesses = launch, launch.footprint.accesses
        self._ids = _sample_of_ids(launch)
        self._samples: dict[Hashable, Points] = {}
        self._tables: dict[Hashable, _Table] = {}

    def find(self, pair: Pair) -> Witness | None:
        first, second = (self._accesses[number] for number in pair)
        unit = max(first.size, second.size)
        for is_by_interval in (False, True) if self._launch.grid.group else (False,):
            if first.array < 0 and not is_by_interval:
                continue
            ours, theirs = (self._table(number, unit, is_by_interval) for number in pair)
            starts, ends = (theirs.keys.searchsorted(ours.keys, side) for side in ("left", "right"))
            met = np.flatnonzero(starts < ends)
            here = ours.places[np.concatenate([met, met])]
            there = theirs.places[np.concatenate([starts[met], ends[met] - 1])]
            one, other = _some(self._sample(first), here), _some(self._sample(second), there)
            differ = np.flatnonzero(np.not_equal(one.ids, other.ids).any(axis=0))
            if differ.size and (
                witness := _among(self._launch, pair, _some(one, differ), _some(other, differ))
            ):
                return witness
        return None

    def _sample(self, access: Access) -> Points:
        if (loops := tuple(access.loops)) not in self._samples:
            depth, count = len(loops), self._ids.shape[1]
            each = min(int((_MOST_SAMPLES / count) ** (1 / max(depth, 1))), _MOST_ROUNDS)
            places = np.indices((count, *[each] * depth)).reshape(1 + depth, -1)
            rounds = dict(zip(loops, places[1:], strict=True))
            self._samples[loops] = Points(self._launch, self._ids[:, places[0]], rounds)
        return self._samples[loops]

    def _table(self, number: int, unit: int, is_by_interval: bool) -> _Table:
        if (number, unit, is_by_interval) not in self._tables:
            points = self._sample(access := self._accesses[number])
            address, is_there = _address(points, access)
            keys = address // unit
            for part in (*_group_of(points), points[access.stamp].value) if is_by_interval else ():
                keys = keys * _SCATTER + part
            places = np.flatnonzero(np.broadcast_to(is_there, points.ids[0].shape))
            keys = np.broadcast_to(keys, points.ids[0].shape)[places]
            order = np.argsort(keys, kind="stable")
            self._tables[number, unit, is_by_interval] = _Table(keys[order], places[order])
        return self._tables[number, unit, is_by_interval]


def _extents(launch: Launch) -> list[int]:
    """Of the work-items that run."""
    shape, group, _ = launch.grid
    return [-(-n // size) * size for n, size in zip(shape, group or (1,) * len(shape), strict=True)]


def _sample_of_ids(launch: Launch) -> Any:
    extents = _extents(launch)
    counts, least = list(extents), launch.grid.group or (2,) * len(extents)
    while math.prod(counts) > _MOST_WORK_ITEMS:
        axis = max(range(len(counts)), key=lambda n: counts[n] / least[n])
        counts[axis] = min(-(-counts[axis] // 2), _MOST_WORK_ITEMS)
    axes = [
        np.concatenate([np.arange(count - count // 4), np.arange(extent - count // 4, extent)])
        for extent, count in zip(extents, counts, strict=True)
    ]
    return np.stack(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1)


def _some(points: Points, chosen: Any) -> Points:
    rounds = {loop: numbers[chosen] for loop, numbers in points.rounds.items()}
    return Points(points.launch, [axis[chosen] for axis in points.ids], rounds)


def _group_of(points: Points) -> list[Any]:
    group = points.launch.grid.group or (1,) * len(points.ids)
    return [axis // size for axis, size in zip(points.ids, group, strict=True)]


def _start(launch: Launch, array: int) -> int:
    return int(launch.words[array]) if array >= 0 else array << 40


def _address(points: Points, access: Access) -> tuple[Any, Any]:
    """And whether the access surely happens."""
    offset, passed = points[access.offset], points[access.passed]
    has_failed = passed.is_known & (passed.value == 0)
    is_there = offset.is_known & points[access.guard].is_true & ~has_failed
    return _start(points.launch, access.array) + offset.value, is_there


def _among(launch: Launch, pair: Pair, one: Points, other: Points) -> Witness | None:
    first, second = (launch.footprint.accesses[number] for number in pair)
    (here, is_here), (there, is_there) = _address(one, first), _address(other, second)
    races = is_here & is_there & (here < there + second.size) & (there < here + first.size)
    for points in (one, other):
        races = races & (_extents(launch) > np.array(points.ids).T).all(axis=1)
    races &= np.not_equal(one.ids, other.ids).any(axis=0)
    are_together = np.equal(_group_of(one), _group_of(other)).all(axis=0)
    races &= np.where(are_together, _are_unordered(one, first, other, second), first.array >= 0)
    found = np.flatnonzero(races)
    for place in found[:: max(len(found) // _MOST_COMPARED, 1)]:
        a, b = _some(one, [place]), _some(other, [place])
        if not (_is_harmless(a, pair[0], b, second) or _is_harmless(b, pair[1], a, first)):
            ids = [tuple(int(axis[0]) for axis in points.ids) for points in (a, b)]
            addresses = [np.broadcast_to(each, races.shape)[place] for each in (here, there)]
            return Witness(pair, ids, [int(address) for address in addresses])
    return None


def _are_unordered(one: Points, first: Access, other: Points, second: Access) -> Any:
    """Whether two work-items of a group have passed the same barriers."""
    are_in_step: Any = np.bool(first.stamp == second.stamp)
    if are_in_step:
        varies = one.launch.footprint.varies[first.stamp]
        for loop in (loop for loop in first.loops if varies & bit_of(loop)):
            are_in_step = are_in_step & (one.rounds[loop] == other.rounds[loop])
    a, b = one[first.stamp], other[second.stamp]
    return are_in_step | (a.is_known & b.is_known & (a.value == b.value))


def _is_harmless(one: Points, number: int, other: Points, second: Access) -> bool:
    """Whether the other stores what this one stores, or what it has stored before it reads."""
    accesses = one.launch.footprint.accesses
    if accesses[number].kind == READ and _may_change_nothing(other, second):
        return True
    if second.kind != WRITE or (first := accesses[number]).kind not in (READ, WRITE):
        return False
    if first.kind == WRITE:
        return not _differ(one, first, other, second)
    address = _address(one, first)[0]
    for store in accesses[:number]:
        if store.kind == WRITE and store.array == first.array:
            rounds = {loop: other.rounds.get(loop, np.zeros(1, np.int64)) for loop in store.loops}
            for choice in ({**rounds, **one.rounds}, {**one.rounds, **rounds}):
                own = Points(one.launch, one.ids, choice)
                there, is_there = _address(own, store)
                if np.all(is_there & (there == address)) and not _differ(own, store, other, second):
                    return True
    return False


def _may_change_nothing(points: Points, access: Access) -> bool:
    """Whether it stores the element's own value. Or, as in Floyd and Warshall's pivot row, whether
    it takes the extreme of that and of something made from it, so that the data decide."""
    if access.value is None:
        return False
    terms, address = points.launch.footprint.terms, _address(points, access)[0]
    pending, own = [access.value], 0
    for term in pending:
        name, info, args = terms[term]
        if name == "load":
            offset, is_known = points[args[0]]
            own += bool(np.all(is_known & (_start(points.launch, info[0]) + offset == address)))
        elif access.kind != WRITE:
            pending += set(args).difference(pending)
        elif name == "select" and np.all((condition := points[args[0]]).is_known):
            pending.append(args[1] if np.all(condition.value) else args[2])
    return own > (access.kind != WRITE)


def _differ(one: Points, first: Access, other: Points, second: Access) -> bool:
    """Values that depend on data are taken to, if they are made of different elements."""
    assert first.value is not None
    assert second.value is not None
    a, b = one[first.value], other[second.value]
    if np.all(a.is_known & b.is_known):
        return not np.array_equal(np.ravel(a.value), np.ravel(b.value), equal_nan=True)
    try:
        return _ingredients(one, first.value, set()) != _ingredients(other, second.value, set())
    except _Untraceable:
        return False


def _differs_by_group(footprint: Footprint, shared: int) -> bool:
    stores = (a for a in footprint.accesses if a.array == shared and a.value is not None)
    return any(footprint.varies[store.value or 0] & GROUP for store in stores)


def _ingredients(points: Points, term: int, seen: set[int]) -> set[Hashable]:
    """The elements and the numbers that a value is made of. A loop counts by its first round."""
    launch = points.launch
    footprint = launch.footprint
    name, info, args = footprint.terms[term]
    if term in seen or not footprint.varies[term]:
        return set()
    seen.add(term)
    value, is_known = points[term]
    if np.all(is_known):  # with no sign, since `cos(i - j)` is `cos(j - i)`
        return {abs(float(np.ravel(value)[0]))}
    if name == "unknown":
        raise _Untraceable
    if name == "load" and not footprint.varies[args[0]] & DATA:
        offset, is_inside = points[args[0]]
        is_own = info[0] < 0 and _differs_by_group(footprint, info[0])
        group = [int(axis[0]) for axis in _group_of(points)] if is_own else []
        address = _start(launch, info[0]) + int(np.ravel(offset)[0])
        return {(address, *group)} if np.all(is_inside) else set()
    sources = list(sources_of(footprint.terms[term], footprint.loops))
    if name == "select" and np.all((condition := points[args[0]]).is_known):
        sources = [args[1] if np.all(condition.value) else args[2]]
    elif name == "after":
        points = points.within(info, 0)
    elif name == "group":
        sizes = launch.grid.group or ()
        leader = [axis * size for axis, size in zip(_group_of(points), sizes, strict=True)]
        points, seen = Points(launch, leader, points.rounds), set()
    return set(itertools.chain.from_iterable(_ingredients(points, s, seen) for s in sources))
