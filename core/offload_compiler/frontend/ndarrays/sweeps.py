"""The array level of the IR, as the front end emits it. See `ir/array_loops.py`.

Every result is a new array, computed here and now. `lower/` decides which ones need memory.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.frame import Frame, Unreachable
from offload_compiler.frontend.merge import choose
from offload_compiler.frontend.refusals import dtype_of, scalar
from offload_compiler.frontend.values import NONE, AnyValue, View, boolean, integer, leaves, rebuild
from offload_compiler.ir.array_loops import ASSIGN, FILTER, MAP, REDUCE

SHORT_AXIS = 16
"""Code is specialised on an argument's extent of up to this, if an expression runs along it."""

Indices = Sequence[ir.Value]
Candidate = tuple[ir.Value, Callable[[], AnyValue]]
"""Whether an element is kept, and what gives it if so."""


def over(
    frame: Frame,
    shape: Indices,
    state: AnyValue,
    step: Callable[[AnyValue, Indices], AnyValue],
    role: str = REDUCE,
    outer: Indices = (),
) -> AnyValue:
    """Folds over the indices of a shape, in C's order. A step must keep the state's types."""
    builder = frame.builder
    if not builder.reachable:
        raise Unreachable
    if not shape:
        return step(state, outer)
    with builder.block() as block, builder.counted(integer(0), shape[0], 1, leaves(state)) as loop:
        loop.role = role
        builder.jump(block, loop.params, loop.done)
        with suppress(Unreachable):
            now, at = rebuild(state, iter(loop.params)), [*outer, loop.counter]
            pairs = zip(
                leaves(over(frame, shape[1:], now, step, role, at)), loop.params, strict=True
            )
            nexts = [builder.cast(leaf, param.type) for leaf, param in pairs]
            loop.nexts = nexts if builder.reachable else None
    block.results = [ir.Value(param.type) for param in loop.params]
    return rebuild(state, iter(block.results))


def for_each(
    frame: Frame, shape: Indices, act: Callable[[Indices], None], role: str = ASSIGN
) -> None:
    def step(state: AnyValue, at: Indices) -> AnyValue:
        act(at)
        return state

    over(frame, shape, NONE, step, role)


def generate(
    frame: Frame,
    shape: Indices,
    element: Callable[[Indices], AnyValue],
    kind: np.dtype[Any] | None = None,
) -> View:
    """The array whose elements are `element(indices)`. Its dtype is theirs, unless one is given."""
    frame.want_constants(*shape, up_to=SHORT_AXIS)
    statements, made = frame.builder.statements, []

    def put(at: Indices) -> None:
        with frame.unnoted():
            number = element(at)
            with frame.builder.before(statements, statements[-1]):  # now that the dtype is known
                made.append(arrays.new(frame, shape, dtype_of(number) if kind is None else kind))
            arrays.initialise(frame, made[0], at, number)

    for_each(frame, shape, put, MAP)
    if not made:  # every element fails, so there are none
        frame.fail_if(boolean(True), "ValueError", "no element of this array can be computed")
        raise Unreachable
    return made[0]


def filtered(
    frame: Frame, shape: Indices, candidate: Callable[[Indices], Candidate], kind: np.dtype[Any]
) -> View:
    """The line of the elements that are kept."""
    frame.want_constants(*shape, up_to=SHORT_AXIS)
    made = arrays.new(frame, [arrays.size(frame, shape)], kind)

    def step(count: AnyValue, at: Indices) -> AnyValue:
        def keep() -> AnyValue:
            arrays.initialise(frame, made, [count], element())
            return frame.builder.op("add", scalar(count, ""), integer(1))

        is_kept, element = candidate(at)
        return choose(frame, is_kept, keep, lambda: count)

    with frame.unnoted():
        return replace(made, shape=(scalar(over(frame, shape, integer(0), step, FILTER), ""),))
