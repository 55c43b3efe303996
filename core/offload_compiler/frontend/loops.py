"""Loops over a counter, for `for` statements and for the functions that the compiler expands."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

from offload_compiler import ir
from offload_compiler.frontend.carried import Carried
from offload_compiler.frontend.frame import Binding, Frame, Unreachable
from offload_compiler.frontend.merge import Merge, merging
from offload_compiler.frontend.values import NONE, AnyValue, Iteration, Refusal, integer
from offload_compiler.ir.types import INT

_MOST_UNROLLED = 4096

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
    def items(self) -> list[AnyValue]:
        """All of them. Their number must be known at compile time."""

    @abstractmethod
    def fold(
        self, state: AnyValue, step: Step, until: Callable[[AnyValue], ir.Value] | None = None
    ) -> AnyValue: ...


def counted(
    length: ir.Value,
    item: Callable[[ir.Value], AnyValue | Iteration],
    holds: Callable[[ir.Value], ir.Value] | None = None,
) -> Iteration:
    return Iteration(integer(0), length, integer(1), item, holds)


def has_item(frame: Frame, iteration: Iteration, counter: ir.Value) -> ir.Value:
    if iteration.holds is not None:
        return iteration.holds(counter)
    op = frame.builder.op
    below, above = op("lt", counter, iteration.stop), op("gt", counter, iteration.stop)
    return op("select", op("gt", iteration.step, integer(0)), below, above)


def would_wrap(frame: Frame, iteration: Iteration, counter: ir.Value) -> ir.Value:
    """Whether the next step would pass the end of the 64-bit integers, and so the stop."""
    op, step = frame.builder.op, iteration.step
    if isinstance(step, ir.Const) and abs(step.value) == 1:
        return ir.Const(ir.types.WEAK_BOOL, False)
    too_high = op("gt", counter, op("sub", integer(INT.max), op("max", step, integer(0))))
    too_low = op("lt", counter, op("sub", integer(INT.min), op("min", step, integer(0))))
    return op("or", too_high, too_low)


def settle(frame: Frame, translate_once: Callable[[], bool]) -> None:
    """Translate a loop until that says that the types which it carries have settled."""
    checkpoint, reads = frame.builder.checkpoint(), len(frame.unbound_reads)
    postponed = len(frame.postponed)
    frame.loop_depth += 1
    try:
        while not translate_once():
            frame.builder.roll_back(checkpoint)
            del frame.unbound_reads[reads:], frame.postponed[postponed:]
    finally:
        frame.loop_depth -= 1


def fold(
    frame: Frame,
    iteration: Iteration,
    state: AnyValue,
    step: Step,
    until: Callable[[AnyValue], ir.Value] | None = None,
) -> AnyValue:
    """The state after a loop, which ends early if `until` holds for it."""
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
    carried = Carried(frame, [name])
    with merging(frame, [name]) as done:
        settle(frame, lambda: translate_once(done))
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


def unrolled(frame: Frame, iteration: Iteration) -> Iterator[AnyValue]:
    ends = [end.value for end in iteration[:3] if isinstance(end, ir.Const)]
    if len(ends) < 3 or len(range(*ends)[: _MOST_UNROLLED + 1]) > _MOST_UNROLLED:
        frame.want_constants(*iteration[:3])
        raise Refusal(
            f"this needs a length that is known at compile time, of at most {_MOST_UNROLLED:,}",
            "make a list of the items, or write a loop",
        )
    for counter in range(*ends):
        item = iteration.item(integer(counter))
        yield from unrolled(frame, item) if isinstance(item, Iteration) else [item]
