"""Chooses the maps whose elements are computed where they are read, and the places for that.

A map is fused if each element is then computed at most once, or is so cheap that computing it again
beats keeping it. What it reads must stay as it is meanwhile. If an element can fail, all of them
must still be computed, before anything else can be seen to happen.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.ir.array_loops import ASSIGN
from offload_compiler.lower.aliasing import aliasing_of
from offload_compiler.lower.order import order_of
from offload_compiler.lower.producers import Producer, is_one

CHEAP = 12
"""The cost of an element that each of a few loops may compute for itself."""
_TRIVIAL = 3
"""That of one that is hardly more than the load which it replaces."""


class Use(NamedTuple):
    """Where an element is needed, once all that follows its map has been fused."""

    loops: tuple[ir.Loop, ...]
    """Those that are around that place, and not around the map."""
    indices: tuple[ir.Value, ...]
    is_checked: bool
    last: int
    """The position by which it has been read for the last time."""
    is_hoisted: bool = False
    """Whether it is computed at the start of a round of the last loop, and not at a load."""


class Planner:
    def __init__(self, kernel: ir.Kernel, producers: Sequence[Producer]) -> None:
        self.order, self.aliasing = order_of(kernel.function), aliasing_of(kernel.function)
        self.kernel = kernel
        """With what the plan assumes of its arguments."""
        self.fused: dict[Producer, list[Use]] = {}
        self.unread: list[Producer] = []
        """Those that still run, for the sake of their checks."""
        self._owners: dict[ir.Loop, Producer] = {
            axis: producer for producer in producers for axis in producer.axes
        }
        self._costs: dict[Producer, float] = {}
        self._pure: set[Producer] = set()
        """Those that read no memory, if their own sources are fused too."""
        source_of = {load: producer for producer in producers for load in producer.reads}
        for producer in producers:
            inner = [source_of.get(load) for load in producer.sources]
            extra = sum(self._costs[each] - 1 for each in inner if each is not None)
            self._costs[producer] = producer.cost + extra
            if self._pure.issuperset(inner):
                self._pure.add(producer)
        for producer in reversed(producers):
            self._decide(producer)

    def is_undisturbed(self, producer: Producer, uses: Sequence[Use]) -> bool:
        first, last = self.order.end[producer.block], max((use.last for use in uses), default=0)
        may_change = functools.partial(self.aliasing.may_change, producer.sources, first, last)
        return not self.may_alias(may_change)

    def may_alias(self, test: Callable[..., bool]) -> bool:
        """The test's answer. Where that helps, and is allowed, the arguments are taken as apart."""
        if not test(are_apart=False):
            return False
        if not self.kernel.apart or test(are_apart=True):
            return True
        self.kernel = self.kernel._replace(apart="assumed")
        return False

    def _decide(self, producer: Producer) -> None:
        depth = len(self.order.loops_around[producer.block])
        places: dict[Hashable, Use] = {}
        for load, read in producer.reads.items():
            indices, loops = (
                read.indices(ir.Address.of(load).indices),
                self.order.loops_around[load],
            )
            direct = Use(loops[depth:], indices, load.access.site is not None, self.order.end[load])
            for use in self._resolved(direct):
                hoisted = self._hoisted(producer, use)
                key = (
                    (hoisted.loops[-1], *map(self.order.number, use.indices))
                    if hoisted
                    else len(places)
                )
                places[key] = hoisted or use
        uses = sorted(places.values(), key=lambda use: use.last)
        if producer.can_fail and not uses:
            self.unread += [] if producer.reads else [producer]
        elif (
            self._is_worthwhile(producer, uses)
            and (not producer.can_fail or self._keeps_errors(producer, uses))
            and self.is_undisturbed(producer, uses)
        ):
            self.fused[producer] = uses

    def _resolved(self, use: Use) -> Iterator[Use]:
        """A load in a map that is fused runs wherever that map's elements are needed."""
        owners = [self._owners.get(loop) for loop in use.loops]
        if (owner := next((each for each in owners[::-1] if each in self.fused), None)) is None:
            yield use._replace(last=max([use.last, *(self.order.end[n] for n in use.loops[:1])]))
            return
        first = owners.index(owner)
        before, after = use.loops[:first], use.loops[first + owners.count(owner) :]
        for outer in self.fused[owner]:
            given = dict(zip((axis.counter for axis in owner.axes), outer.indices, strict=True))
            yield from self._resolved(
                Use(
                    (*before, *outer.loops, *after),
                    tuple(given.get(index, index) for index in use.indices),
                    use.is_checked or outer.is_checked,
                    max(use.last, outer.last),
                )
            )

    def _hoisted(self, producer: Producer, use: Use) -> Use | None:
        """If each index is the counter of an operation's axis that is as long as the map's."""
        if use.is_checked or not use.loops:
            return None
        axes = {n.counter: n for n in use.loops if isinstance(n, ir.For) and n.role}
        position, depth = max(self.order.start[loop] for loop in use.loops), 0
        for index, own in zip(use.indices, producer.axes, strict=True):
            if is_one(own.stop):
                continue
            if index not in axes or not self.order.are_equal(axes[index].stop, own.stop, position):
                return None
            depth = max(depth, use.loops.index(axes[index]) + 1)
        return use._replace(loops=use.loops[:depth], is_hoisted=True) if depth else None

    def _is_worthwhile(self, producer: Producer, uses: Sequence[Use]) -> bool:
        cost, repeated = self._costs[producer], [use for use in uses if not _is_once(use)]
        if not repeated:
            return len(uses) <= 1 or cost <= CHEAP
        # A product's loops are of two roles. A copy may have been made for their sake.
        roles = [{getattr(loop, "role", "") for loop in use.loops} for use in repeated]
        is_broadcast = all(len(each) == 1 and all(each) for each in roles)
        return cost <= _TRIVIAL and (is_broadcast or producer in self._pure)

    def _keeps_errors(self, producer: Producer, uses: Sequence[Use]) -> bool:
        """Whether the first use computes every element, and nothing comes in between."""
        order, use = self.order, uses[0]
        if not (use.is_hoisted and _is_once(use)):
            return False
        roles = [getattr(loop, "role", "") for loop in use.loops]
        if self.kernel.fails_before_assigning and ASSIGN in roles:
            return False
        counters = [index for index in use.indices if not isinstance(index, ir.Const)]
        blocks = [order.parent[loop] for loop in use.loops]
        holders = [order.parent[producer.block], *use.loops[:-1]]
        return (
            len(set(counters)) == len(counters)
            and all(roles)
            and [order.parent[block] for block in blocks] == holders
            and not order.may_leave(producer.block, blocks[0])
            and not self.aliasing.has_effects(order.end[producer.block], order.start[blocks[0]])
        )

    def schedule(self) -> dict[ir.Loop, list[tuple[Producer, int, Use]]]:
        """For each loop: the maps that start its round, each with which of its axes' rounds.

        What a map computes once for each row is still computed so, if it has one use.
        """
        found = defaultdict(list)
        for producer, uses in reversed(self.fused.items()):
            for use in (each for each in uses if each.is_hoisted):
                counters = [getattr(loop, "counter", None) for loop in use.loops]
                depths = [counters.index(k) if k in counters else 0 for k in use.indices]
                for level in range(len(depths)):
                    depth = max(depths[: level + 1] if len(uses) == 1 else depths)
                    found[use.loops[depth]].append((producer, level, use))
        return found


def _is_once(use: Use) -> bool:
    """Whether each round of its loops needs another element."""
    return all(
        (isinstance(loop, ir.For) and loop.role and is_one(loop.stop))
        or any(counter in use.indices for counter in _counters(loop))
        for loop in use.loops
    )


def _counters(loop: ir.Loop) -> Iterator[ir.Value]:
    if isinstance(loop, ir.For):
        yield loop.counter
    for param, following in zip(loop.params, loop.nexts or (), strict=False):
        match following.source:
            case ir.Op(name="add" | "sub", args=[own, ir.Const()]) if own is param:
                yield param
