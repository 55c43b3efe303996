"""Loops over a counter, for `for` statements and for the functions that the compiler expands."""

from __future__ import annotations

import ast
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Protocol, TypeVar

from offload_compiler import ir
from offload_compiler.frontend import overflow
from offload_compiler.frontend.carried import Carried
from offload_compiler.frontend.frame import Binding, Frame, Unreachable
from offload_compiler.frontend.list_types import is_outdated, now
from offload_compiler.frontend.merge import Merge, merging
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import NONE, AnyValue, Holds, Iteration, integer
from offload_compiler.ir.types import INT, U64, WEAK_BOOL

MOST_UNROLLED = 4096
SHORT = 16
"""A length of up to this is worth knowing at compile time."""
_MOST_ROUNDS = 32
"""Of translating a loop, besides those for what it carries."""

T = TypeVar("T")

Step = Callable[[AnyValue, AnyValue], AnyValue]
"""From the state and an item, the next state."""


class Fold(Protocol):
    """Runs over some items, as `fold` does."""

    def __call__(
        self, state: AnyValue, step: Step, until: Callable[[AnyValue], ir.Value] | None = None
    ) -> AnyValue: ...


class Generator(ABC):
    """Items that are made as they are consumed."""

    @abstractmethod
    def items(self, most: int = MOST_UNROLLED) -> list[AnyValue]:
        """All of them. Their number must be known at compile time."""

    @abstractmethod
    def iteration(self) -> Iteration | None:
        """None unless it has one loop, and leaves out no item of that."""

    @abstractmethod
    def fold(
        self, state: AnyValue, step: Step, until: Callable[[AnyValue], ir.Value] | None = None
    ) -> AnyValue: ...


class Items(Generator):
    def __init__(self, frame: Frame, iteration: Iteration) -> None:
        self._frame, self._iteration = frame, iteration

    def items(self, most: int = MOST_UNROLLED) -> list[AnyValue]:
        return list(at_most(most, unrolled(self._frame, self._iteration, most)))

    def iteration(self) -> Iteration:
        return self._iteration

    def fold(
        self, state: AnyValue, step: Step, until: Callable[[AnyValue], ir.Value] | None = None
    ) -> AnyValue:
        return fold(self._frame, self._iteration, state, step, until)


def counted(
    length: ir.Value,
    item: Callable[[ir.Value], AnyValue | Iteration],
    holds: Holds | None = None,
) -> Iteration:
    return Iteration(integer(0), length, integer(1), item, holds)


def has_item(frame: Frame, iteration: Iteration, counter: ir.Value) -> ir.Value:
    if iteration.holds is not None and (holds := iteration.holds(counter)) is not None:
        return holds
    op = frame.builder.op
    below, above = op("lt", counter, iteration.stop), op("gt", counter, iteration.stop)
    return op("select", op("gt", iteration.step, integer(0)), below, above)


def length(frame: Frame, counter: Iteration) -> ir.Value:
    op, cast = frame.builder.op, frame.builder.cast
    start, stop, step, *_ = counter
    rises = op("gt", step, integer(0))
    low, high = op("select", rises, start, stop), op("select", rises, stop, start)
    count = op("sub", high, low)
    if not (isinstance(step, ir.Const) and abs(step.value) == 1):
        last = op("floordiv", cast(op("sub", count, integer(1)), U64), cast(op("abs", step), U64))
        count = op("add", cast(last, INT), integer(1))
    count = op("select", op("lt", low, high), count, integer(0))
    if overflow.keeps_ints_exact(frame):
        is_too_long = op("lies_outside", count, type=WEAK_BOOL, info=ir.Bounds(0, INT.max))
        frame.give_up_if(is_too_long, "OverflowError", "the length of the range overflows int64")
    return count


def would_wrap(frame: Frame, iteration: Iteration, counter: ir.Value) -> ir.Value:
    """Whether the next step would pass the end of the 64-bit integers, and so the stop."""
    op, step = frame.builder.op, iteration.step
    if isinstance(step, ir.Const) and abs(step.value) == 1:
        return ir.Const(ir.types.WEAK_BOOL, False)
    too_high = op("gt", counter, op("sub", integer(INT.max), op("max", step, integer(0))))
    too_low = op("lt", counter, op("sub", integer(INT.min), op("min", step, integer(0))))
    return op("or", too_high, too_low)


def settle(frame: Frame, translate_once: Callable[[], bool]) -> None:
    """Translate a loop until the types have settled: of what it carries, and of older lists."""
    checkpoint, reads = frame.builder.checkpoint(), len(frame.unbound_reads)
    postponed, occurrences = len(frame.postponed), frame.occurrences.copy()
    frame.loop_depth += 1
    try:
        for rounds in itertools.count():
            start = now()
            if translate_once() and not is_outdated(frame.unit.list_changes, start):
                return
            if rounds > _MOST_ROUNDS + 4 * (len(frame.local_names) + len(frame.list_types)):
                raise Refusal(
                    "a value grows more deeply nested in each round of this loop",
                    "keep its parts in a list",
                )
            frame.builder.roll_back(checkpoint)
            frame.occurrences = occurrences.copy()
            del frame.unbound_reads[reads:], frame.postponed[postponed:]
    finally:
        frame.loop_depth -= 1


def fold(
    frame: Frame,
    iteration: Iteration,
    state: AnyValue,
    step: Step,
    until: Callable[[AnyValue], ir.Value] | None = None,
    node: ast.AST | None = None,
) -> AnyValue:
    """The state after a loop, which ends early if `until` holds. See `Carried` for `node`."""
    builder, outer, name = frame.builder, dict(frame.variables), "the result so far"

    def translate_once(done: Merge) -> bool:
        with builder.loop([iteration.start, *carried.inits()]) as loop, suppress(Unreachable):
            counter, *params = loop.params
            carried.bind(params)
            done.leave(builder.op("not", has_item(frame, iteration, counter)))
            now, item = frame.variables[name].value, iteration.item(counter)
            if isinstance(item, Iteration):
                now = fold(frame, item, now, step, until)
            else:
                now = step(now, item)
            frame.variables[name] = Binding(now, frame.node)
            if carried.widen():
                return False
            if until is not None:
                done.leave(until(now))
            done.leave(would_wrap(frame, iteration, counter))
            if builder.reachable:
                loop.nexts = [builder.op("add", counter, iteration.step), *carried.flatten()]
        return True

    frame.variables[name] = Binding(state, frame.node)
    carried = Carried(frame, [name], node)
    with merging(frame, [name]) as done:
        settle(frame, lambda: translate_once(done))
    carried.remember()
    result, frame.variables = frame.variables.get(name), outer
    if result is None:
        raise Unreachable
    return result.value


def sample(frame: Frame, run: Fold) -> AnyValue | None:
    """An item, for its types alone. Nothing is emitted."""
    items: list[AnyValue] = []

    def keep(state: AnyValue, item: AnyValue) -> AnyValue:
        items.append(item)
        return state

    with frame.dry_run():
        run(NONE, keep)
    return items[-1] if items else None


def _not_unrolled(most: int) -> Refusal:
    return Refusal(
        f"this needs a length that is known at compile time, of at most {most:,}",
        "make a list of the items, or write a loop",
    )


def at_most(most: int, items: Iterable[T]) -> Iterator[T]:
    for count, item in enumerate(items):
        if count == most:
            raise _not_unrolled(most)
        yield item


def unrolled(frame: Frame, iteration: Iteration, most: int = MOST_UNROLLED) -> Iterator[AnyValue]:
    """A caller that gives `most` can do without, and so asks for no constants."""
    ends = [end.value for end in iteration[:3] if isinstance(end, ir.Const)]
    if len(ends) < 3 or len(range(*ends)[: most + 1]) > most:
        frame.want_constants(*iteration[:3], up_to=None if most == MOST_UNROLLED else SHORT)
        raise _not_unrolled(most)
    for counter in range(*ends):
        item = iteration.item(integer(counter))
        yield from unrolled(frame, item, most) if isinstance(item, Iteration) else [item]
        if iteration.holds and not isinstance(iteration.holds(integer(counter)), ir.Const | None):
            raise _not_unrolled(most)
